"""The figures of scores by layer, treebank, distance and strategy."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from synprobe.report.drawing import (
    COLOURS,
    Picture,
    arm_style,
    draw_curve,
    entry,
    numbered_style,
    picture,
)
from synprobe.report.series import Series, at_layer, reduction
from synprobe.report.tables import analysed, gold_counts
from synprobe.store.result_descriptions import grouped_by
from synprobe.store.result_seeds import number_at
from synprobe.syntax.analyses import FEWEST_DISPLACEMENTS


def _by_layer(axes: Axes, series: Series, arm: str, path: Sequence[str], **style: Any) -> None:
    draw_curve(
        axes, {layer: series.at(arm, layer) for layer in series.layers_of(arm)}, path, **style
    )
    axes.xaxis.set_major_locator(MaxNLocator(13, integer=True, min_n_ticks=1))


def layer_figure(series: Series) -> Picture:
    def panel(label: str, *path: str) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            for arm in series.arms:
                _by_layer(axes, series, arm, path, **arm_style(series, arm))
            chain = series.best.mean("diagnostics", "chain_uuas")
            if chain is not None and path == ("test",):
                axes.axhline(chain, color=COLOURS[2], ls="-.", label=entry("left-to-right chain"))
            if series.best_layer is not None:
                best = entry(f"best {series.lead} layer on dev")
                axes.axvline(series.best_layer, color="#bbbbbb", linewidth=1, zorder=1, label=best)
            axes.set(xlabel="layer", ylabel=label)

        return draw

    measures = {
        f"test {series.first['metric']}": ("test",),
        "distance correlation (DSpr)": ("scores", "DSpr"),
        "selectivity": ("control", "selectivity"),
        "compression": ("mdl", "compression"),
        "bits gained, a word": ("conditional", "bits_gained"),
    }
    panels = [
        panel(label, *path)
        for label, path in measures.items()
        if any(number_at(record, path) is not None for record in series.records)
    ]
    return picture(f"By layer: {series.name}, {series.first['recipe']} recipe", panels, [series])


def reduction_figure(by_model: dict[str, list[Series]], title: str) -> Picture:
    """Error reduction from rnd to frz, with treebanks from the smallest to the largest."""
    every = [series for group in by_model.values() for series in group]
    every.sort(key=lambda series: number_at(series.first, ("sample", "sentences", "train")) or 0)
    treebanks = grouped_by(every, lambda s: [s.treebank, s.first["test_digest"]])
    place = {id(series): index for index, group in enumerate(treebanks) for series in group}

    def draw(axes: Axes) -> None:
        height = 0.8 / len(by_model)
        for index, (name, group) in enumerate(by_model.items()):
            gains = [reduction(s.at("rnd", s.best_layer), s.best) for s in group]
            places = [place[id(series)] - 0.4 + (index + 0.5) * height for series in group]
            colour = COLOURS[index % len(COLOURS)]
            hatch = "//" * (index // len(COLOURS))
            widths = np.array(gains, dtype=float)
            axes.barh(places, widths, height, color=colour, hatch=hatch, label=entry(name))
        names = [textwrap.fill(group[0].treebank, 24) for group in treebanks]
        axes.set_yticks(range(len(treebanks)), names)
        axes.set(xlabel="error reduction (rnd, frz), %", ylim=(len(treebanks) - 0.4, -0.6))
        axes.grid(False, axis="y")
        figure: Any = axes.figure
        figure.set_figheight(0.8 + len(treebanks) * (0.25 + 0.13 * len(by_model)))

    return picture(f"Error reduction by treebank: {title}", [draw], every)


def distance_figure(
    group: Sequence[Series], names: Sequence[str], analyses: Sequence[str]
) -> Picture:
    """F1 by displacement or span length, and by depth, for series on the same test sentences."""

    def panel(analysis: str) -> Callable[[Axes], None]:
        counts = gold_counts(group, analysis)
        keys = sorted((key for key in counts if counts[key] >= FEWEST_DISPLACEMENTS), key=int)

        def draw(axes: Axes) -> None:
            for index, (series, name) in enumerate(zip(group, names, strict=True)):
                for rank, (arm, seeds) in enumerate(
                    [
                        (at_layer(series.lead, series.best_layer), series.best),
                        *series.baselines()[:1],
                    ]
                ):
                    scores = [seeds.mean("analyses", analysis, key, "F1") for key in keys]
                    style = numbered_style(index, "rnd" if rank else "frz", f"{name}, {arm}")
                    axes.plot([*map(int, keys)], np.array(scores, dtype=float), **style)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.set(xlabel=analysis.replace("_", " "), ylabel="test F1", ylim=(0, None))

        return draw

    labels = " and ".join(analyses).replace("_", " ")
    return picture(f"F1 by {labels}: {analysed(group)}", [*map(panel, analyses)], group)


def strategy_figure(group: Sequence[Series], title: str) -> Picture:
    """A panel for each beam, and a curve for each strategy with its baselines."""
    strategies = list(dict.fromkeys(series.first["strategy"] for series in group))

    def panel(of_beam: Sequence[Series]) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            for series in of_beam:
                strategy = series.first["strategy"]
                for arm in series.arms:
                    index, setup = strategies.index(strategy), series.setup_of(arm)
                    style = numbered_style(index, setup, f"{strategy}, {arm}")
                    _by_layer(axes, series, arm, ["test"], **style)
            beam, metric = (of_beam[0].first[key] for key in ("beam", "metric"))
            axes.set(title=f"beam {beam}" if beam else "", xlabel="layer", ylabel=metric)
            axes.label_outer()

        return draw

    ordered = sorted(group, key=lambda series: series.first["beam"] or 0)
    panels = [*map(panel, grouped_by(ordered, lambda series: series.first["beam"]))]
    return picture(f"Strategies by layer and beam: {title}", panels, group, sharey=True)
