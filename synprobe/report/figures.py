"""The figures of scores by layer, treebank, distance and strategy."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from synprobe.report.drawing import (
    BASELINE_KEY,
    COLOURS,
    Bar,
    Picture,
    arm_style,
    bars_height,
    draw_bars,
    draw_curve,
    entry,
    numbered_style,
    picture,
)
from synprobe.report.gaps import counts_of
from synprobe.report.series import Series, at_layer, in_plain_words, reduction
from synprobe.report.tables import analysed, gold_counts
from synprobe.store.result_descriptions import grouped_by
from synprobe.store.result_seeds import Seeds, number_at
from synprobe.syntax.analyses import FEWEST_DISPLACEMENTS
from synprobe.syntax.significance import reduction_interval

# Where each bin starts. Long spans and deep words are too rare to be shown one by one.
_BINS = {"span_length": (1, 2, 3, 4, 5, 7, 11, 16, 26), "depth": (1, 2, 3, 4, 5, 6, 7, 9, 12)}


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
                best = entry("best layer on dev")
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


def reduction_figure(
    rows: Mapping[str, Sequence[Series]], model_of: Callable[[Series], str], title: str
) -> Picture:
    """Error reduction from rnd to frz: in each row, a bar for each model."""
    bars: dict[str, dict[int, Bar]] = {}
    for row, group in enumerate(rows.values()):
        for series in group:
            random = series.at("rnd", series.best_layer)
            interval = reduction_interval(counts_of(random), counts_of(series.best))
            bars.setdefault(model_of(series), {})[row] = reduction(random, series.best), interval

    def draw(axes: Axes) -> None:
        draw_bars(axes, list(rows), bars, COLOURS)
        axes.set_xlabel("error reduction, %")

    shown = [series for group in rows.values() for series in group]
    return picture(title, [draw], shown, size=(3.4, bars_height(len(rows), len(bars))))


def distance_figure(
    group: Sequence[Series], names: Sequence[str], analyses: Sequence[str]
) -> Picture:
    """F1 by displacement or span length, and by depth, for series on the same test sentences."""

    def panel(analysis: str) -> Callable[[Axes], None]:
        bins = _bins(group, analysis)
        places = range(len(bins)) if analysis in _BINS else [*map(int, bins)]

        def curve(axes: Axes, seeds: Seeds, **style: Any) -> None:
            scores = [_pooled_f1(seeds, analysis, keys) for keys in bins.values()]
            axes.plot(places, np.array(scores, dtype=float), **style)

        def draw(axes: Axes) -> None:
            for index, (series, name) in enumerate(zip(group, names, strict=True)):
                label = name + ("" if series.best_layer is None else f", layer {series.best_layer}")
                curve(axes, series.best, **numbered_style(index, "frz", label))
                for baseline in series.baselines()[:1]:
                    style = numbered_style(index, "rnd", baseline.words) | {"marker": ""}
                    curve(axes, baseline.seeds, **style | ({"label": ""} if group[1:] else {}))
            if group[1:] and any(series.baselines() for series in group):
                axes.plot([], [], **BASELINE_KEY)
            if analysis in _BINS:
                axes.set_xticks(places, list(bins), fontsize=6.5)
            else:
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.set(xlabel=analysis.replace("_", " "), ylabel="test F1", ylim=(0, 102))

        return draw

    labels = " and ".join(analyses).replace("_", " ")
    return picture(f"F1 by {labels}: {analysed(group)}", [*map(panel, analyses)], group)


def _bins(group: Sequence[Series], analysis: str) -> dict[str, list[str]]:
    """The values that are pooled under each label, where they have enough gold cases."""
    counts = gold_counts(group, analysis)
    bins = {key: [key] for key in sorted(counts, key=int)}
    if starts := _BINS.get(analysis):
        # A wrong bracket can have a length that no gold one has.
        held = {key for s in group for r in s.records for key in r["analyses"].get(analysis, ())}
        bins = {}
        for start, stop in pairwise((*starts, 10**9)):
            ending = "" if stop == start + 1 else "+" if stop == 10**9 else f"–{stop - 1}"
            keys = (key for key in sorted(held) if key.isascii() and key.isdigit())
            bins[f"{start}{ending}"] = [key for key in keys if start <= int(key) < stop]
    return {
        label: keys
        for label, keys in bins.items()
        if sum(counts.get(key, 0) for key in keys) >= FEWEST_DISPLACEMENTS
    }


def _pooled_f1(seeds: Seeds, analysis: str, keys: Sequence[str]) -> float | None:
    matched, gold, predicted = (
        sum(value for key in keys for value in seeds.values("analyses", analysis, key, column))
        for column in ("matched", "gold", "predicted")
    )
    return 200 * matched / (gold + predicted) if gold else None


def strategy_figure(group: Sequence[Series], title: str) -> Picture:
    """A panel for each beam, with each strategy and its baselines: as curves over the layers, or
    as bars where only one layer was searched."""
    strategies = list(dict.fromkeys(series.first["strategy"] for series in group))
    has_curves = any(len(series.layers_of(series.lead)) > 1 for series in group)
    arms = {arm: arm_style(series, arm) for series in group for arm in series.arms}
    metric = group[0].first["metric"]

    def curves(axes: Axes, of_beam: Sequence[Series]) -> None:
        for series in of_beam:
            index = strategies.index(series.first["strategy"])
            for arm in series.arms:
                style = numbered_style(index, series.setup_of(arm), strategies[index])
                style |= {} if arm == series.lead else {"label": ""}
                _by_layer(axes, series, arm, ["test"], **style)
        for style in arms.values():
            axes.plot([], [], color="#666666", linestyle=style["linestyle"], label=style["label"])
        axes.set(xlabel="layer", ylabel=metric)

    def bars(axes: Axes, of_beam: Sequence[Series]) -> None:
        rows: dict[str, dict[int, Bar]] = {in_plain_words(arm): {} for arm in arms}
        for series in of_beam:
            for arm in series.arms:
                seeds = series.at(arm, series.best_layer_of(arm))
                row = strategies.index(series.first["strategy"])
                rows[in_plain_words(arm)][row] = seeds.mean("test"), seeds.interval()
        layers = {series.first["strategy"]: series.best_layer for series in group}
        names = [
            at_layer(strategy, layers[strategy]).replace(" l", ", l") for strategy in strategies
        ]
        draw_bars(axes, names, rows, [style["color"] for style in arms.values()])
        axes.set_xlabel(metric)

    def panel(of_beam: Sequence[Series]) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            (curves if has_curves else bars)(axes, of_beam)
            axes.set_title(f"beam {beam}" if (beam := of_beam[0].first["beam"]) else "")
            axes.label_outer()

        return draw

    ordered = sorted(group, key=lambda series: series.first["beam"] or 0)
    panels = [*map(panel, grouped_by(ordered, lambda series: series.first["beam"]))]
    columns = min(len(panels), 3)
    height = (0.2 + bars_height(len(strategies), len(arms))) * -(-len(panels) // columns)
    size = None if has_curves else (3.4 * min(columns, 2), height)
    subject = f"Strategies by {'layer and ' * has_curves}beam: {title}"
    return picture(subject, panels, group, columns=columns, size=size, sharex=True, sharey=True)
