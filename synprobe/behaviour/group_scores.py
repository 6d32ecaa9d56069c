"""Accuracy and loss by group, with their changes under erasure, paired by item."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from synprobe.behaviour.items import Item
from synprobe.grouping import grouped
from synprobe.store.pair_results import Condition, GroupScore, Interval, Outcome
from synprobe.syntax.metrics import FEWEST_SENTENCES, Counts, paired_test

_Z = 1.959964  # for 95%
_STEPS_A_BIT = 10_000  # the bootstrap takes whole numbers, and gives percentages


def scores_by_group(
    items: Sequence[Item], intact: Outcome, shown: Mapping[Condition, Outcome]
) -> tuple[list[GroupScore], list[GroupScore]]:
    """For each condition that is `shown`: of all items together, and of each group."""
    groups = grouped(range(len(items)), lambda number: items[number].group)
    return [*_scores("all", range(len(items)), items, intact, shown)], [
        score
        for members in groups
        for score in _scores(items[members[0]].group, members, items, intact, shown)
    ]


def _scores(
    group: str,
    members: Sequence[int],
    items: Sequence[Item],
    intact: Outcome,
    shown: Mapping[Condition, Outcome],
) -> Iterator[GroupScore]:
    def right(outcome: Outcome) -> Counts:
        return Counts.of((outcome.holds[n][0], 1, 1) for n in members)

    def loss(outcome: Outcome) -> Counts:
        rows = ((round(_STEPS_A_BIT * outcome.bits[n]), outcome.tokens[n]) for n in members)
        return Counts.of((bits, tokens, tokens) for bits, tokens in rows)

    for condition, outcome in shown.items():
        changes: dict[str, Any] = {}
        if condition != "intact":
            changes |= _difference("change", right(outcome), right(intact), 1)
            changes |= _difference("loss_change", loss(outcome), loss(intact), 100 * _STEPS_A_BIT)
        if condition == "erased":
            changes |= _difference("gap", right(outcome), right(shown["control"]), 1)
        accuracy, *further = (
            100 * sum(map(bool, holds)) / sum(held is not None for held in holds)
            for holds in zip_longest(*(outcome.holds[n] for n in members))
        )
        yield GroupScore(
            group=group,
            condition=condition,
            pairs=len(members),
            accuracy=accuracy,
            ci=wilson_interval(accuracy, len(members)),
            ties=sum(items[n].is_pair and len({*outcome.scores[n]}) == 1 for n in members),
            loss=loss(outcome).f1 / (100 * _STEPS_A_BIT),
            further=further,
            **changes,
        )


def _difference(name: str, first: Counts, second: Counts, unit: float) -> dict[str, Any]:
    difference, ci, _ = paired_test([first], [second])
    return {name: difference / unit, f"{name}_ci": ci and (ci[0] / unit, ci[1] / unit)}


def wilson_interval(percent: float, count: int) -> Interval:
    """Many groups are all right, where a bootstrap would give an interval of no width."""
    if count < FEWEST_SENTENCES:
        return None
    share, pull = percent / 100, _Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = 100 * (centre - reach), 100 * (centre + reach)
    return 0.0 if percent == 0 else low, 100.0 if percent == 100 else high
