"""A headline score broken down: by displacement or span length, by depth, and by label."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from synprobe.syntax.metrics import scored_brackets, universal
from synprobe.syntax.trees import (
    Bracket,
    ConstituentTree,
    DependencyTree,
    TreeKind,
    dependents_of,
    top_down,
)

FEWEST_DISPLACEMENTS = 10

# For each value of a property: matched, gold, predicted, F1
Breakdown = dict[str, dict[str, float]]


class Tally:
    """Matched, gold and predicted cases, counted by some property of theirs."""

    def __init__(self) -> None:
        self.matched: Counter[Any] = Counter()
        self.gold: Counter[Any] = Counter()
        self.predicted: Counter[Any] = Counter()

    def add(self, matched: Iterable[Any], gold: Iterable[Any], predicted: Iterable[Any]) -> None:
        self.matched.update(matched)
        self.gold.update(gold)
        self.predicted.update(predicted)

    def breakdown(self, fewest_gold: int = 0) -> Breakdown:
        return {
            str(key): {
                "matched": self.matched[key],
                "gold": self.gold[key],
                "predicted": self.predicted[key],
                "F1": 200 * self.matched[key] / (self.gold[key] + self.predicted[key]),
            }
            for key in sorted(self.gold | self.predicted)
            if self.gold[key] >= fewest_gold
        }


def analyse(
    kind: TreeKind, gold: Sequence[Any], predicted: Sequence[Any], convention: str
) -> dict[str, Breakdown]:
    if kind == "dependencies":
        return _dependency_analyses(gold, predicted)
    return _constituent_analyses(gold, predicted, convention)


def _dependency_analyses(
    gold: Sequence[DependencyTree], predicted: Sequence[DependencyTree]
) -> dict[str, Breakdown]:
    displacements, depths, relations = Tally(), Tally(), Tally()
    for pair in zip(gold, predicted, strict=True):
        wanted, found = ({*enumerate(tree.heads, start=1)} for tree in pair)
        displacements.add(
            *(
                [word - head for word, head in arcs if head]
                for arcs in (wanted & found, wanted, found)
            )
        )
        right, guessed = (
            {*enumerate(zip(tree.heads, map(universal, tree.relations), strict=True))}
            for tree in pair
        )
        relations.add(
            *([name for _, (_, name) in arcs] for arcs in (right & guessed, right, guessed))
        )
        every = _word_depths(pair[0])
        depths.add([every[word] for word, _ in right & guessed], every, every)
    return {
        "displacement": displacements.breakdown(FEWEST_DISPLACEMENTS),
        "depth": depths.breakdown(),
        "relation": relations.breakdown(),
    }


def _word_depths(tree: DependencyTree) -> list[int]:
    """The root's is 1."""
    depths = [0] * (len(tree.heads) + 1)
    for word in top_down(dependents_of(tree.heads)):
        depths[word] = depths[tree.heads[word - 1]] + 1
    return depths[1:]


def _constituent_analyses(
    gold: Sequence[ConstituentTree], predicted: Sequence[ConstituentTree], convention: str
) -> dict[str, Breakdown]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    for truth, guess in zip(gold, predicted, strict=True):
        wanted, found = (scored_brackets(tree, truth.tags, convention) for tree in (truth, guess))
        groups = [list(brackets.elements()) for brackets in (wanted & found, wanted, found)]
        tallies["span_length"].add(*([b.stop - b.start for b in group] for group in groups))
        depths = _span_depths(wanted, found, len(truth.tags))
        tallies["depth"].add(*([depths[b.start, b.stop] for b in group] for group in groups))
        tallies["category"].add(*([b.label for b in group] for group in groups))
    return {name: tally.breakdown() for name, tally in tallies.items()}


def _span_depths(
    gold: Iterable[Bracket], predicted: Iterable[Bracket], words: int
) -> dict[tuple[int, int], int]:
    """For each span of either tree, 1 and the number of longer gold spans that hold it.

    Both trees are measured against the gold one, so a matched bracket has one depth.
    """
    spans = {(bracket.start, bracket.stop) for bracket in gold}
    # Even places are words and odd ones the gaps between them.
    steps = [0] * (2 * words + 1)
    for start, stop in spans:
        steps[2 * start] += 1
        steps[2 * stop - 1] -= 1
    cover = list(accumulate(steps))
    return {
        (start, stop): min(cover[2 * start : 2 * stop - 1]) + ((start, stop) not in spans)
        for start, stop in spans | {(bracket.start, bracket.stop) for bracket in predicted}
    }
