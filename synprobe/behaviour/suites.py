"""SyntaxGym's test suites."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from synprobe.behaviour.formulas import Formula, parse_formula
from synprobe.behaviour.items import Item, tidy
from synprobe.errors import SynprobeError


class _Region(Struct):
    region_number: int
    content: str


class _Condition(Struct):
    condition_name: str
    regions: list[_Region]


class _Item(Struct):
    item_number: int | str
    conditions: list[_Condition]


class _Prediction(Struct):
    formula: str


class _Meta(Struct):
    name: str = ""
    metric: Literal["sum", "mean"] = "sum"


class _Suite(Struct):
    predictions: Annotated[list[_Prediction | str], Meta(min_length=1)]
    items: Annotated[list[_Item], Meta(min_length=1)]
    meta: _Meta = msgspec.field(default_factory=_Meta)


def suite_items(document: object, path: Path) -> list[Item]:
    """From a suite's decoded JSON."""
    try:
        suite = msgspec.convert(document, _Suite, strict=False)
    except msgspec.ValidationError as error:
        raise SynprobeError(f"{path} is no SyntaxGym suite: {error}") from None
    formulas = []
    for number, prediction in enumerate(suite.predictions, start=1):
        try:
            formulas.append(parse_formula(getattr(prediction, "formula", str(prediction))))
        except ValueError as error:
            raise SynprobeError(f"{path}: cannot read prediction {number}: {error}") from None
    items = []
    for given in suite.items:
        try:
            items.append(_item(given, tuple(formulas), suite.meta, path))
        except SynprobeError as error:
            raise SynprobeError(f"{path}: item {given.item_number}: {error}") from None
    return items


def _item(given: _Item, formulas: tuple[Formula, ...], meta: _Meta, path: Path) -> Item:
    sentences = {
        condition.condition_name: dict(
            sorted((region.region_number, tidy(region.content)) for region in condition.regions)
        )
        for condition in given.conditions
    }
    if sum(map(len, sentences.values())) != sum(len(c.regions) for c in given.conditions):
        raise SynprobeError("it has a condition or a region twice")
    for condition, number in (region for formula in formulas for region in formula.regions):
        if condition not in sentences:
            raise SynprobeError(f"it has no condition {condition!r}, which a prediction names")
        if number is not None and number not in sentences[condition]:
            raise SynprobeError(f"{condition!r} has no region {number}, which a prediction names")
    return Item(
        group=meta.name or path.stem,
        name=str(given.item_number),
        sentences=sentences,
        predictions=formulas,
        is_mean=meta.metric == "mean",
    )
