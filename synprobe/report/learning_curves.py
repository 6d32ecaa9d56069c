"""Scores by the number of training sentences."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from synprobe.report.drawing import Picture, arm_style, draw_curve, picture
from synprobe.report.gaps import headline_cells
from synprobe.report.series import Series, apart_from
from synprobe.report.table import NOTE, Row, Table, score_cells
from synprobe.store.result_descriptions import grouped_by

_SETTING = "train_sentences"


def learning_curves(every: Sequence[Series]) -> Iterator[Table | Picture]:
    """A figure and a table for each set of series that differ in their training size alone."""
    sized = sorted((series for series in every if _size(series)), key=_size)
    for group in grouped_by(sized, lambda series: apart_from(series, _SETTING)):
        if len(group) > 1:
            largest = group[-1]
            # Only the whole split's title is free of a size.
            title = largest.name
            if not largest.is_on_all_of_train:
                probe = largest.first["encoding"] or largest.first["probe"]
                title = f"{largest.model} on {largest.treebank}, {probe}"
            title += f", {largest.first['recipe']} recipe"
            yield _figure(group, f"Learning curve: {title}")
            yield Table.of(f"Learning curve's points: {title}", map(_row, group))


def largest_of_each_curve(every: Sequence[Series]) -> list[Series]:
    """A series that is on no curve counts as the largest of its own."""
    groups = grouped_by(every, lambda series: apart_from(series, _SETTING))
    return [max(group, key=lambda s: (s.is_on_all_of_train, _size(s))) for group in groups]


def _size(series: Series) -> int:
    first = series.first
    whole = first["sample"] and first["sample"]["sentences"].get("train")
    sizes = (first["settings"].get(_SETTING), whole)
    return min((size for size in sizes if isinstance(size, int)), default=0)


def _row(series: Series) -> Row:
    cells: Row = {"training sentences": _size(series), "layer": series.best_layer}
    cells |= score_cells("score", series.best)
    return cells | headline_cells(series) | {NOTE: series.note}


def _figure(group: Sequence[Series], title: str) -> Picture:
    def draw(axes: Axes) -> None:
        arms: dict[str, Any] = {arm: series for series in group for arm in series.arms}
        for arm, series in arms.items():
            points = {_size(s): s.at(arm, s.best_layer_of(arm)) for s in group if arm in s.arms}
            draw_curve(axes, points, ["test"], **arm_style(series, arm))
        sizes = sorted({*map(_size, group)})
        axes.set(xscale="log", xlabel="training sentences")
        axes.set_ylabel(f"test {group[0].first['metric']}")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())

    return picture(title, [draw], group[-1:])
