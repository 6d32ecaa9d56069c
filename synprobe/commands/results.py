"""The commands that read results and trees, and compute nothing from vectors."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import synprobe
from synprobe.commands import options
from synprobe.commands.treebank_options import Charset, Dialect
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.treebank import TreebankSpec

app = typer.Typer()

_Result = Annotated[str, Argument(help="A result's name, as `results` lists it, or its path.")]
_OfModel = Annotated[str | None, Option("--model", help="Only this model's results.")]
_OfTreebank = Annotated[str | None, Option("--treebank", help="Only this treebank's results.")]


@app.command()
def report(
    out: Annotated[
        Path | None, Option(help="The page. Default: report.html in the workspace.")
    ] = None,
    examples: options.Examples = False,
    model: _OfModel = None,
    treebank: _OfTreebank = None,
    workspace: options.Workspace = None,
) -> None:
    """Write the results as one HTML page, with figures and tables for a paper beside it."""
    records = synprobe.load_results(workspace, model=model, treebank=treebank)
    print(synprobe.write_report(records, out=out, examples=examples, workspace=workspace))


@app.command()
def results(
    model: _OfModel = None,
    treebank: _OfTreebank = None,
    as_json: options.Json = False,
    workspace: options.Workspace = None,
) -> None:
    """List the stored results."""
    from synprobe.report.score_tables import format_result_list

    records = synprobe.load_results(workspace, model=model, treebank=treebank)
    if as_json:
        print(json.dumps(records, indent=1))
    else:
        print(format_result_list(records) if records else "There are no such results.")


@app.command()
def compare(
    first: _Result,
    second: _Result,
    as_json: options.Json = False,
    workspace: options.Workspace = None,
) -> None:
    """Test whether two results on the same sentences differ, by a paired bootstrap."""
    from synprobe.report.comparison import format_comparison

    comparison = synprobe.compare_results(first, second, workspace=workspace)
    print(json.dumps(asdict(comparison), indent=1) if as_json else format_comparison(comparison))


@app.command()
def score(
    gold: Annotated[Path, Argument(help="CoNLL-U or bracketed trees.")],
    predicted: Annotated[Path, Argument(help="Trees of the same kind, over the same words.")],
    convention: options.Convention = ProbeSpec.convention,
    as_json: options.Json = False,
    dialect: Dialect = TreebankSpec.dialect,
    charset: Charset = TreebankSpec.charset,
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
