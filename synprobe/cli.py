"""The command line."""

import gc
from typing import Annotated

import typer
from typer import Option

import synprobe
from synprobe.commands import (
    behaviour,
    cache,
    extract,
    parse,
    probe,
    results,
    sweep,
    trace,
    treebank,
)
from synprobe.stopping import ending_cleanly

app = typer.Typer(
    help=synprobe.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (extract, probe, parse, trace, behaviour, sweep, results):
    app.add_typer(group.app)
app.add_typer(cache.app, name="cache")
app.add_typer(treebank.app, name="treebank")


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


def main() -> None:
    # A full collection walks all of torch and the treebank, and imports alone set off several.
    gc.set_threshold(*gc.get_threshold()[:2], 1_000)
    with ending_cleanly():
        app()
