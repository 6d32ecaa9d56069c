"""The commands that read results and trees, and compute nothing from vectors."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import synprobe
from synprobe.commands import options
from synprobe.commands.groups import taking
from synprobe.commands.result_options import RESULT, ResultOptions, selection
from synprobe.commands.treebank_options import (
    Charset,
    Dialect,
    SkipFaulty,
    TreebankOptions,
    treebank_spec,
)
from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.treebank import TreebankSpec

app = typer.Typer()
results_app = typer.Typer()
app.add_typer(results_app, name="results")

_Side = Annotated[str, Argument(help=f"{RESULT} Or a file of predicted trees.")]
_Results = Annotated[list[str] | None, Argument(help=f"{RESULT} Default: all that they select.")]


@app.command()
@taking(ResultOptions)
def report(
    context: typer.Context,
    out: Annotated[
        Path | None, Option(help="The page. Default: report.html in the workspace.")
    ] = None,
    examples: options.Examples = False,
    name: Annotated[
        list[str] | None,
        Option(help="OLD=NEW: show a model, treebank or probe by another name. Repeatable."),
    ] = None,
    workspace: options.Workspace = None,
    force: Annotated[
        bool, Option("--force", help="Also replace files that are not as synprobe wrote them.")
    ] = False,
) -> None:
    """Write the results as one HTML page, with figures and tables for a paper beside it."""
    from synprobe.store.pair_results import require_any_results

    names = dict(pair.rpartition("=")[::2] for pair in name or ())
    if "" in (*names, *names.values()):
        raise SynprobeError("--name takes OLD=NEW, as in bert-base-multilingual-cased=mBERT")
    chosen = selection(context.params)
    records = require_any_results(chosen, workspace=workspace, with_layerless=True)
    print(
        synprobe.write_report(
            records, out=out, examples=examples, names=names, workspace=workspace, force=force
        )
    )


@results_app.callback(invoke_without_command=True)
@taking(ResultOptions)
def results(
    context: typer.Context, as_json: options.Json = False, workspace: options.Workspace = None
) -> None:
    """List the stored results; or delete, export or import some."""
    from synprobe.report.pair_tables import format_pair_list
    from synprobe.report.score_tables import format_result_list
    from synprobe.store.pair_results import any_results, is_of_pairs
    from synprobe.store.result_selection import require_results

    chosen = selection(context.params)
    if command := context.invoked_subcommand:
        if chosen or as_json or workspace:
            raise SynprobeError(f"give the options after `results {command}`")
        return
    records = any_results(chosen, workspace=workspace)
    for key in () if records else chosen.keys() & {"model", "treebank"}:
        require_results(None, {key: chosen[key]}, workspace=workspace)
    if as_json:
        print(json.dumps(records, indent=1))
        return
    of_probes = [record for record in records if not is_of_pairs(record)]
    on_pairs = [record for record in records if is_of_pairs(record)]
    tables = [of_probes and format_result_list(of_probes), on_pairs and format_pair_list(on_pairs)]
    print(*filter(None, tables if records else ["There are no such results."]), sep="\n\n")


@results_app.command()
@taking(ResultOptions)
def rm(
    context: typer.Context,
    results: _Results = None,
    everything: Annotated[bool, Option("--all", help="Every result in the workspace.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the files.")] = False,
    workspace: options.Workspace = None,
) -> None:
    """Delete results, with the predictions and probes that no other result uses."""
    from synprobe.store.result_removal import remove_results

    paths = remove_results(
        *results or (),
        workspace=workspace,
        everything=everything,
        dry_run=dry_run,
        **selection(context.params),
    )
    count = sum(path.suffix == ".json" for path in paths)
    print(*paths, sep="\n")
    print(f"{'Would delete' if dry_run else 'Deleted'} {count:,} result(s).")


@results_app.command()
@taking(ResultOptions)
def export(
    context: typer.Context,
    names: Annotated[
        list[str],
        Argument(
            metavar="[RESULTS]... FILE",
            help="The .zip to write. Before it, any results; by default all that are selected.",
        ),
    ],
    without_treebank: Annotated[
        bool, Option("--without-treebank", help="Seal it: only the treebank's owners can open it.")
    ] = False,
    workspace: options.Workspace = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write results to one file, with their predictions and probes."""
    from synprobe.store.result_exports import export_results

    *given, file = names
    records = export_results(
        file,
        *given,
        without_treebank=without_treebank,
        workspace=workspace,
        force=force,
        **selection(context.params),
    )
    notice(f"Exported {len(records):,} result(s).")
    print(file)


@results_app.command("import")
@taking(TreebankOptions)
def import_(
    context: typer.Context,
    file: Annotated[Path, Argument(help="An export. A sealed one needs --treebank.")],
    workspace: options.Workspace = None,
    force: Annotated[bool, Option("--force", help="Replace results that are here.")] = False,
) -> None:
    """Verify exported results and copy them into the workspace."""
    from synprobe.store.result_exports import import_results

    treebank = treebank_spec(context.params)
    records = import_results(file, treebank=treebank, workspace=workspace, force=force)
    print(f"Imported {len(records):,} result(s).")


@app.command()
@taking(ResultOptions)
def compare(
    context: typer.Context,
    first: _Side,
    second: _Side,
    gaps: Annotated[
        bool, Option("--gaps", help="Compare how far each stands above its strongest baseline.")
    ] = False,
    skip_faulty: Annotated[
        bool,
        Option("--skip-faulty", help="Count a file's faulty bracketed trees as failed parses."),
    ] = False,
    as_json: options.Json = False,
    workspace: options.Workspace = None,
) -> None:
    """Test whether two results on the same sentences differ, by a paired bootstrap."""
    from synprobe.report.comparison import format_comparison

    comparison = synprobe.compare_results(
        first,
        second,
        gaps=gaps,
        skip_faulty=skip_faulty,
        workspace=workspace,
        **selection(context.params),
    )
    print(json.dumps(asdict(comparison), indent=1) if as_json else format_comparison(comparison))


@app.command()
def score(
    gold: Annotated[Path, Argument(help="CoNLL-U or bracketed trees.")],
    predicted: Annotated[Path, Argument(help="Trees of the same kind, over the same words.")],
    convention: options.Convention = ProbeSpec.convention,
    as_json: options.Json = False,
    dialect: Dialect = TreebankSpec.dialect,
    charset: Charset = TreebankSpec.charset,
    skip_faulty: SkipFaulty = TreebankSpec.skip_faulty,
) -> None:
    """Score predicted trees: LAS, UAS and CLAS, or bracket precision, recall and F1."""
    scores = synprobe.score_files(
        gold,
        predicted,
        convention=convention,
        dialect=dialect,
        charset=charset,
        skip_faulty=skip_faulty,
    )
    if as_json:
        print(json.dumps(scores))
        return
    for name, value in scores.items():
        print(f"{name:<10} {value if isinstance(value, str) else format(value, '.2f')}")
