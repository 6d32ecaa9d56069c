"""The command line: it parses options, calls the API and prints."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import synprobe
from synprobe import cli_cache, cli_results, cli_treebank
from synprobe import cli_options as options
from synprobe.cli_options import joined
from synprobe.cli_specs import extract_spec, probe_spec, treebank_spec
from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.specs import ExtractSpec, Pool, ProbeSpec, StoredPool, TreebankSpec

app = typer.Typer(
    help=synprobe.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(cli_results.app)
app.add_typer(cli_cache.app, name="cache")
app.add_typer(cli_treebank.app, name="treebank")

_LAYERS = "One (6), a list (0,6,12), a range (4-8), last or all. Layer 0 is the embeddings."


def _print_version(asked: bool) -> None:
    if asked:
        print(synprobe.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def extract(
    context: typer.Context,
    model: options.Model,
    revision: options.Revision = ExtractSpec.revision,
    setup: Annotated[
        str, Option(help="frz: the pretrained model. rnd: its twin with random weights.")
    ] = joined(ExtractSpec.setups),
    layer: Annotated[str, Option(help=_LAYERS)] = str(ExtractSpec.layers),
    seed: Annotated[str, Option(help="A random twin for each seed.")] = joined(ExtractSpec.seeds),
    pool: Annotated[
        StoredPool | None,
        Option(help="Store a row per word, to save disk. Default: none; first for CANINE."),
    ] = ExtractSpec.pool,
    spacing: options.Spacing = ExtractSpec.spacing,
    backend: options.Format = ExtractSpec.backend,
    cache: options.CacheTarget = None,
    shard: Annotated[
        str | None,
        Option(help="This worker's share, such as 2/4. The last one to finish joins them."),
    ] = None,
    treebank: options.Treebank = None,
    train: options.SplitPath = None,
    dev: options.SplitPath = None,
    test: options.SplitPath = None,
    dialect: options.Dialect = TreebankSpec.dialect,
    charset: options.Charset = TreebankSpec.charset,
    split_seed: options.SplitSeed = TreebankSpec.split_seed,
    max_sentences: options.MaxSentences = TreebankSpec.max_sentences,
    workspace: options.Workspace = None,
    device: options.Device = ExtractSpec.device,
    precision: options.Precision = ExtractSpec.precision,
    device_map: options.DeviceMap = ExtractSpec.device_map,
    batch_tokens: options.BatchTokens = ExtractSpec.batch_tokens,
    trust_remote_code: options.TrustRemoteCode = ExtractSpec.trust_remote_code,
    force: options.Force = False,
) -> None:
    """Run a model once over a treebank, cache its hidden states, and print the cache's path."""
    spec = extract_spec(context.params)
    if shard is None:
        print(synprobe.extract_features(spec, workspace=workspace, cache=cache, force=force).path)
    elif force:
        raise SynprobeError("--force does not go with --shard; remove the cache first")
    elif joined_cache := synprobe.extract_shard(spec, shard, workspace=workspace, cache=cache):
        print(joined_cache.path)


@app.command()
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
        Option(help=f"{_LAYERS} Default: all; for NAP the middle one, for ftd the last."),
    ] = None,
    test_cache: Annotated[
        Path | None, Option(help="Test on this other cache of the same model, for transfer.")
    ] = None,
    probe: Annotated[
        str | None,
        Option(
            help="One or more of linear, structural, depprobe and nap, with commas. "
            "Default: linear, or nap with --strategy."
        ),
    ] = None,
    encoding: options.Encodings = None,
    control: options.Control = ProbeSpec.control,
    mdl: options.Mdl = ProbeSpec.mdl,
    rank: options.Rank = ProbeSpec.rank,
    strategy: options.Strategies = None,
    beam: options.Beams = joined(ProbeSpec.beams),
    score: options.Scores = joined(ProbeSpec.scores),
    shift_pool: options.ShiftPool = ProbeSpec.shift_pool,
    epochs: options.Epochs = ProbeSpec.epochs,
    setup: Annotated[
        str | None, Option(help="frz, rnd, ftd, noise. Default: frz and every baseline at hand.")
    ] = None,
    seed: Annotated[
        str | None, Option(help="One or more. Default: those of the cache's random twins.")
    ] = None,
    recipe: options.Recipe = ProbeSpec.recipe,
    pool: Annotated[
        Pool | None, Option(help="Which of a word's tokens to use. Default: the recipe's.")
    ] = ProbeSpec.pool,
    convention: options.Convention = ProbeSpec.convention,
    as_json: options.Json = False,
    train: options.SplitPath = None,
    dev: options.SplitPath = None,
    test: options.SplitPath = None,
    dialect: options.Dialect = TreebankSpec.dialect,
    charset: options.Charset = TreebankSpec.charset,
    split_seed: options.SplitSeed = TreebankSpec.split_seed,
    max_sentences: options.MaxSentences = TreebankSpec.max_sentences,
    workspace: options.Workspace = None,
    device: options.Device = ProbeSpec.device,
    precision: options.Precision = ProbeSpec.precision,
    batch_tokens: options.BatchTokens = ProbeSpec.batch_tokens,
    trust_remote_code: options.TrustRemoteCode = ProbeSpec.trust_remote_code,
    memory: options.Memory = ProbeSpec.memory,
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
        force=force,
    )
    _print_records(records, as_json)


@app.command()
def run(
    context: typer.Context,
    model: options.Model,
    revision: options.Revision = ExtractSpec.revision,
    layer: Annotated[str, Option(help=_LAYERS)] = str(ExtractSpec.layers),
    probe: Annotated[
        str | None, Option(help="One or more of linear, structural and depprobe. Default: linear.")
    ] = None,
    encoding: options.Encodings = None,
    control: options.Control = ProbeSpec.control,
    mdl: options.Mdl = ProbeSpec.mdl,
    examples: options.Examples = False,
    setup: Annotated[str, Option(help="frz, rnd.")] = joined(ExtractSpec.setups),
    seed: Annotated[str, Option(help="One or more.")] = joined(ExtractSpec.seeds),
    recipe: options.Recipe = ProbeSpec.recipe,
    convention: options.Convention = ProbeSpec.convention,
    spacing: options.Spacing = ExtractSpec.spacing,
    as_json: options.Json = False,
    treebank: options.Treebank = None,
    train: options.SplitPath = None,
    dev: options.SplitPath = None,
    test: options.SplitPath = None,
    dialect: options.Dialect = TreebankSpec.dialect,
    charset: options.Charset = TreebankSpec.charset,
    split_seed: options.SplitSeed = TreebankSpec.split_seed,
    max_sentences: options.MaxSentences = TreebankSpec.max_sentences,
    workspace: options.Workspace = None,
    device: options.Device = ExtractSpec.device,
    precision: options.Precision = ExtractSpec.precision,
    device_map: options.DeviceMap = ExtractSpec.device_map,
    batch_tokens: options.BatchTokens = ExtractSpec.batch_tokens,
    trust_remote_code: options.TrustRemoteCode = ExtractSpec.trust_remote_code,
    memory: options.Memory = ProbeSpec.memory,
    force: options.Force = False,
) -> None:
    """Extract, probe every layer, and write the report."""
    specs = extract_spec(context.params), probe_spec(context.params)
    _print_records(synprobe.extract_and_probe(*specs, workspace=workspace, force=force), as_json)
    notice(f"The report is {synprobe.write_report(examples=examples, workspace=workspace)}")


@app.command()
def sweep(
    study: Annotated[Path, Argument(help="A TOML file: models, treebanks and probes.")],
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the jobs, what is done, and the disk needed.")
    ] = False,
    jobs: Annotated[
        int | None, Option(help="Workers on this machine. Default: one for each GPU, or one.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs to Slurm, and wait.")] = False,
    delete_caches: Annotated[
        bool,
        Option("--delete-caches", help="Delete each cache that a sweep made after its last probe."),
    ] = False,
    examples: options.Examples = False,
    workspace: options.Workspace = None,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Run what a whole study still lacks, and write its report."""
    from synprobe.study.sweep.summary import format_failures, format_outcome, format_plan

    done = synprobe.run_sweep(
        study,
        workspace=workspace,
        dry_run=dry_run,
        jobs=jobs,
        slurm=slurm,
        delete_caches=delete_caches,
        trust_remote_code=trust_remote_code,
    )
    print(format_plan(done) if dry_run else format_outcome(done))
    if done.records and not dry_run:
        print(
            synprobe.write_report(done.records, out=done.folder / "report.html", examples=examples)
        )
    if done.failures:
        raise SynprobeError(format_failures(done))


def _print_records(records: list[dict[str, Any]], as_json: bool) -> None:
    from synprobe.report.score_tables import format_records

    print(json.dumps(records, indent=1) if as_json else format_records(records))
    notice(f"Results and predicted trees are in {Path(records[0]['predictions']).parent}")


def main() -> None:
    try:
        app()
    except (SynprobeError, OSError) as error:
        sys.exit(f"error: {error}")
