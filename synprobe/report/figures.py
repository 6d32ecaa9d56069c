"""The report's figures, each drawn once and saved in every format."""

import io
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from synprobe.report.series import BASELINES, Seeds, Series, grouped_by
from synprobe.syntax.analyses import FEWEST_DISPLACEMENTS

FORMATS = ("svg", "pdf", "png")
# Okabe and Ito's colours, which colour-blind readers can tell apart
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX*"
_SETUP_STYLES = {
    "frz": (_COLOURS[0], "-", "o"),
    "rnd": ("#666666", "--", "s"),
    "noise": (_COLOURS[3], ":", ""),
    "ftd": (_COLOURS[1], "-", "D"),
}
_CJK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Arial Unicode MS", "Microsoft YaHei")
_PANEL = (4.9, 3.0)
_CHARACTERS_AN_INCH = 14


@dataclass(frozen=True)
class Picture:
    title: str
    files: dict[str, bytes]  # by format
    panels: int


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


def _picture(title: str, panels: Sequence[Callable[[Axes], None]], **sharing: Any) -> Picture:
    columns = min(len(panels), 3)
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
    room, lengths = width * _CHARACTERS_AN_INCH, [len(entry) + 7 for entry in entries]
    across = max(1, len(entries) if sum(lengths) < room else int(room // max(lengths)))
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(entries) // across))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=across)
    files = {}
    for suffix in FORMATS:
        content = io.BytesIO()
        figure.savefig(content, format=suffix, dpi=200)
        figure.set_layout_engine("none")  # laid out once is enough
        files[suffix] = content.getvalue()
    return Picture(title, files, len(panels))


def _entry(name: str) -> str:
    """A label for the legend. matplotlib would hide one that starts with an underscore."""
    return f" {name}"


def _curve(axes: Axes, series: Series, setup: str, path: Sequence[str], **style: Any) -> None:
    """One setup over the layers, with its interval if it has one."""
    points = {layer: series.at(setup, layer) for layer in series.layers}
    points = {layer: seeds for layer, seeds in points.items() if seeds.values(*path)}
    if not points:
        return
    values = [seeds.mean(*path) or 0 for seeds in points.values()]
    has_interval = path[-1] in ("test", "selectivity")
    bands = [b for seeds in points.values() if has_interval and (b := seeds.interval(*path[:-1]))]
    if setup == "noise":
        axes.axhline(values[0], **style).set_marker("")
        for band in bands[:1]:
            axes.axhspan(*band, color=style["color"], alpha=0.1, linewidth=0)
        return
    axes.plot(list(points), values, **style)
    if len(bands) > 1:
        axes.fill_between(
            list(points), *np.transpose(bands), color=style["color"], alpha=0.18, lw=0
        )
    elif bands:
        axes.vlines(list(points), *bands[0], color=style["color"])
    axes.xaxis.set_major_locator(MaxNLocator(13, integer=True, min_n_ticks=1))


def layer_figure(series: Series) -> Picture:
    def panel(label: str, *path: str) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            for setup in series.setups:
                colour, line, marker = _SETUP_STYLES[setup]
                style = {"color": colour, "linestyle": line, "marker": marker}
                _curve(axes, series, setup, path, label=_entry(setup), **style)
            chain = series.best.mean("diagnostics", "chain_uuas")
            if chain is not None and path == ("test",):
                axes.axhline(chain, color=_COLOURS[2], ls="-.", label=_entry("left-to-right chain"))
            best = _entry(f"best {series.lead} layer on dev")
            axes.axvline(series.best_layer, color="#bbbbbb", linewidth=1, zorder=1, label=best)
            axes.set(xlabel="layer", ylabel=label)

        return draw

    measures = {
        f"test {series.first['metric']}": ("test",),
        "distance correlation (DSpr)": ("scores", "DSpr"),
        "selectivity": ("control", "selectivity"),
        "compression": ("mdl", "compression"),
    }
    everything = Seeds(series.records)
    panels = [panel(label, *path) for label, path in measures.items() if everything.values(*path)]
    return _picture(f"By layer: {series.name}, {series.first['recipe']} recipe", panels)


def reduction_figure(by_model: dict[str, list[Series]], title: str) -> Picture:
    """Error reduction from rnd to frz, with treebanks from the smallest to the largest."""
    every = [series for group in by_model.values() for series in group]
    every.sort(key=lambda series: series.first["diagnostics"].get("training_sentences", 0))
    treebanks = grouped_by(every, lambda s: [s.treebank, s.first["test_digest"]])
    place = {id(series): index for index, group in enumerate(treebanks) for series in group}

    def draw(axes: Axes) -> None:
        height = 0.8 / len(by_model)
        for index, (name, group) in enumerate(by_model.items()):
            gains = [s.best.error_reduction(s.at("rnd", s.best_layer)) for s in group]
            places = [place[id(series)] - 0.4 + (index + 0.5) * height for series in group]
            colour = _COLOURS[index % len(_COLOURS)]
            hatch = "//" * (index // len(_COLOURS))
            widths = np.array(gains, dtype=float)
            axes.barh(places, widths, height, color=colour, hatch=hatch, label=_entry(name))
        names = [textwrap.fill(group[0].treebank, 24) for group in treebanks]
        axes.set_yticks(range(len(treebanks)), names)
        axes.set(xlabel="error reduction (rnd, frz), %", ylim=(len(treebanks) - 0.4, -0.6))
        axes.grid(False, axis="y")
        figure: Any = axes.figure
        figure.set_figheight(0.8 + len(treebanks) * (0.25 + 0.13 * len(by_model)))

    return _picture(f"Error reduction by treebank: {title}", [draw])


def distance_figure(group: Sequence[Series], names: Sequence[str], analysis: str) -> Picture:
    """F1 by displacement or span length, for series on the same test sentences."""
    counts = group[0].best.records[0]["analyses"][analysis]
    keys = sorted(int(key) for key in counts if counts[key]["gold"] >= FEWEST_DISPLACEMENTS)
    label = analysis.replace("_", " ")

    def draw(axes: Axes) -> None:
        for index, (series, name) in enumerate(zip(group, names, strict=True)):
            for setup in dict.fromkeys((series.lead, *BASELINES)):
                if seeds := series.at(setup, series.best_layer):
                    scores = [seeds.mean("analyses", analysis, str(key), "F1") for key in keys]
                    style = _style(index, setup)
                    values = np.array(scores, dtype=float)
                    axes.plot(keys, values, label=_entry(f"{name}, {setup}"), **style)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel=label, ylabel="test F1", ylim=(0, None))

    subject = f"{group[0].treebank}, {group[0].probe}, {group[0].first['recipe']} recipe"
    return _picture(f"F1 by {label}: {subject}", [draw])


def strategy_figure(group: Sequence[Series], title: str) -> Picture:
    """NAP: a panel for each beam, and a curve for each strategy with its baselines."""
    strategies = list(dict.fromkeys(series.first["strategy"] for series in group))

    def panel(of_beam: Sequence[Series]) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            for series in of_beam:
                strategy = series.first["strategy"]
                for setup in series.setups:
                    style = _style(strategies.index(strategy), setup)
                    label = _entry(f"{strategy}, {setup}")
                    _curve(axes, series, setup, ["test"], label=label, **style)
            first = of_beam[0].first
            axes.set(title=f"beam {first['beam']}", xlabel="layer", ylabel=first["metric"])
            axes.label_outer()

        return draw

    by_beam = grouped_by(sorted(group, key=lambda s: s.first["beam"]), lambda s: s.first["beam"])
    return _picture(f"Strategies by layer and beam: {title}", [*map(panel, by_beam)], sharey=True)


def _style(index: int, setup: str) -> dict[str, Any]:
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _SETUP_STYLES[setup][1],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markerfacecolor": "white" if setup in BASELINES else None,
        "linewidth": 1 if setup in BASELINES else 1.6,
    }
