"""What the figures share: a style, a layout, and being drawn once and saved in every format."""

import io
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from synprobe.report.series import BASELINES, Series, in_plain_words
from synprobe.store.result_seeds import Seeds

FORMATS = ("svg", "pdf", "png")
# Okabe and Ito's colours, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX*"
_SETUP_STYLES = {
    "frz": (COLOURS[0], "-", "o"),
    "rnd": ("#666666", "--", "s"),
    "noise": (COLOURS[3], ":", ""),
    "ftd": (COLOURS[1], "-", "D"),
    "lookup": (COLOURS[4], (0, (5, 1, 1, 1, 1, 1)), "v"),
}
_OTHER_SETUP = (COLOURS[6], "-", "^")
_CJK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Arial Unicode MS", "Microsoft YaHei")
_PANEL = (3.4, 2.3)  # inches: a column of a two-column paper, so that text keeps its size there
_CHARACTERS_AN_INCH = 16
BASELINE_KEY: dict[str, Any] = {
    "color": "#666666",
    "linestyle": "--",
    "linewidth": 1,
    "label": " strongest baseline",
}

Bar = tuple[float | None, tuple[float, float] | None]  # a value and its interval


@dataclass(frozen=True)
class Picture:
    title: str
    files: dict[str, bytes]  # by format
    is_wide: bool  # whether it takes both columns of a paper
    notes: list[str]  # on the data behind it


@contextmanager
def figure_style() -> Iterator[None]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    settings = {
        "text.parse_math": False,  # a name with $ in it is no formula
        "font.family": ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)],
        "font.size": 7.5,
        "axes.titlesize": 7.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
        "lines.linewidth": 1.3,
        "lines.markersize": 3,
        "pdf.fonttype": 42,  # publishers refuse the default, Type 3
        "svg.hashsalt": "synprobe",
    }
    with matplotlib.style.context(["default", settings]):
        yield


def picture(
    title: str,
    panels: Sequence[Callable[[Axes], None]],
    shown: Sequence[Series],
    *,
    columns: int | None = None,
    size: tuple[float, float] | None = None,
    **sharing: Any,
) -> Picture:
    """Each of `panels` draws on its axes. What is labelled with `entry` goes into one legend,
    which adds to the `size` in inches. The notes are those of the series `shown`."""
    columns = columns or (2 if len(panels) == 4 else min(len(panels), 3))
    rows = -(-len(panels) // columns)
    width, height = size or (_PANEL[0] * min(columns, 2), _PANEL[1] * rows)
    figure = Figure(figsize=(width, height), layout="constrained")
    entries: dict[str, Any] = {}
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes, draw in zip(grid, panels, strict=False):
        draw(axes)
        drawn = (*axes.lines, *axes.containers)
        entries |= {str(a.get_label())[1:]: a for a in drawn if str(a.get_label())[:1] == " "}
    for axes in grid[len(panels) :]:
        axes.remove()
    if entries:
        _add_legend(figure, entries)
    files = {}
    for suffix in FORMATS:
        content = io.BytesIO()
        figure.savefig(content, format=suffix, dpi=200)
        figure.set_layout_engine("none")  # laid out once is enough
        files[suffix] = content.getvalue()
    notes = dict.fromkeys(f"{series.treebank}: {series.note}" for series in shown if series.note)
    return Picture(title, files, width > _PANEL[0], list(notes))


def _add_legend(figure: Figure, entries: Mapping[str, Any]) -> None:
    room, key = int(figure.get_figwidth() * _CHARACTERS_AN_INCH), 6
    names = [textwrap.fill(name, room - key) for name in entries]
    lengths = [min(len(name) + key, room) for name in names]
    across = len(names) if sum(lengths) < room else room // max(lengths)
    lines = sum(name.count("\n") + 1 for name in names)
    figure.set_figheight(figure.get_figheight() + 0.16 * -(-lines // across))
    figure.legend(
        entries.values(), names, loc="outside lower center", ncols=across, columnspacing=1.2
    )


def entry(name: str) -> str:
    """A label for the legend. matplotlib would hide one that starts with an underscore."""
    return f" {name}"


def arm_style(series: Series, arm: str) -> dict[str, Any]:
    """A setup has the same look in every figure. Its further arms differ by their markers."""
    setup = series.setup_of(arm)
    colour, line, marker = _SETUP_STYLES.get(setup, _OTHER_SETUP)
    if place := [a for a in series.arms if series.setup_of(a) == setup].index(arm):
        marker = _MARKERS[-place % len(_MARKERS)]
    return {
        "color": colour,
        "linestyle": line,
        "marker": marker,
        "label": entry(in_plain_words(arm)),
    }


def numbered_style(index: int, setup: str, name: str) -> dict[str, Any]:
    """For several series in one panel: a colour and marker for each, and a line for each setup."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _SETUP_STYLES.get(setup, _OTHER_SETUP)[1],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markerfacecolor": "white" if setup in BASELINES else None,
        "linewidth": 0.9 if setup in BASELINES else 1.3,
        "label": entry(name),
    }


def draw_curve(axes: Axes, points: Mapping[Any, Seeds], path: Sequence[str], **style: Any) -> None:
    """The figure at `path` for each point, with its interval if it has one. A point at None has
    no place, and is drawn as a level."""
    points = {place: seeds for place, seeds in points.items() if seeds.values(*path)}
    values = [seeds.mean(*path) or 0 for seeds in points.values()]
    has_interval = path[-1] in ("test", "selectivity", "bits_gained")
    bands = [b for seeds in points.values() if has_interval and (b := seeds.interval(*path[:-1]))]
    places, colour = list(points), style["color"]
    if None in points:
        axes.axhline(values[0], **style).set_marker("")
        for band in bands:
            axes.axhspan(*band, color=colour, alpha=0.1, linewidth=0)
    elif points:
        axes.plot(places, values, **style)
        if len(bands) == len(points) > 1:
            axes.fill_between(places, *np.transpose(bands), color=colour, alpha=0.18, linewidth=0)
        elif len(bands) == len(points):
            axes.vlines(places, *bands[0], color=colour)


def bars_height(rows: int, bars_a_row: int) -> float:
    return 0.6 + rows * (0.18 + 0.11 * bars_a_row)


def draw_bars(
    axes: Axes,
    rows: Sequence[str],
    bars: Mapping[str, Mapping[int, Bar]],
    colours: Sequence[str],
    digits: int = 1,
) -> None:
    """For each entry of the legend, its bars by row, each with its interval and value."""
    thickness = 0.8 / len(bars)
    for index, (name, by_row) in enumerate(bars.items()):
        held = {row: (value, ci) for row, (value, ci) in by_row.items() if value is not None}
        places = [row - 0.4 + (index + 0.5) * thickness for row in held]
        axes.barh(
            places,
            [value for value, _ in held.values()],
            thickness,
            color=colours[index % len(colours)],
            hatch="//" * (index // len(colours)),
            label=entry(name) if held else "",
        )
        for place, (value, ci) in zip(places, held.values(), strict=True):
            if ci:
                axes.plot(ci, [place] * 2, color="black", linewidth=0.7, marker="|", markersize=3)
            end = (max(value, 0, *ci or ()), place)
            beside: dict[str, Any] = {"xytext": (3, 0), "textcoords": "offset points"}
            axes.annotate(f"{value:.{digits}f}", end, va="center", fontsize=6.5, **beside)
    axes.set_yticks(range(len(rows)), [textwrap.fill(row, 22) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.margins(x=0.16)
    axes.grid(False, axis="y")
