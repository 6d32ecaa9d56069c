"""Bootstrap statistics of more than a difference: all pairs of systems, and error reduction."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.metrics import Counts, difference_of, is_floor, percentile_interval

_FEWEST_DRAWS = 5
_PAIRS_A_DRAW = 20  # keeps the floor of a corrected p at 0.01 or under


class PairTest(NamedTuple):
    """Too few sentences give neither an interval nor p."""

    difference: float
    ci: tuple[float, float] | None  # not corrected
    p: float | None
    is_bound: bool  # no sample was as extreme, so the true p may be far smaller


def pairwise_tests(systems: Sequence[Sequence[Counts]]) -> dict[tuple[int, int], PairTest]:
    """Each system, the mean of its seeds, minus each later one. p has Holm's correction."""
    pairs = list(combinations(range(len(systems)), 2))
    scores = [float(np.mean([counts.f1 for counts in seeds])) for seeds in systems]
    if not _can_be_paired(systems):
        return {(a, b): PairTest(scores[a] - scores[b], None, None, False) for a, b in pairs}
    draws = max(_FEWEST_DRAWS, math.ceil(len(pairs) / _PAIRS_A_DRAW))
    samples = np.hstack([[_resampled(seeds, draw) for seeds in systems] for draw in range(draws)])
    tests = [difference_of(scores[a] - scores[b], samples[a] - samples[b]) for a, b in pairs]
    raw = [test.p or 0 for test in tests]
    return {
        pair: PairTest(test.difference, test.ci, corrected, is_floor(p, draws))
        for pair, test, p, corrected in zip(pairs, tests, raw, holm(raw), strict=True)
    }


def holm(ps: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false alarm among them stays at the level."""
    order = np.argsort(ps, kind="stable")
    corrected = np.empty(len(ps))
    corrected[order] = np.maximum.accumulate(np.take(ps, order) * np.arange(len(ps), 0, -1))
    return [min(float(p), 1.0) for p in corrected]


def reduction_interval(
    baseline: Sequence[Counts], system: Sequence[Counts]
) -> tuple[float, float] | None:
    """Of the share of the baseline's errors that are gone. None if a sample leaves it none."""
    if not _can_be_paired([baseline, system]):
        return None
    before, after = _resampled(baseline), _resampled(system)
    return (
        percentile_interval(100 * (after - before) / (100 - before)) if before.max() < 100 else None
    )


def _can_be_paired(systems: Sequence[Sequence[Counts]]) -> bool:
    lengths = {len(counts.rows) for seeds in systems for counts in seeds}
    return len(lengths) == 1 and systems[0][0].can_be_resampled


def _resampled(seeds: Sequence[Counts], draw: int = 0) -> NDArray[np.float64]:
    return np.asarray(np.mean([counts.resampled(draw) for counts in seeds], axis=0))
