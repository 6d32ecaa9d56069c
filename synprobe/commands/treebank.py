"""The `treebank` commands."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import synprobe
from synprobe.commands import options
from synprobe.commands.groups import taking
from synprobe.commands.treebank_options import (
    Charset,
    Dialect,
    SkipFaulty,
    TreebankOptions,
    treebank_spec,
)
from synprobe.specs.treebank import TreebankSpec

app = typer.Typer(help="Inspect treebanks and encodings.", no_args_is_help=True)

Replace = Annotated[
    bool, Option("--force", help="Replace --out even if synprobe did not write it, or reads it.")
]


@app.command()
@taking(TreebankOptions)
def info(
    context: typer.Context,
    path: Annotated[str | None, Argument(help="The same as --treebank.")] = None,
    as_json: options.Json = False,
) -> None:
    """Check a treebank, and show its splits and each encoding's ceiling."""
    from synprobe.report.treebank_summary import format_summary

    spec = treebank_spec(context.params | {"treebank": path or context.params["treebank"]})
    summary = synprobe.summarise_treebank(synprobe.load_treebank(spec))
    print(json.dumps(summary, indent=1) if as_json else format_summary(summary))


class _FileOptions:
    out: options.Out = None
    force: Replace = False
    dialect: Dialect = TreebankSpec.dialect
    charset: Charset = TreebankSpec.charset
    skip_faulty: SkipFaulty = TreebankSpec.skip_faulty


@app.command()
@taking(_FileOptions)
def encode(
    context: typer.Context,
    trees: Annotated[Path, Argument(help="CoNLL-U or bracketed trees.")],
    encoding: options.OneEncoding = None,
) -> None:
    """Write trees as word and label rows. Default encoding: 2-planar, or levels."""
    _write(synprobe.encode_trees(trees, encoding, **_reading(context)), context, inputs=[trees])


@app.command()
@taking(_FileOptions)
def decode(
    context: typer.Context,
    labels: Annotated[Path, Argument(help="Word and label rows, as `encode` writes them.")],
    encoding: Annotated[str, Option(help="The labels' encoding.")],
    gold: Annotated[
        Path | None, Option(help="Trees over the same words, to take tags and comments from.")
    ] = None,
) -> None:
    """Turn any labels into valid trees."""
    text = synprobe.decode_labels(labels, encoding, gold=gold, **_reading(context))
    _write(text, context, inputs=[labels, gold])


def _reading(context: typer.Context) -> dict[str, Any]:
    return {name: context.params[name] for name in ("dialect", "charset", "skip_faulty")}


def _write(text: str, context: typer.Context, *, inputs: list[Path | None]) -> None:
    from synprobe.store.outputs import write_output

    if (out := context.params["out"]) is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_output(out, text.encode(), inputs=inputs, force=context.params["force"])
