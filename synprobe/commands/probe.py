"""The `probe` and `run` commands."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import synprobe
from synprobe.commands import options
from synprobe.commands.extract import ExtractionOptions, Model, extract_spec
from synprobe.commands.groups import taking
from synprobe.commands.probe_options import ProbeOptions, probe_spec
from synprobe.commands.treebank_options import TreebankOptions, treebank_spec
from synprobe.progress import notice
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.values import CACHED_SETUPS

app = typer.Typer()


@app.command()
@taking(ProbeOptions, TreebankOptions)
def probe(
    context: typer.Context,
    cache: Annotated[
        Path | None, Option(help="A path or name. Default: the workspace's only fitting cache.")
    ] = None,
    model: Annotated[
        str | None, Option(help="Choose the cache by its model. For ftd, a local model's folder.")
    ] = None,
    treebank: Annotated[
        str | None,
        Option(help="Choose the cache by its treebank. For a cache without one, your copy."),
    ] = None,
    layer: Annotated[
        str | None,
        Option(help=f"{options.LAYERS} Default: all; for NAP the middle one, for ftd the last."),
    ] = None,
    test_cache: Annotated[
        Path | None, Option(help="Test on this other cache of the same model, for transfer.")
    ] = None,
    test_treebank: Annotated[
        str | None, Option(help="For a --test-cache without its treebank, your copy.")
    ] = None,
    as_json: options.Json = False,
    workspace: options.Workspace = None,
    device: options.Device = ProbeSpec.device,
    precision: options.Precision = ProbeSpec.precision,
    batch_tokens: options.BatchTokens = ProbeSpec.batch_tokens,
    trust_remote_code: options.TrustRemoteCode = ProbeSpec.trust_remote_code,
    force: options.Force = False,
) -> None:
    """Train probes on cached states, decode trees and score them."""
    spec, source = probe_spec(context.params), treebank_spec(context.params)
    records = synprobe.run_probes(
        spec,
        cache=cache,
        test_cache=test_cache,
        workspace=workspace,
        model=model,
        treebank=source,
        test_treebank=test_treebank,
        force=force,
    )
    _print_records(records, as_json)


@app.command()
@taking(ProbeOptions, TreebankOptions, ExtractionOptions)
def run(
    context: typer.Context,
    model: Model,
    layer: Annotated[str | None, Option(help=f"{options.LAYERS} Default: all.")] = None,
    examples: options.Examples = False,
    seed: Annotated[str, Option(help="One or more.")] = options.joined(ExtractSpec.seeds),
    as_json: options.Json = False,
    workspace: options.Workspace = None,
    force: options.Force = False,
) -> None:
    """Extract, probe every layer, and write the report."""
    spec = probe_spec(context.params)
    cached = [setup for setup in CACHED_SETUPS if setup in (spec.setups or CACHED_SETUPS)]
    layers = f"{layer or 'all'}" + ("" if spec.given is None else f",{spec.given}")
    vectors = {"setup": ",".join(cached or ["frz"]), "layer": layers, "pool": None}
    records = synprobe.extract_and_probe(
        extract_spec(context.params | vectors), spec, workspace=workspace, force=force
    )
    _print_records(records, as_json)
    notice(
        f"The report is {synprobe.write_report(records, examples=examples, workspace=workspace)}"
    )


def _print_records(records: list[dict[str, Any]], as_json: bool) -> None:
    from synprobe.report.score_tables import format_records

    print(json.dumps(records, indent=1) if as_json else format_records(records))
    notice(f"Results and predicted trees are in {Path(records[0]['result']).parent}")
