"""What the figures share: a style, a layout, and being drawn once and saved in every format."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from synprobe.report.series import BASELINES, Series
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
_PANEL = (4.9, 3.0)
_CHARACTERS_AN_INCH = 14


@dataclass(frozen=True)
class Picture:
    title: str
    files: dict[str, bytes]  # by format
    panels: int
    notes: list[str]  # on the data behind it


@contextmanager
def figure_style() -> Iterator[None]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    settings = {
        "text.parse_math": False,  # a name with $ in it is no formula
        "font.family": ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)],
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
        "lines.markersize": 4,
        "pdf.fonttype": 42,  # publishers refuse the default, Type 3
        "svg.hashsalt": "synprobe",
    }
    with matplotlib.style.context(["default", settings]):
        yield


def picture(
    title: str, panels: Sequence[Callable[[Axes], None]], shown: Sequence[Series], **sharing: Any
) -> Picture:
    """Each of `panels` draws on its axes. What is labelled with `entry` goes into one legend."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    width = _PANEL[0] * min(columns, 2)
    figure = Figure(figsize=(width, _PANEL[1] * rows), layout="constrained")
    entries: dict[str, Any] = {}
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes, draw in zip(grid, panels, strict=False):
        draw(axes)
        drawn = (*axes.lines, *axes.containers)
        entries |= {str(a.get_label())[1:]: a for a in drawn if str(a.get_label())[:1] == " "}
    for axes in grid[len(panels) :]:
        axes.remove()
    room, lengths = width * _CHARACTERS_AN_INCH, [len(name) + 7 for name in entries]
    across = max(1, len(entries) if sum(lengths) < room else int(room // max(lengths, default=1)))
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(entries) // across))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=across)
    files = {}
    for suffix in FORMATS:
        content = io.BytesIO()
        figure.savefig(content, format=suffix, dpi=200)
        figure.set_layout_engine("none")  # laid out once is enough
        files[suffix] = content.getvalue()
    notes = dict.fromkeys(f"{series.treebank}: {series.note}" for series in shown if series.note)
    return Picture(title, files, len(panels), list(notes))


def entry(name: str) -> str:
    """A label for the legend. matplotlib would hide one that starts with an underscore."""
    return f" {name}"


def arm_style(series: Series, arm: str) -> dict[str, Any]:
    """A setup has the same look in every figure. Its further arms differ by their markers."""
    setup = series.setup_of(arm)
    colour, line, marker = _SETUP_STYLES.get(setup, _OTHER_SETUP)
    if place := [a for a in series.arms if series.setup_of(a) == setup].index(arm):
        marker = _MARKERS[-place % len(_MARKERS)]
    return {"color": colour, "linestyle": line, "marker": marker, "label": entry(arm)}


def numbered_style(index: int, setup: str, name: str) -> dict[str, Any]:
    """For several series in one panel: a colour and marker for each, and a line for each setup."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _SETUP_STYLES.get(setup, _OTHER_SETUP)[1],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markerfacecolor": "white" if setup in BASELINES else None,
        "linewidth": 1 if setup in BASELINES else 1.6,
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
