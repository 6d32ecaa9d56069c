"""How far a score stands above a baseline, by a paired bootstrap."""

import math
from pathlib import Path

from synprobe.report.series import Series, reduction
from synprobe.report.table import Bound, Cell, Row, format_cell
from synprobe.store.result_seeds import Seeds
from synprobe.store.results import read_result
from synprobe.syntax.metrics import Counts, Difference, is_floor, paired_test


def counts_of(seeds: Seeds) -> list[Counts]:
    return [Counts.of(read_result(Path(record["result"])).counts) for record in seeds.records]


def gap_between(first: Seeds, second: Seeds) -> Difference:
    """Only scores on the same sentences can be paired."""
    ours, theirs = counts_of(first), counts_of(second)
    if len({len(counts.rows) for counts in (*ours, *theirs)}) > 1:
        return Difference((first.mean("test") or 0) - (second.mean("test") or 0), None, None)
    return paired_test(ours, theirs)


def p_cell(p: float | None, is_bound: bool) -> Cell:
    return Bound(math.ceil(p * 10_000) / 10_000) if p and is_bound else p


def gap_cells(first: Seeds, second: Seeds) -> Row:
    gap = gap_between(first, second)
    p = p_cell(gap.p, gap.p is not None and is_floor(gap.p))
    return {
        "gap": gap.difference,
        "gap|95% CI": gap.ci,
        "p": p,
        "error reduction %": reduction(second, first),
    }


def headline_cells(series: Series) -> Row:
    """The strongest baseline, and the gap to it."""
    if not (baselines := series.baselines()):
        return {}
    seeds = baselines[0].seeds
    cells: Row = {"baseline": baselines[0].words, "baseline|its score": seeds.mean("test")}
    return cells | gap_cells(series.best, seeds)


def headline_gap(series: Series, *, plainly: bool = False) -> str:
    """Against the strongest baseline, in words. Empty where there is no baseline."""
    if not (baselines := series.baselines()):
        return ""
    name, *rest = (baseline.words if plainly else baseline.name for baseline in baselines)
    seeds = baselines[0].seeds
    gap = gap_between(series.best, seeds)
    interval = f" {format_cell(gap.ci)}" if gap.ci else ""
    others = " and ".join(rest)
    choice = f"stronger on dev than {others}" if others else "the only baseline at hand"
    return f"{gap.difference:+.1f}{interval} against {name} ({seeds.mean('test'):.1f}; {choice})"
