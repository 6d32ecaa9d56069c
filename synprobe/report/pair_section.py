"""The report's section on behaviour: minimal pairs, erasure, and how they go with the probes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from synprobe.report.drawing import COLOURS, Picture, entry, numbered_style, picture
from synprobe.report.pair_tables import (
    caveats_of,
    erasure_of,
    erasure_table,
    erasures,
    intact_table,
    layer_table,
    subject_of,
)
from synprobe.report.section import Finding, Section
from synprobe.report.series import Series, apart_from
from synprobe.report.table import Row, Table, format_cell
from synprobe.store.result_descriptions import grouped_by, natural
from synprobe.store.results import Record

_MOST_FINDINGS = 8
_GREY = "#666666"


def pair_section(records: Sequence[Record], every: Sequence[Series]) -> Section:
    """From labelled results on pairs, and the probes' series."""
    intact = [record for record in records if not record["erase"]]
    items: list[Table | Picture] = []
    for layers in erasures(records):
        items += [_erasure_figure(layers), layer_table(layers)]
    items += _against_probes(intact, every)
    items += [(erasure_table if r["erase"] else intact_table)(r) for r in records]
    findings = [*map(_intact_finding, intact), *map(_erasure_finding, erasures(records))]
    return Section(
        "Behaviour",
        "A pair is right if its good sentence is the more probable. Loss is in bits a token, on "
        "the good sentences. An erasure leaves a property unreadable to a linear probe at one "
        "layer; its control is the same eraser fitted to shuffled labels. Changes are from the "
        "intact model, with 95% bootstrap intervals paired by item.",
        items,
        question="Does the model use it?",
        findings=findings if len(findings) <= _MOST_FINDINGS else (),
    )


def _shown(score: Record, field: str, interval: str) -> str:
    cells = score[field], score[interval] and tuple(score[interval])
    return " ".join(format_cell(cell) for cell in cells if cell is not None)


def _intact_finding(record: Record) -> Finding:
    score = record["overall"][0]
    sentence = f"Accuracy is {_shown(score, 'accuracy', 'ci')} on {score['pairs']:,} pairs."
    return Finding(subject_of(record), sentence)


def _erasure_finding(layers: Sequence[Record]) -> Finding:
    record = min(layers, key=lambda record: record["overall"][0]["change"])
    erased, control = (_shown(score, "change", "change_ci") for score in record["overall"])
    picked = [f"it is the worst of {len(layers)} layers on these very pairs"] * (len(layers) > 1)
    return Finding(
        f"{subject_of(record)}, {erasure_of(record)}",
        f"At layer {record['layer']} accuracy changes by {erased}; the control's by {control}.",
        [*picked, *caveats_of(record)],
    )


def _erasure_figure(layers: Sequence[Record]) -> Picture:
    places = [record["layer"] for record in layers]

    def labelled(axes: Axes, measure: str) -> None:
        axes.set(xlabel="layer", ylabel=measure, xlim=(places[0] - 0.5, places[-1] + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    def reading(axes: Axes) -> None:
        for key, name, colour, line in (
            ("before", "intact", COLOURS[0], "-o"),
            ("after", "erased", COLOURS[1], "-D"),
            ("majority", "commonest class", COLOURS[6], ":_"),
        ):
            values = [record["readable"][key] for record in layers]
            axes.plot(places, values, line, color=colour, label=entry(name))
        labelled(axes, "linear probe's held-out accuracy")

    def harm(axes: Axes) -> None:
        axes.axhline(0, color=COLOURS[6], linewidth=0.6)
        for number, (colour, line) in enumerate([(COLOURS[1], "-D"), (_GREY, "--s")]):
            scores = [record["overall"][number] for record in layers]
            label = entry(scores[0]["condition"])
            axes.plot(places, [s["change"] for s in scores], line, color=colour, label=label)
            if all(score["change_ci"] for score in scores):
                axes.vlines(places, *np.transpose([s["change_ci"] for s in scores]), color=colour)
        labelled(axes, "change in the pairs' accuracy")

    title = f"Readable, and used: {subject_of(layers[0])}, {erasure_of(layers[0])}"
    return picture(title, [reading, harm], [])


def _against_probes(intact: Sequence[Record], every: Sequence[Series]) -> Iterator[Table | Picture]:
    """For each set of pairs, and each probe that several of its models have been given."""

    def probe(series: Series) -> list[Any]:
        return [series.treebank, series.probe, apart_from(series, "cache", "pool", "precision")]

    frozen = [s for s in every if s.lead == "frz" and s.first["unit"] == "word"]
    for of_set in grouped_by(
        intact, lambda record: [record["pairs_digest"], record["start_token"]]
    ):
        behaviour = {record["revision"]: record for record in of_set}
        for alike in grouped_by((s for s in frozen if s.first["revision"] in behaviour), probe):
            if len({series.first["revision"] for series in alike}) > 1:
                alike.sort(key=lambda series: (series.first["step"] or 0, natural(series.model)))
                points = [(series, behaviour[series.first["revision"]]) for series in alike]
                title = (
                    f"{alike[0].probe} on {alike[0].treebank} against {of_set[0]['pairs_label']}"
                )
                yield picture(f"Probes and behaviour: {title}", [partial(_scatter, points)], alike)
                yield Table.of(f"Its points: {title}", (_point(*point) for point in points))


def _point(series: Series, record: Record) -> Row:
    score = record["overall"][0]
    return {
        "model": series.model,
        "layer": series.best_layer,
        series.first["metric"]: series.best.mean("test"),
        "probe|95% CI": series.best.interval(),
        "accuracy": score["accuracy"],
        "accuracy|95% CI": score["ci"] and tuple(score["ci"]),
    }


def _scatter(points: Sequence[tuple[Series, Record]], axes: Axes) -> None:
    places = [(s.best.mean("test") or 0, record["overall"][0]["accuracy"]) for s, record in points]
    if all(series.first["step"] is not None for series, _ in points):
        axes.plot(*np.transpose(places), color="#bbbbbb", linewidth=1)
    for number, ((series, record), (x, y)) in enumerate(zip(points, places, strict=True)):
        style = numbered_style(number, "frz", series.model)
        style.update(linestyle="", markersize=6)
        axes.plot([x], [y], **style)
        if across := series.best.interval():
            axes.hlines(y, *across, color=style["color"], linewidth=1)
        if upright := record["overall"][0]["ci"]:
            axes.vlines(x, *upright, color=style["color"], linewidth=1)
    axes.set_xlabel(f"test {points[0][0].first['metric']}, at the best layer on dev")
    axes.set_ylabel("the pairs' accuracy")
