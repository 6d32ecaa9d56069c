"""Paired bootstrap tests between results on the same test sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.store.results import Record, ResultStore, as_record, read_result
from synprobe.store.workspace import Workspace
from synprobe.syntax.metrics import BOOTSTRAP_SAMPLES, Counts, Difference, paired_test

_DRAWS = 5


@dataclass(frozen=True, kw_only=True)
class Comparison:
    first: Record
    second: Record
    metric: str
    difference: float  # first minus second
    ci: tuple[float, float]
    p: float
    sentences: int
    samples: int = _DRAWS * BOOTSTRAP_SAMPLES


def compare_results(
    first: Record | str | Path, second: Record | str | Path, *, workspace: str | Path | None = None
) -> Comparison:
    """Each is a record, a stored result's path, or its name in the workspace."""
    store = ResultStore(Workspace(workspace).results_folder)
    paths = [store.locate(r["result"] if isinstance(r, dict) else r) for r in (first, second)]
    ours, theirs = (as_record(read_result(path), path) for path in paths)
    if ours["metric"] != theirs["metric"]:
        raise SynprobeError(
            f"cannot compare {ours['metric']} with {theirs['metric']}; the metrics must agree"
        )
    if ours["test_digest"] != theirs["test_digest"]:
        cause = "treebank, tokenizer and recipe" if ours["probe"] == "nap" else "test split"
        raise SynprobeError(
            f"{ours['name']} and {theirs['name']} were scored on different gold trees; "
            f"a paired test needs the same {cause}"
        )
    return Comparison(
        first=ours,
        second=theirs,
        metric=ours["metric"],
        sentences=len(_counts(ours).rows),
        **paired_difference([ours], [theirs])._asdict(),
    )


def paired_difference(first: Sequence[Record], second: Sequence[Record]) -> Difference:
    return paired_test([*map(_counts, first)], [*map(_counts, second)], _DRAWS)


def _counts(record: Record) -> Counts:
    return Counts.of(read_result(Path(record["result"])).counts)


def format_comparison(comparison: Comparison) -> str:
    low, high = comparison.ci
    sides = (
        f"{side['test']:6.2f}  {side['name']}  ({side['model']}, {side['recipe']} recipe)"
        for side in (comparison.first, comparison.second)
    )
    return "\n".join(
        [
            f"Test {comparison.metric} on {comparison.sentences:,} sentences",
            *sides,
            f"Difference {comparison.difference:+.2f}, 95% CI [{low:+.2f}, {high:+.2f}], "
            f"p = {comparison.p:.4f} (paired bootstrap, two-sided, {comparison.samples:,} samples)",
        ]
    )
