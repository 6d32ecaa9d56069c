"""The options that select results, for every command that takes some."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from synprobe.errors import SynprobeError

_PANEL = "Which results"
RESULT = (
    "A result's name or path, an export, or what it is of, such as relative,frz,layer=7. "
    "The options narrow it."
)


def _option(text: str) -> Any:
    return Option(help=text, rich_help_panel=_PANEL)


class ResultOptions:
    """For `taking`. `selection` reads their values."""

    model: Annotated[str | None, _option("A folder, a Hub name, or a name as listed.")] = None
    treebank: Annotated[str | None, _option("A file or folder, or a name as listed.")] = None
    probe: Annotated[str | None, _option("One or more, with commas, as in all below.")] = None
    encoding: Annotated[str | None, _option("Such as 2-planar.")] = None
    strategy: Annotated[str | None, _option("Such as left-corner.")] = None
    layer: Annotated[str | None, _option("6, 4-8, 0-12:2, 50%, last or best.")] = None
    setup: Annotated[str | None, _option("frz, rnd, ftd, lookup, noise.")] = None
    seed: Annotated[str | None, _option("Such as 0.")] = None
    recipe: Annotated[str | None, _option("standard, paper.")] = None
    where: Annotated[
        list[str] | None, _option("KEY=VALUE for any other setting, such as beam=100. Repeatable.")
    ] = None


def selection(given: Mapping[str, Any]) -> dict[str, Any]:
    """From a command's `context.params`, the selection that the API takes."""
    chosen = {key: given.get(key) for key in ResultOptions.__annotations__ if key != "where"}
    for pair in given.get("where") or ():
        key, sign, value = pair.partition("=")
        key = key.strip().replace("-", "_")
        if not (key and sign):
            raise SynprobeError(f"--where takes KEY=VALUE, not {pair!r}")
        if chosen.get(key) is not None:
            raise SynprobeError(f"{key} is selected twice; give several values with commas")
        chosen[key] = value
    return {key: value for key, value in chosen.items() if value is not None}
