"""The command line: it parses options, calls the API and prints."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import synprobe
from synprobe import cli_cache
from synprobe import cli_options as options
from synprobe.cli_options import joined, names, numbers
from synprobe.errors import SynprobeError
from synprobe.specs import ExtractSpec, Pool, ProbeSpec, StoredPool, TreebankSpec

app = typer.Typer(
    help=synprobe.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
treebank_app = typer.Typer(help="Inspect treebanks and encodings.", no_args_is_help=True)
app.add_typer(cli_cache.app, name="cache")
app.add_typer(treebank_app, name="treebank")

_LAYERS = "6, 0,6,12, 4-8, last or all. Layer 0 is the embeddings."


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
    treebank: options.Treebank = None,
    train: options.SplitPath = None,
    dev: options.SplitPath = None,
    test: options.SplitPath = None,
    dialect: options.Dialect = TreebankSpec.dialect,
    charset: options.Charset = TreebankSpec.charset,
    split_seed: options.SplitSeed = TreebankSpec.split_seed,
    workspace: options.Workspace = None,
    device: options.Device = ExtractSpec.device,
    precision: options.Precision = ExtractSpec.precision,
    device_map: options.DeviceMap = ExtractSpec.device_map,
    batch_tokens: options.BatchTokens = ExtractSpec.batch_tokens,
    trust_remote_code: options.TrustRemoteCode = ExtractSpec.trust_remote_code,
    force: options.Force = False,
) -> None:
    """Run a model once over a treebank, cache its hidden states, and print the cache's path."""
    spec = _extract_spec(context.params)
    print(synprobe.extract_features(spec, workspace=workspace, cache=cache, force=force).path)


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
    encoding: options.Encodings = None,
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
    workspace: options.Workspace = None,
    device: options.Device = ProbeSpec.device,
    precision: options.Precision = ProbeSpec.precision,
    batch_tokens: options.BatchTokens = ProbeSpec.batch_tokens,
    trust_remote_code: options.TrustRemoteCode = ProbeSpec.trust_remote_code,
    memory: options.Memory = ProbeSpec.memory,
    force: options.Force = False,
) -> None:
    """Train probes on cached states, decode trees and score them."""
    spec, source = _probe_spec(context.params), _treebank_spec(context.params)
    records = synprobe.run_probes(
        spec, cache=cache, workspace=workspace, model=model, treebank=source, force=force
    )
    _print_records(records, as_json)


@app.command()
def run(
    context: typer.Context,
    model: options.Model,
    revision: options.Revision = ExtractSpec.revision,
    layer: Annotated[str, Option(help=_LAYERS)] = str(ExtractSpec.layers),
    encoding: options.Encodings = None,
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
    workspace: options.Workspace = None,
    device: options.Device = ExtractSpec.device,
    precision: options.Precision = ExtractSpec.precision,
    device_map: options.DeviceMap = ExtractSpec.device_map,
    batch_tokens: options.BatchTokens = ExtractSpec.batch_tokens,
    trust_remote_code: options.TrustRemoteCode = ExtractSpec.trust_remote_code,
    memory: options.Memory = ProbeSpec.memory,
    force: options.Force = False,
) -> None:
    """Extract, then probe every layer."""
    specs = _extract_spec(context.params), _probe_spec(context.params)
    _print_records(synprobe.extract_and_probe(*specs, workspace=workspace, force=force), as_json)


@app.command()
def score(
    gold: Annotated[Path, Argument(help="CoNLL-U or bracketed trees.")],
    predicted: Annotated[Path, Argument(help="Trees of the same kind, over the same words.")],
    convention: options.Convention = ProbeSpec.convention,
    as_json: options.Json = False,
    dialect: options.Dialect = TreebankSpec.dialect,
    charset: options.Charset = TreebankSpec.charset,
) -> None:
    """Score predicted trees: LAS, UAS and CLAS, or bracket precision, recall and F1."""
    scores = synprobe.score_files(
        gold, predicted, convention=convention, dialect=dialect, charset=charset
    )
    if as_json:
        print(json.dumps(scores))
        return
    for name, value in scores.items():
        print(f"{name:<10} {value if isinstance(value, str) else format(value, '.2f')}")


@treebank_app.command()
def info(
    context: typer.Context,
    path: Annotated[Path | None, Argument(help="The same as --treebank.")] = None,
    as_json: options.Json = False,
    treebank: options.Treebank = None,
    train: options.SplitPath = None,
    dev: options.SplitPath = None,
    test: options.SplitPath = None,
    dialect: options.Dialect = TreebankSpec.dialect,
    charset: options.Charset = TreebankSpec.charset,
    split_seed: options.SplitSeed = TreebankSpec.split_seed,
) -> None:
    """Check a treebank, and show its splits and each encoding's ceiling."""
    from synprobe.report.treebank_summary import format_summary, summarise_treebank

    spec = _treebank_spec(context.params | {"treebank": path or treebank})
    summary = summarise_treebank(synprobe.load_treebank(spec))
    print(json.dumps(summary, indent=1) if as_json else format_summary(summary))


@treebank_app.command()
def encode(
    trees: Annotated[Path, Argument(help="CoNLL-U or bracketed trees.")],
    encoding: options.OneEncoding = None,
    out: options.Out = None,
    dialect: options.Dialect = TreebankSpec.dialect,
    charset: options.Charset = TreebankSpec.charset,
) -> None:
    """Write trees as word and label rows. Default encoding: 2-planar, or levels."""
    from synprobe.syntax.encodings import DEFAULT_ENCODINGS, get_encoding
    from synprobe.syntax.label_files import encode_file
    from synprobe.syntax.tree_files import read_tree_file

    file = read_tree_file(trees, dialect=dialect, charset=charset)
    _write(encode_file(file, get_encoding(encoding or DEFAULT_ENCODINGS[file.kind])), out)


@treebank_app.command()
def decode(
    labels: Annotated[Path, Argument(help="Word and label rows, as `encode` writes them.")],
    encoding: Annotated[str, Option(help="The labels' encoding.")],
    gold: Annotated[
        Path | None, Option(help="Trees over the same words, to take tags and comments from.")
    ] = None,
    out: options.Out = None,
    dialect: options.Dialect = TreebankSpec.dialect,
    charset: options.Charset = TreebankSpec.charset,
) -> None:
    """Turn any labels into valid trees."""
    from synprobe.syntax.encodings import get_encoding
    from synprobe.syntax.label_files import decode_file
    from synprobe.syntax.tree_files import read_tree_file

    source = read_tree_file(gold, dialect=dialect, charset=charset) if gold else None
    _write(decode_file(labels, get_encoding(encoding), gold=source, charset=charset), out)


def _taken(given: dict[str, Any], *fields: str) -> dict[str, Any]:
    """The options that a spec takes as they are. One that a command lacks keeps its default."""
    return {field: given[field] for field in fields if field in given}


def _treebank_spec(given: dict[str, Any]) -> TreebankSpec:
    fields = _taken(given, "train", "dev", "test", "dialect", "charset", "split_seed")
    return TreebankSpec(path=given["treebank"], **fields)


def _extract_spec(given: dict[str, Any]) -> ExtractSpec:
    return ExtractSpec(
        treebank=_treebank_spec(given),
        setups=names(given["setup"]) or (),
        layers=given["layer"],
        seeds=numbers("--seed", given["seed"]) or (),
        **_taken(given, "model", "revision", "spacing", "pool", "backend"),
        **_taken(given, "precision", "device", "device_map", "batch_tokens", "trust_remote_code"),
    )


def _probe_spec(given: dict[str, Any]) -> ProbeSpec:
    return ProbeSpec(
        layers=given["layer"],
        encodings=names(given["encoding"]),
        strategies=names(given.get("strategy")),
        beams=numbers("--beam", given.get("beam")) or ProbeSpec.beams,
        scores=names(given.get("score")) or ProbeSpec.scores,
        **_taken(given, "shift_pool", "epochs", "batch_tokens", "trust_remote_code"),
        setups=names(given["setup"]),
        seeds=numbers("--seed", given["seed"]),
        **_taken(given, "recipe", "pool", "convention", "precision", "device", "memory"),
    )


def _print_records(records: list[dict[str, Any]], as_json: bool) -> None:
    from synprobe.progress import notice
    from synprobe.report.score_tables import format_records

    print(json.dumps(records, indent=1) if as_json else format_records(records))
    notice(f"Results and predicted trees are in {Path(records[0]['predictions']).parent}")


def _write(text: str, out: Path | None) -> None:
    from synprobe.store.files import write_whole

    if out is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_whole(out, text.encode())


def main() -> None:
    try:
        app()
    except (SynprobeError, OSError) as error:
        sys.exit(f"error: {error}")
