"""What the report says, and in which order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from synprobe.report import figures, tables
from synprobe.report.comparison import paired_difference
from synprobe.report.figures import Picture
from synprobe.report.series import BASELINES, Series, differences, grouped_by
from synprobe.report.tables import Table, format_cell

# Past this many series, sentences no longer help, and the tables speak alone.
_MOST_FINDINGS = 8
_ANALYSES = {"displacement": "relation", "span_length": "category"}


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    items: Sequence[Table | Picture]


def findings(every: Sequence[Series]) -> list[tuple[str, str]]:
    return [(s.name, _finding(s)) for s in every] if len(every) <= _MOST_FINDINGS else []


def _finding(series: Series) -> str:
    layer, best = series.best_layer, series.best
    where = series.lead if layer is None else f"Layer {layer} ({series.lead})"
    choice = " is best on dev. It" if len(series.layers) > 1 else ""
    score = f"{format_cell(best.mean('test'))} {format_cell(best.interval())}"
    text = f"{where}{choice} scores {score} on test ({series.measure})"
    for setup in BASELINES:
        if setup != series.lead and (baseline := series.at(setup, layer)):
            gap = paired_difference(best.records, baseline.records)
            text += f", {gap.difference:+.1f} {format_cell(gap.ci)} against {setup}"
    if (chain := best.mean("diagnostics", "chain_uuas")) is not None:
        text += f"; a left-to-right chain scores {chain:.1f}"
    return f"{text}."


def sections(every: Sequence[Series]) -> list[Section]:
    curves = [series for series in every if len(series.layers) > 1]
    found = [
        Section(
            "Findings",
            "frz is the frozen model, rnd its twin with random weights, noise random vectors, and "
            "ftd the fine-tuned model. Layers are chosen on dev; scores are on test, as means over "
            "seeds. Intervals are 95% bootstraps over sentences, paired for a gap. p is two-sided "
            "and not corrected for the number of rows.",
            [*tables.score_tables(every), *tables.finetuning_tables(every)],
        ),
        Section(
            "Layers",
            "Layer 0 is the embeddings. Bands are 95% intervals.",
            [figures.layer_figure(s) for s in curves if s.first["probe"] != "nap"],
        ),
        Section(
            "Parsing strategies",
            "Read each strategy beside its own baseline. Scores are over tokens, so they do not "
            "compare across tokenizers. A non-incremental model has seen the whole sentence.",
            list(_strategies(every)),
        ),
        Section(
            "Controls",
            "At the best layer. Selectivity is label accuracy minus that on random labels fixed "
            "for each word type. Compression is the uniform code length over the online one.",
            list(tables.evidence_tables(every)),
        ),
        Section(
            "Error reduction",
            "The share of rnd's errors that frz does not make, at the best layer. Treebanks run "
            "from the smallest to the largest.",
            list(_reductions(every)),
        ),
        Section(
            "Errors by distance and label",
            "At the best layer. Displacement is the dependent's position minus its head's. "
            "Distances with under 10 gold cases are not drawn.",
            [*_analyses(every, figures.distance_figure), *_analyses(every, _label_table)],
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
    def conditions(series: Series) -> list[Any]:
        first = series.first
        trained = first["settings"] | {"shift_pool": None, "own": None}
        return [first["cache"], first["score"], series.measure, trained]

    groups = []
    for alike in grouped_by((s for s in every if s.first["probe"] == "nap"), conditions):
        # A search that was repeated with another pool goes to a figure of its own.
        repeats = grouped_by(alike, lambda series: series.probe)
        groups += [[series for series in group if series] for group in zip_longest(*repeats)]
    for group in groups:
        first = group[0].first
        parts = [
            f"{first['model']} on {group[0].treebank}",
            None if first["incremental"] else "non-incremental",
            f"{first['score']} score",
            f"{first['recipe']} recipe",
            group[0].variant,
        ]
        title = ", ".join(filter(None, parts))
        yield figures.strategy_figure(group, title)
        yield tables.failure_table(group, title)


def _reductions(every: Sequence[Series]) -> Iterator[Picture]:
    def model(series: Series) -> list[Any]:
        return [series.first["revision"], series.first["settings"] | {"test_cache": None}]

    paired = [
        s
        for s in every
        if s.lead == "frz" and s.at("rnd", s.best_layer) and s.first["probe"] != "nap"
    ]
    for group in grouped_by(paired, lambda s: [s.probe, s.measure]):
        models = grouped_by(group, lambda s: [model(s), s.variant])
        names = _model_names([of_model[0] for of_model in models], "revision")
        title = f"{group[0].probe}, {group[0].measure}"
        yield figures.reduction_figure(dict(zip(names, models, strict=True)), title)


def _analyses(
    every: Sequence[Series], show: Callable[[Sequence[Series], Sequence[str], str], Any]
) -> Iterator[Table | Picture]:
    on_words = [series for series in every if series.first["probe"] != "nap"]
    for group in grouped_by(
        on_words, lambda s: [s.treebank, s.first["test_digest"], s.probe, s.measure]
    ):
        for analysis in _ANALYSES.keys() & group[0].first["analyses"].keys():
            yield show(group, _model_names(group, "cache"), analysis)


def _label_table(group: Sequence[Series], names: Sequence[str], analysis: str) -> Table:
    return tables.label_table(group, names, _ANALYSES[analysis])


def _model_names(several: Sequence[Series], identity: str) -> list[str]:
    """The model, and whatever else it takes to tell them apart."""
    names = {}
    for namesakes in grouped_by(several, lambda series: series.first["model"]):
        for series, variant in zip(namesakes, differences(namesakes, identity), strict=True):
            detail = variant or series.variant
            names[id(series)] = series.first["model"] + f" ({detail})" * bool(detail)
    return [names[id(series)] for series in several]
