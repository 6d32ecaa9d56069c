"""Paired bootstrap tests between results on the same test sentences."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synprobe.errors import SynprobeError
from synprobe.report.columns import format_columns
from synprobe.report.gaps import counts_of
from synprobe.report.predicted_files import counts_of_file, is_file_of_trees
from synprobe.report.series import Baseline, at_layer, note_on, series_of
from synprobe.store.files import printable
from synprobe.store.result_descriptions import (
    conditions,
    data_of,
    differing_keys,
    in_words,
    labelled,
)
from synprobe.store.result_seeds import Seeds
from synprobe.store.result_selection import Given, one_measurement
from synprobe.store.results import Record, ResultStore
from synprobe.syntax.metrics import BOOTSTRAP_SAMPLES, FEWEST_SENTENCES, contrast_test, is_floor

_DRAWS = 5


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Each pair of values is the first side's, then the second's."""

    first: Record  # of several seeds, the first; a file has only `name`, `test` and `predictions`
    second: Record
    metric: str
    scores: tuple[float, float]  # means over seeds
    seeds: tuple[int, int]
    differences: dict[str, tuple[Any, Any]]  # every setting in which the sides differ
    baselines: tuple[str, str] | None  # where gaps are compared
    gaps: tuple[float, float] | None
    difference: float  # first minus second: of the gaps, or else of the scores
    ci: tuple[float, float] | None  # None, like p, for too few sentences
    p: float | None
    p_is_bound: bool  # no sample was as extreme, so the true p may be far smaller
    sentences: int
    samples: int = _DRAWS * BOOTSTRAP_SAMPLES


def compare_results(
    first: Given,
    second: Given,
    *,
    gaps: bool = False,
    skip_faulty: bool = False,
    workspace: str | Path | None = None,
    **selection: Any,
) -> Comparison:
    """Each side is a record, a result's name or path, or a selection, as in `"relative,layer=7"`
    or `{"setup": "rnd"}`. One may be a file of predicted trees. Keywords select for both.

    With `gaps`, what is compared is how far each side stands above its own strongest baseline.
    With `skip_faulty`, a file's unreadable bracketed trees count as failed parses.
    """
    given = (first, second)
    stored = {
        side: Seeds(one_measurement(name, selection, workspace=workspace, with_layerless=True))
        for side, name in enumerate(given)
        if not is_file_of_trees(name)
    }
    if not stored or (gaps and len(stored) < 2):
        raise SynprobeError(
            "a file of trees has no baseline, so it has no gap"
            if stored
            else "one side must be a result, which gives the gold trees and the metric"
        )
    records = {side: seeds.records[0] for side, seeds in stored.items()}
    for record in records.values():
        if record["test"] is None:
            raise SynprobeError(
                f"{record['name']} was not searched, so it has no F1; "
                f"repeat the `probe` with --layer {record['layer'] or 0}"
            )
    counts = {side: counts_of(seeds) for side, seeds in stored.items()}
    reference, *others = records.values()
    for side in {0, 1} - stored.keys():
        path = Path(str(given[side]))
        counts[side] = [counts_of_file(path, reference, skip_faulty=skip_faulty)]
        records[side] = {"name": path.name, "test": counts[side][0].f1, "predictions": str(path)}
    for other in others:
        _require_comparable(reference, other)
    bases = [_strongest_baseline(records[side]) for side in (0, 1) if gaps]
    below = [counts_of(base.seeds) for base in bases]
    if len({len(c.rows) for seeds in (*counts.values(), *below) for c in seeds}) > 1:
        raise SynprobeError("these results were scored on different numbers of sentences")
    tested = contrast_test([counts[0], *below[1:]], [counts[1], *below[:1]], _DRAWS)
    ours, theirs, *floors = (
        sum(c.f1 for c in seeds) / len(seeds) for seeds in (counts[0], counts[1], *below)
    )
    return Comparison(
        first=records[0],
        second=records[1],
        metric=reference["metric"],
        scores=(ours, theirs),
        seeds=(len(counts[0]), len(counts[1])),
        differences=_differences(records[0], records[1]) if others else {},
        baselines=(bases[0].name, bases[1].name) if gaps else None,
        gaps=(ours - floors[0], theirs - floors[1]) if gaps else None,
        p_is_bound=tested.p is not None and is_floor(tested.p, _DRAWS),
        sentences=len(counts[0][0].rows),
        **tested._asdict(),
    )


def _require_comparable(ours: Record, theirs: Record) -> None:
    if ours["metric"] != theirs["metric"]:
        raise SynprobeError(
            f"cannot compare {ours['metric']} with {theirs['metric']}; the metrics must agree"
        )
    if ours["test_digest"] != theirs["test_digest"]:
        cause = "treebank, tokenizer and recipe" if ours["unit"] == "token" else "test split"
        raise SynprobeError(
            f"{ours['name']} and {theirs['name']} were scored on different gold trees; "
            f"a paired test needs the same {cause}"
        )


def _strongest_baseline(record: Record) -> Baseline:
    beside = ResultStore(Path(record["result"]).parent).records()
    for series in series_of(other for other in beside if other["cache"] == record["cache"]):
        is_own = any(other["name"] == record["name"] for other in series.records)
        if is_own and (baselines := series.baselines(record)):
            return baselines[0]
    raise SynprobeError(
        f"{record['name']} has no baseline to take a gap from; "
        "run the same `probe` with --setup rnd,lookup"
    )


def _differences(*records: Record) -> dict[str, tuple[Any, Any]]:
    ours, theirs = (
        {"model": record["model_label"], "treebank": record["treebank_label"]}
        | {key: record[key] for key in ("setup", "layer", "seed", "feature_set")}
        | conditions(record)
        | data_of(record)
        for record in labelled(records)
    )
    return {key: (ours.get(key), theirs.get(key)) for key in differing_keys([ours, theirs])}


def format_comparison(comparison: Comparison) -> str:
    sides = (comparison.first, comparison.second)
    lines = [f"Test {comparison.metric} on {comparison.sentences:,} sentences"]
    stored = iter(labelled(side for side in sides if "result" in side))
    for number, side in enumerate(sides):
        text = f"{comparison.scores[number]:6.2f}  {side['name']}"
        if "result" in side:
            seeds = comparison.seeds[number]
            shown, setup = next(stored), at_layer(side["setup"], side["layer"])
            text += f"  ({shown['model_label']}, {shown['probe_label']}, {setup}, "
            text += f"{side['recipe']} recipe"
            text += f", mean of {seeds} seeds)" if seeds > 1 else ")"
        if comparison.gaps and comparison.baselines:
            text += f", {comparison.gaps[number]:+.2f} against {comparison.baselines[number]}"
        lines.append(text)
    lines.append(_verdict(comparison))
    notes = dict.fromkeys(note_on(side) for side in sides if "result" in side)
    lines += [f"Data: {note}." for note in notes if note]
    if comparison.differences:
        rows = [[key, *map(in_words, pair)] for key, pair in comparison.differences.items()]
        lines += ["", *format_columns([["differs", "first", "second"], *rows], left=3).split("\n")]
    return "\n".join(map(printable, lines))


def _verdict(comparison: Comparison) -> str:
    text = f"Difference{' of the gaps' * bool(comparison.gaps)} {comparison.difference:+.2f}"
    if comparison.ci is None:
        return f"{text}; under {FEWEST_SENTENCES} sentences are too few for an interval or a test"
    low, high = comparison.ci
    p = f"< {1 / comparison.samples:.4f}" if comparison.p_is_bound else f"= {comparison.p:.4f}"
    return (
        f"{text}, 95% CI [{low:+.2f}, {high:+.2f}], p {p} "
        f"(paired bootstrap, two-sided, {comparison.samples:,} samples)"
    )
