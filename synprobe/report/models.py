"""Which series are set side by side as models, and what is shown of them."""

from collections.abc import Iterator, Sequence
from typing import Any

from synprobe.report.drawing import Picture
from synprobe.report.model_figures import depth_figure, heat_map, step_figure
from synprobe.report.model_tables import Ranking
from synprobe.report.section import MOST_FINDINGS, Section
from synprobe.report.series import Series, by_size, model_names, on_the_same_test
from synprobe.report.table import Table
from synprobe.store.result_descriptions import conditions, grouped_by

_FEWEST_CHECKPOINTS = 3  # two are better read as two models


def models_section(every: Sequence[Series]) -> Section:
    probed = [series for series in every if series.lead == "frz"]
    runs = list(_training_runs(probed))
    finished = without_earlier_checkpoints(probed)
    groups = [group for group in on_the_same_test(finished) if _has_several_models(group)]
    rankings = [Ranking(group) for group in groups]
    items: list[Table | Picture] = list(_heat_maps(finished))
    for group, ranking in zip(groups, rankings, strict=True):
        items.append(ranking.table())
        if any(len(series.layers_of(series.lead)) > 1 for series in group):
            items.append(depth_figure(group))
    items += [step_figure(run, run[0].first["run_label"]) for run in runs]
    items += [ranking.pair_table() for ranking in rankings]
    return Section(
        "Models",
        "Each model is at its own best layer, and in the order of its dev score. Of a training "
        "run's checkpoints, the last stands for it. Intervals are not corrected for their number.",
        items,
        "Which model?",
        [ranking.finding() for ranking in rankings if len(rankings) <= MOST_FINDINGS],
    )


def without_earlier_checkpoints(every: Sequence[Series]) -> list[Series]:
    earlier = {id(series) for run in _training_runs(every) for series in run[:-1]}
    return [series for series in every if id(series) not in earlier]


def _has_several_models(group: Sequence[Series]) -> bool:
    return len({series.first["revision"] for series in group}) > 1


def _settings(series: Series) -> dict[str, Any]:
    return conditions(series.first) | {"cache": None, "test_cache": None}


def _training_runs(every: Sequence[Series]) -> Iterator[list[Series]]:
    for group in on_the_same_test([s for s in every if s.first["run_label"] and s.lead == "frz"]):
        for run in grouped_by(group, lambda s: [s.first["run_label"], _settings(s)]):
            if len({series.first["step"] for series in run}) == len(run) >= _FEWEST_CHECKPOINTS:
                yield sorted(run, key=lambda series: series.first["step"])


def _heat_maps(every: Sequence[Series]) -> Iterator[Picture]:
    # Scores over tokens do not compare across tokenizers.
    on_words = (series for series in every if series.first["unit"] == "word")
    for group in grouped_by(on_words, lambda series: [series.probe, series.measure]):
        columns = grouped_by(group, lambda s: [s.model, s.variant, _settings(s)])
        names = model_names([column[0] for column in columns])
        name_of = {id(s): name for name, column in zip(names, columns, strict=True) for s in column}
        cells = {(s.treebank, name_of[id(s)]): s for s in by_size(group)}
        if len({series.treebank for series in group}) > 1 and _has_several_models(group):
            yield heat_map(cells, f"Treebanks by model: {group[0].probe}, {group[0].measure}")
