"""What the report says, and in which order."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from operator import attrgetter

from synprobe.report import figures, tables
from synprobe.report.drawing import Picture
from synprobe.report.gaps import headline_gap
from synprobe.report.learning_curves import largest_of_each_curve, learning_curves
from synprobe.report.models import models_section, without_earlier_checkpoints
from synprobe.report.section import MOST_FINDINGS, Finding, Section
from synprobe.report.series import (
    Series,
    apart_from,
    by_size,
    in_plain_words,
    model_names,
    on_the_same_test,
    with_variant,
)
from synprobe.report.strategy_section import strategy_section
from synprobe.report.table import Table, format_score
from synprobe.store.result_descriptions import grouped_by
from synprobe.store.result_seeds import best_on_dev
from synprobe.store.results import Record

_DISTANCE = re.compile(r"-?[0-9]{1,9}")


def _findings(every: Sequence[Series]) -> list[Finding]:
    """Of each series; or where they are many, of the best on dev for each treebank and measure."""
    groups = [[series] for series in every]
    if len(groups) > MOST_FINDINGS:
        groups = [g for m in tables.comparable(every) for g in grouped_by(m, lambda s: s.treebank)]
    found = []
    for group in groups if len(groups) <= MOST_FINDINGS else ():
        series = group[best_on_dev({place: series.best for place, series in enumerate(group)})]
        among = f" (the best of {len(group)} on dev)" * (len(group) > 1)
        found.append(Finding(series.name + among, _finding(series), series.first["caveats"]))
    return found


def _finding(series: Series) -> str:
    layer, best, last = series.best_layer, series.best, series.first["last_layer"]
    where = "It" if layer is None else f"Layer {layer}" + f" of {last}" * bool(last)
    where += f" ({in_plain_words(series.lead)})" * (series.lead != "frz")
    choice = " is best on dev. It" if len(series.layers_of(series.lead)) > 1 else ""
    text = f"{where}{choice} scores {format_score(best)} on test ({series.measure})"
    if gap := headline_gap(series, plainly=True):
        text += f", {gap}"
    if (chain := best.mean("diagnostics", "chain_uuas")) is not None:
        text += f"; a left-to-right chain scores {chain:.1f}"
    if (bits := best.mean("conditional", "bits_gained")) is not None:
        text += f"; it gains {bits:.3f} bits a word over the given layer alone"
    return f"{text}."


def sections(records: Sequence[Record], every: Sequence[Series]) -> list[Section]:
    """`every` holds the series of those `records` that have a test score."""
    curves = [series for series in every if len(series.layers) > 1]
    whole = largest_of_each_curve(every)
    # The points of a learning curve or a training run would each bring figures of their own.
    drawn = without_earlier_checkpoints(whole)
    found = [
        Section(
            "Findings",
            "The baselines are the model with random weights (rnd), a lookup of each word's "
            "labels, noise in place of vectors, and layer 0 of the frozen model (frz); ftd is the "
            "fine-tuned model. The layer and the strongest baseline are chosen on dev; scores are "
            "on test, as means over independent fits. Intervals are 95% bootstraps over sentences, "
            "paired for a gap. p is two-sided and not corrected for the number of rows.",
            [*tables.score_tables(every), *tables.finetuning_tables(every)],
            "How much syntax, where, and above which baseline?",
            _findings(every),
        ),
        models_section(whole),
        Section(
            "Layers",
            "Layer 0 is the embeddings. Bands are 95% intervals.",
            [figures.layer_figure(s) for s in drawn if s.layers[1:] and not s.first["strategy"]],
        ),
        strategy_section(records, list(_strategies(every))),
        Section(
            "Baselines",
            "Each at its own best layer on dev, the strongest first. A gap is the best layer's "
            "test score minus the baseline's.",
            list(tables.baseline_tables(every)),
        ),
        Section(
            "Controls",
            "At the best layer. Selectivity is label accuracy minus that on random labels fixed "
            "for each word type. Compression is the uniform code length over the online one. "
            "Bits gained are a word's test loss from the given layer alone, minus from both.",
            list(tables.evidence_tables(every)),
        ),
        Section(
            "Learning curves",
            "Nested parts of train, with the same dev and test. Each point is at its own best "
            "layer on dev.",
            list(learning_curves(every)),
        ),
        Section(
            "Transfer",
            "The same probe on its own test split, and on another treebank or on nonce words. "
            "The sentences differ, so a change has no paired interval.",
            list(tables.transfer_tables(every)),
        ),
        Section(
            "Error reduction",
            "The share of the random model's errors that the frozen one does not make, at its "
            "best layer. Treebanks run from the smallest to the largest.",
            list(_reductions(drawn)),
        ),
        Section(
            "Errors by distance, depth and label",
            "At the best layer; dashed lines are the strongest baselines. Displacement is the "
            "dependent's position minus its head's. Depth is in the gold tree, from 1 at the top. "
            "Points with under 10 gold cases are not drawn.",
            sorted(_analyses(drawn), key=lambda item: isinstance(item, Table)),
        ),
        Section(
            "Diagnostics",
            "At the best layer. The ceiling is what gold labels score once decoded.",
            list(tables.diagnostic_tables(every)),
        ),
        Section("Every layer", "", [tables.layer_table(series) for series in curves]),
    ]
    return [section for section in found if section.items]


def _strategies(every: Sequence[Series]) -> Iterator[Table | Picture]:
    groups = []
    searches = (series for series in every if series.first["strategy"])
    for alike in grouped_by(
        searches, lambda series: apart_from(series, "strategy", "beam", "shift_pool", "own")
    ):
        # A search that was repeated with another pool goes to a figure of its own.
        repeats = grouped_by(alike, lambda series: series.probe)
        groups += [[series for series in group if series] for group in zip_longest(*repeats)]
    for group in groups:
        first = group[0].first
        parts = [
            f"{group[0].model} on {group[0].treebank}",
            "non-incremental" if first["incremental"] is False else None,
            first["score"] and f"{first['score']} score",
            f"{first['recipe']} recipe",
            group[0].variant,
        ]
        title = ", ".join(filter(None, parts))
        yield figures.strategy_figure(group, title)
        yield tables.failure_table(group, title)


def _reductions(every: Sequence[Series]) -> Iterator[Picture]:
    paired = [
        s
        for s in every
        if s.lead == "frz" and s.at("rnd", s.best_layer) and s.first["unit"] == "word"
    ]
    for alike in grouped_by(paired, lambda series: series.measure):
        # With one treebank the probes are the rows, since a figure each would hold one bar.
        is_one = len({series.treebank for series in alike}) == 1
        for group in [alike] if is_one else grouped_by(alike, lambda series: series.probe):
            row_of = attrgetter("probe" if is_one else "treebank")
            subject = f"probe: {group[0].treebank}" if is_one else f"treebank: {group[0].probe}"
            yield figures.reduction_figure(
                {row_of(row[0]): row for row in grouped_by(by_size(group), row_of)},
                lambda series: with_variant(series.model, series.variant),
                f"Error reduction by {subject}, {group[0].measure}",
            )


def _analyses(every: Sequence[Series]) -> Iterator[Table | Picture]:
    """An analysis by whole numbers is drawn, unless they are tags. Any other is a table."""
    on_words = [series for series in every if series.first["unit"] == "word"]
    for group in on_the_same_test(on_words):
        held = dict.fromkeys(name for s in group for name in s.best.records[0]["analyses"])
        counts = {name: found for name in held if (found := tables.gold_counts(group, name))}
        drawn = [n for n in counts if n != "tag" and all(map(_DISTANCE.fullmatch, counts[n]))]
        names = model_names(group)
        if drawn:
            yield figures.distance_figure(group, names, drawn)
        yield from (tables.label_table(group, names, name) for name in counts if name not in drawn)
