"""Several models in one figure: by relative depth, by training step, and by treebank."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import EngFormatter

from synprobe.report.drawing import (
    BASELINE_KEY,
    Picture,
    arm_style,
    draw_curve,
    entry,
    numbered_style,
    picture,
)
from synprobe.report.gaps import headline_cells
from synprobe.report.series import Series, model_names
from synprobe.report.tables import analysed

_MOST_STEP_ENTRIES = 6
_LABEL_LETTERS = 48  # in a line; slanted names of several lines run into their neighbours
_WIDEST_IN_A_ROW = 4  # models, for two heat maps side by side


def depth_figure(group: Sequence[Series]) -> Picture:
    """By share of each model's depth; or by layer, where a result does not say how deep that is."""
    is_relative = all(series.first["last_layer"] for series in group)

    def draw(axes: Axes) -> None:
        for index, (series, name) in enumerate(zip(group, model_names(group), strict=True)):
            scale = 100 / series.first["last_layer"] if is_relative else 1
            layers = [layer for layer in series.layers_of(series.lead) if layer is not None]
            points = {layer * scale: series.at(series.lead, layer) for layer in layers}
            style = numbered_style(index, "frz", name)
            draw_curve(axes, points, ["test"], **style)
            for baseline in series.baselines()[:1]:
                level = baseline.seeds.mean("test") or 0
                axes.axhline(level, color=style["color"], linestyle="--", linewidth=0.8)
        if any(series.baselines() for series in group):
            axes.plot([], [], **BASELINE_KEY)
        axes.set_xlabel("relative depth, %" if is_relative else "layer")
        axes.set_ylabel(f"test {group[0].first['metric']}")

    return picture(f"Models by depth: {analysed(group)}", [draw], group)


def step_figure(checkpoints: Sequence[Series], run: str) -> Picture:
    """The checkpoints of one training run, in order: at their best layers, and at every layer."""
    steps = [series.first["step"] for series in checkpoints]
    label = f"test {checkpoints[0].first['metric']}"

    def by_step(axes: Axes) -> None:
        best = {step: series.best for step, series in zip(steps, checkpoints, strict=True)}
        style = arm_style(checkpoints[0], checkpoints[0].lead) | {
            "label": entry("best layer on dev")
        }
        draw_curve(axes, best, ["test"], **style)
        floors = {s.first["step"]: b.seeds for s in checkpoints for b in s.baselines()[:1]}
        draw_curve(axes, floors, ["test"], **BASELINE_KEY)
        least = min(step for step in steps if step)
        if max(steps) > 30 * least:
            decade = 10 ** (len(str(least)) - 1)  # so that no tick lies close to 0
            axes.set_xscale("symlog", linthresh=decade, linscale=0.5)
            axes.set_xlim(left=-0.2 * decade if 0 in steps else 0.7 * least)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set(xlabel="training step", ylabel=label)

    def by_layer(axes: Axes) -> None:
        named = {*np.linspace(0, len(steps) - 1, _MOST_STEP_ENTRIES).round().tolist()}
        for index, series in enumerate(checkpoints):
            layers = series.layers_of(series.lead)
            scores = [series.at(series.lead, layer).mean("test") or 0 for layer in layers]
            colour = matplotlib.colormaps["plasma_r"](0.1 + 0.9 * index / (len(steps) - 1))
            name = entry(f"step {steps[index]:,}") if index in named else ""
            axes.plot(layers, scores, color=colour, marker=".", label=name)
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="layer", ylabel=label)

    has_layers = all(len(series.layers_of(series.lead)) > 1 for series in checkpoints)
    title = f"By training step: {run} on {analysed(checkpoints)}"
    return picture(title, [by_step, by_layer][: 1 + has_layers], checkpoints)


def heat_map(cells: Mapping[tuple[str, str], Series], title: str) -> Picture:
    """A row for each treebank and a column for each model: the score, and its gap."""
    treebanks, models = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))

    names = [textwrap.fill(model, _LABEL_LETTERS) for model in models]

    def panel(label: str, value_of: Callable[[Series], Any]) -> Callable[[Axes], None]:
        found = {place: value_of(series) for place, series in cells.items()}
        values = np.array([[found.get((t, m)) for m in models] for t in treebanks], dtype=float)

        def draw(axes: Axes) -> None:
            scale = Normalize(np.nanmin(values) - 1, np.nanmax(values) + 1)
            axes.imshow(values, cmap="Blues", norm=scale, aspect="auto")
            for (row, column), value in np.ndenumerate(values):
                text = "-" if np.isnan(value) else f"{value:.1f}"
                colour = "white" if not np.isnan(value) and scale(value) > 0.6 else "black"
                axes.text(column, row, text, ha="center", va="center", color=colour)
            axes.set_yticks(range(len(treebanks)), [textwrap.fill(t, 28) for t in treebanks])
            axes.set_xticks(
                range(len(models)), names, rotation=30, ha="right", rotation_mode="anchor"
            )
            axes.set_title(label)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
            axes.grid(False)
            axes.label_outer()

        return draw

    def gap(series: Series) -> Any:
        return headline_cells(series).get("gap")

    shown = list(cells.values())
    panels = [panel(f"test {shown[0].first['metric']}", lambda series: series.best.mean("test"))]
    if any(series.baselines() for series in shown):
        panels.append(panel("gap to the strongest baseline", gap))
    labels = 0.4 + 0.03 * min(max(map(len, models)), _LABEL_LETTERS)
    columns = len(panels) if len(models) <= _WIDEST_IN_A_ROW else 1
    height = (0.3 + 0.24 * len(treebanks)) * (len(panels) // columns) + labels
    return picture(title, panels, shown, columns=columns, size=(6.8, height))
