"""Values that several kinds of settings share, and how they are read and checked."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from synprobe.errors import SynprobeError, require_choice

Pool = Literal["first", "last", "mean"]
Precision = Literal["auto", "float32", "bfloat16"]

CACHED_SETUPS = ("frz", "rnd")
WORKSPACE = Path("synprobe-work")
WORKSPACE_VARIABLE = "SYNPROBE_WORKSPACE"
CPU_MEMORY = "8GB"
MAX_SEED = 2**32 - 1
_LAYER = r"last|100%|\d{1,2}%|\d{1,6}"


def select_layers(selection: str | int, *, count: int, held: Sequence[int] = ()) -> list[int]:
    """Resolve `6`, `0,6,12`, `4-8`, `0-12:2`, `50%`, `last` or `all`. `all` means the layers
    `held`, if given; a share is of the model's depth."""
    layers: set[int] = set()
    for item in _layer_items(selection):
        span = layer_span(item, count=count, held=held)
        if not span:
            raise _unreadable_layer(item)
        if span[-1] >= count:
            raise SynprobeError(
                f"there is no layer {span[-1]}: this model has layers 0-{count - 1}"
            )
        layers.update(span)
    return sorted(layers)


def layer_span(item: str, *, count: int, held: Sequence[int] = ()) -> Sequence[int]:
    """The layers that one item of a selection names, whether or not the model has them."""

    def layer(text: str) -> int:
        if text.endswith("%"):
            return (int(text[:-1]) * (count - 1) + 50) // 100
        return count - 1 if text == "last" else int(text)

    match = re.fullmatch(rf"(?:all|({_LAYER})(?:-({_LAYER}))?)(?::([1-9]\d{{0,5}}))?", item)
    if match is None:
        raise _unreadable_layer(item)
    span = held or range(count)
    if match[1]:
        span = range(layer(match[1]), layer(match[2] or match[1]) + 1)
    return span[:: int(match[3] or 1)]


def require_layers(selection: str | int | None) -> None:
    """Refuse a selection that no model could answer, before one is loaded."""
    for item in () if selection is None else _layer_items(selection):
        layer_span(item, count=1)


def _layer_items(selection: str | int) -> list[str]:
    return str(selection).replace(" ", "").split(",")


def _unreadable_layer(item: str) -> SynprobeError:
    return SynprobeError(
        f"cannot read layer {item!r}; write 6, 0,6,12, 4-8, 0-12:2, 50%, last or all"
    )


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([MGT])(I?)B?", str(text).upper())
    if match is None:
        raise SynprobeError(f"cannot read the size {text!r}; write 500MB or 8GB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("MGT".index(match[2]) + 2))


def require_positive(option: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise SynprobeError(f"--{option} must be at least 1, not {value}")


def require_choices(what: str, values: Sequence[str], choices: Sequence[str]) -> None:
    if isinstance(values, str) or not values:
        raise SynprobeError(f"give a list with at least one {what} of {', '.join(choices)}")
    for value in values:
        require_choice(what, value, choices)


def require_seeds(seeds: Sequence[int]) -> None:
    if not seeds or not all(0 <= seed <= MAX_SEED for seed in seeds):
        raise SynprobeError(f"give at least one seed, each from 0 to {MAX_SEED}")
