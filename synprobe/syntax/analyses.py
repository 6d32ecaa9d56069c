"""A headline score broken down: by displacement and relation, or by span length and category."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from synprobe.syntax.metrics import scored_brackets, universal
from synprobe.syntax.trees import ConstituentTree, DependencyTree, TreeKind

FEWEST_DISPLACEMENTS = 10

# For each value of a property: matched, gold, predicted, F1
Breakdown = dict[str, dict[str, float]]


class _Tally:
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
    displacements, relations = _Tally(), _Tally()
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
    return {
        "displacement": displacements.breakdown(FEWEST_DISPLACEMENTS),
        "relation": relations.breakdown(),
    }


def _constituent_analyses(
    gold: Sequence[ConstituentTree], predicted: Sequence[ConstituentTree], convention: str
) -> dict[str, Breakdown]:
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for truth, guess in zip(gold, predicted, strict=True):
        wanted, found = (scored_brackets(tree, truth.tags, convention) for tree in (truth, guess))
        groups = [list(brackets.elements()) for brackets in (wanted & found, wanted, found)]
        tallies["span_length"].add(*([b.stop - b.start for b in group] for group in groups))
        tallies["category"].add(*([b.label for b in group] for group in groups))
    return {name: tally.breakdown() for name, tally in tallies.items()}
