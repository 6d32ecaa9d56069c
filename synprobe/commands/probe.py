"""The `probe` and `run` commands."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import synprobe
from synprobe.commands import options
from synprobe.commands.extract import ExtractionOptions, Model, extract_spec
from synprobe.commands.groups import spec_from, taking
from synprobe.commands.treebank_options import TreebankOptions, treebank_spec
from synprobe.progress import notice
from synprobe.specs import probing, values
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.values import Pool

app = typer.Typer()

_NAP = "NAP"
Encodings = Annotated[
    str | None,
    Option(
        "--encoding",
        help=f"One or more, with commas: {options.ENCODINGS} Default: 2-planar, levels.",
    ),
]
Control = Annotated[
    bool, Option("--control", help="Add a control task to each linear probe, for selectivity.")
]
Mdl = Annotated[
    bool, Option("--mdl", help="Add the online-code description length to each linear probe.")
]
Rank = Annotated[
    int | None,
    Option("--rank", help=f"Of the structural probe's map. Default: {probing.Structural.rank}."),
]
Recipe = Annotated[
    probing.RecipeName,
    Option("--recipe", help="standard: the measurement to trust. paper: the paper's settings."),
]
Strategies = Annotated[
    str | None,
    Option(
        "--strategy",
        help="Selects NAP. One or more of top-down, left-corner, bottom-up, left-K-corner and "
        "uniform-THETA, with commas.",
        rich_help_panel=_NAP,
    ),
]
Beams = Annotated[str, Option("--beam", help="One or more beam sizes.", rich_help_panel=_NAP)]
Scores = Annotated[
    str,
    Option(
        "--score",
        help="What ranks hypotheses. joint: actions and tokens. actions: actions alone.",
        rich_help_panel=_NAP,
    ),
]
ShiftPool = Annotated[
    int | None,
    Option(
        "--shift-pool",
        help="Hypotheses kept at each token. Default: a tenth of the beam, at least 10.",
        rich_help_panel=_NAP,
    ),
]
Epochs = Annotated[
    int | None,
    Option("--epochs", help="The most epochs, where training has epochs. Default: the recipe's."),
]

Memory = Annotated[
    str | None,
    Option(
        "--memory",
        help="Memory to stay within, such as 2GB; vectors that do not fit are streamed. "
        f"Default: {values.CPU_MEMORY}, or a GPU's free memory.",
        rich_help_panel=options.RUNNING,
    ),
]


def probe_spec(given: dict[str, Any]) -> ProbeSpec:
    lists = {
        "layers": given["layer"],
        "strategies": options.names(given.get("strategy")),
        **{
            f"{key}s": options.names(given.get(key))
            for key in ("setup", "probe", "encoding", "score")
        },
        **{f"{key}s": options.numbers(f"--{key}", given.get(key)) for key in ("seed", "beam")},
    }
    return spec_from(ProbeSpec, given | lists)


@app.command()
@taking(TreebankOptions)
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
    probe: Annotated[
        str | None,
        Option(
            help="One or more of linear, structural, depprobe and nap, with commas. "
            "Default: linear, or nap with --strategy."
        ),
    ] = None,
    encoding: Encodings = None,
    control: Control = ProbeSpec.control,
    mdl: Mdl = ProbeSpec.mdl,
    rank: Rank = ProbeSpec.rank,
    strategy: Strategies = None,
    beam: Beams = options.joined(ProbeSpec.beams),
    score: Scores = options.joined(ProbeSpec.scores),
    shift_pool: ShiftPool = ProbeSpec.shift_pool,
    epochs: Epochs = ProbeSpec.epochs,
    setup: Annotated[
        str | None, Option(help="frz, rnd, ftd, noise. Default: frz and every baseline at hand.")
    ] = None,
    seed: Annotated[
        str | None, Option(help="One or more. Default: those of the cache's random twins.")
    ] = None,
    recipe: Recipe = ProbeSpec.recipe,
    pool: Annotated[
        Pool | None, Option(help="Which of a word's tokens to use. Default: the recipe's.")
    ] = ProbeSpec.pool,
    convention: options.Convention = ProbeSpec.convention,
    as_json: options.Json = False,
    workspace: options.Workspace = None,
    device: options.Device = ProbeSpec.device,
    precision: options.Precision = ProbeSpec.precision,
    batch_tokens: options.BatchTokens = ProbeSpec.batch_tokens,
    trust_remote_code: options.TrustRemoteCode = ProbeSpec.trust_remote_code,
    memory: Memory = ProbeSpec.memory,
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
@taking(TreebankOptions, ExtractionOptions)
def run(
    context: typer.Context,
    model: Model,
    layer: Annotated[str, Option(help=options.LAYERS)] = str(ExtractSpec.layers),
    probe: Annotated[
        str | None, Option(help="One or more of linear, structural and depprobe. Default: linear.")
    ] = None,
    encoding: Encodings = None,
    control: Control = ProbeSpec.control,
    mdl: Mdl = ProbeSpec.mdl,
    examples: options.Examples = False,
    setup: Annotated[str, Option(help="frz, rnd.")] = options.joined(ExtractSpec.setups),
    seed: Annotated[str, Option(help="One or more.")] = options.joined(ExtractSpec.seeds),
    recipe: Recipe = ProbeSpec.recipe,
    convention: options.Convention = ProbeSpec.convention,
    as_json: options.Json = False,
    workspace: options.Workspace = None,
    memory: Memory = ProbeSpec.memory,
    force: options.Force = False,
) -> None:
    """Extract, probe every layer, and write the report."""
    specs = extract_spec(context.params), probe_spec(context.params)
    _print_records(synprobe.extract_and_probe(*specs, workspace=workspace, force=force), as_json)
    notice(f"The report is {synprobe.write_report(examples=examples, workspace=workspace)}")


def _print_records(records: list[dict[str, Any]], as_json: bool) -> None:
    from synprobe.report.score_tables import format_records

    print(json.dumps(records, indent=1) if as_json else format_records(records))
    notice(f"Results and predicted trees are in {Path(records[0]['predictions']).parent}")
