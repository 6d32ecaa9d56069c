"""The commands that ask what a model does with text: `surprisal` and `pairs`."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import synprobe
from synprobe.commands import extract, options
from synprobe.commands.groups import spec_from, taking
from synprobe.commands.treebank_options import Charset, Dialect
from synprobe.specs import values
from synprobe.specs.behaviour import LanguageModelSpec, PairSpec, SurprisalSpec

app = typer.Typer()

_TABLES = "Tables"
_ERASURE = "Erasure"


def _option(panel: str, text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=panel)


class _Running:
    revision: extract.Revision = LanguageModelSpec.revision
    charset: Charset = LanguageModelSpec.charset
    device: options.Device = LanguageModelSpec.device
    precision: options.Precision = LanguageModelSpec.precision
    memory: extract.Memory = LanguageModelSpec.memory
    device_map: extract.DeviceMap = LanguageModelSpec.device_map
    batch_tokens: options.BatchTokens = LanguageModelSpec.batch_tokens
    trust_remote_code: options.TrustRemoteCode = LanguageModelSpec.trust_remote_code


@app.command()
@taking(_Running)
def surprisal(
    context: typer.Context,
    file: Annotated[
        str, Argument(help="A sentence a line, a treebank, or a CSV or TSV. - is standard input.")
    ],
    model: extract.Model,
    result: Annotated[
        str | None, Option(help="A NAP result of this model, whose beam's measures are added.")
    ] = None,
    boundary_correction: Annotated[
        bool, Option(help="Charge a word for ending, and not for the space before it.")
    ] = SurprisalSpec.boundary_correction,
    leading_space: Annotated[
        bool, Option("--leading-space", help="Put a space before a text's first word too.")
    ] = False,
    running: Annotated[
        bool, Option("--running", help="All is one text: keep the context across sentences.")
    ] = False,
    tokenised: Annotated[
        bool,
        Option(
            "--tokenised", "--tokenized", help="A line's words are parted by tabs, else spaces."
        ),
    ] = False,
    column: Annotated[
        str | None, _option(_TABLES, "Of sentences or words. Default: word, sentence or text.")
    ] = None,
    by: Annotated[
        str | None, _option(_TABLES, "Rows that agree in these columns are one text.")
    ] = None,
    order: Annotated[
        str | None, _option(_TABLES, "Numbers that order a text's rows. Default: as they stand.")
    ] = None,
    dialect: Dialect = None,
    as_json: options.Json = False,
    out: Annotated[Path | None, Option(help="Write to this file: .csv, .json, else TSV.")] = None,
    force: Annotated[bool, Option("--force", help="Let --out replace any file.")] = False,
    precision: Annotated[
        values.Precision, _option(options.RUNNING, "Of matrix products. auto: float32.")
    ] = SurprisalSpec.precision,
    workspace: options.Workspace = None,
) -> None:
    """Give each word of your sentences its surprisal under a causal model, in bits."""
    from synprobe.store.outputs import check_output, write_output

    spec = spec_from(SurprisalSpec, context.params | {"by": options.names(by)})
    if out:
        check_output(out, inputs=[file, result], force=force)
    probe = None
    if result:
        named = f"{model}@{spec.revision}" if spec.revision else model
        how = {key: getattr(spec, key) for key in ("device", "memory", "trust_remote_code")}
        probe = synprobe.load_probe(result, model=named, workspace=workspace, **how)
    content = _encoded(synprobe.word_surprisals(file, spec, probe=probe), out, as_json)
    if out:
        write_output(out, content, inputs=[file, result], force=force)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


@app.command()
@taking(_Running)
def pairs(
    context: typer.Context,
    path: Annotated[
        str,
        Argument(
            help="BLiMP's or MultiBLiMP's files, SyntaxGym's suites, or a table of good and bad "
            "sentences: a file, a folder, or a name to download, blimp or syntaxgym."
        ),
    ],
    model: extract.Model,
    columns: Annotated[
        str | None, _option(_TABLES, "GOOD,BAD or GOOD,BAD,GROUP. Default: by their names.")
    ] = None,
    start_token: Annotated[
        bool, Option(help="Without it, a causal model's first token is given, and not scored.")
    ] = PairSpec.start_token,
    erase: Annotated[
        str | None,
        _option(_ERASURE, "upos, xpos, a feature (feats:Number), or a part (2-planar:relation)."),
    ] = None,
    layer: Annotated[
        str | None, _option(_ERASURE, f"{options.LAYERS} Default: each that the cache holds.")
    ] = None,
    cache: Annotated[
        Path | None, _option(_ERASURE, "To fit the eraser from. Default: this model's only one.")
    ] = None,
    treebank: Annotated[
        str | None, _option(_ERASURE, "Chooses the cache; for a sealed one, your own copy.")
    ] = None,
    among: Annotated[
        str | None, _option(_ERASURE, "Fit on words of these UPOS alone, such as NOUN,PROPN.")
    ] = None,
    pool: Annotated[
        values.Pool | None, _option(_ERASURE, "A word's token. Default: last; first if masked.")
    ] = None,
    seed: Annotated[int, _option(_ERASURE, "Shuffles the control's labels.")] = PairSpec.seed,
    as_json: options.Json = False,
    out: Annotated[
        Path | None, Option(help="Also write each pair's scores here: .csv, .json, else TSV.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Score again, and let --out replace any file.")
    ] = False,
    workspace: options.Workspace = None,
) -> None:
    """Test whether a model prefers the good sentence of minimal pairs; or what erasure costs."""
    from synprobe.report.pair_tables import format_pairs
    from synprobe.store.outputs import check_output, write_output

    lists = {"columns": options.names(columns), "among": options.names(among)}
    spec = spec_from(PairSpec, context.params | lists | {"pairs": path, "layers": layer})
    if out:
        check_output(out, inputs=[path, cache], force=force)
    scores = synprobe.score_pairs(
        spec, cache=cache, treebank=treebank, workspace=workspace, force=force
    )
    print(json.dumps(scores.groups, indent=1) if as_json else format_pairs(scores.results))
    if out:
        content = _encoded(scores.each_pair(), out, as_json=False)
        write_output(out, content, inputs=[path, cache], force=force)


def _encoded(records: Iterable[dict[str, Any]], out: Path | None, as_json: bool) -> bytes:
    from synprobe.report.record_tables import format_delimited

    suffix = out.suffix.lower() if out else ""
    if as_json or suffix == ".json":
        return ("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n").encode()
    if suffix == ".csv":  # without its mark, spreadsheets take it for a local character set
        return format_delimited(records, ",").encode("utf-8-sig")
    return format_delimited(records, "\t").encode()
