"""Labels as moves. Labels that a tree's constraints cannot tell apart make one move, which scores
as the best of them: of all relations, for example, a search sees only the root's and another."""

from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.decoding.compiling import compiled
from synprobe.syntax.decoding.heads import labels_of
from synprobe.syntax.encodings.base import Classes, Label, Scores

# At this log-probability, the probability rounds to zero. What is not a number is impossible too.
IMPOSSIBLE = -746.0

Role = Callable[[str], Hashable]  # what matters of one part of a label
Move = tuple[Any, ...]  # the role of each part


class Moves:
    """The moves that some heads can make. `admits` refuses those that stand in no tree."""

    def __init__(
        self, classes: Classes, roles: Sequence[Role], admits: Callable[[Move], object]
    ) -> None:
        self._classes = classes
        self._group_of = []  # for each head, the group of each class
        groups: list[dict[Move, int]] = []
        first_parts = accumulate((len(labels[0]) for labels in classes), initial=0)
        for labels, first in zip(classes, first_parts, strict=False):
            known: dict[Move, int] = {}
            keys = [tuple(roles[first + i](part) for i, part in enumerate(x)) for x in labels]
            self._group_of.append(np.array([known.setdefault(key, len(known)) for key in keys]))
            groups.append(known)
        admitted = {
            move: [known[key] for known, key in zip(groups, keys, strict=True)]
            for keys in product(*groups)
            if admits(move := sum(keys, ()))
        }
        self.keys: list[Move] = list(admitted)
        self._groups = np.array([*admitted.values()], int).reshape(-1, len(classes)).T.copy()

    def scores(self, scores: Scores) -> NDArray[np.float32]:
        """[words, moves]. Minus infinity for a move that is impossible."""
        totals = np.zeros((len(scores[0]), len(self.keys)), np.float32)
        for head, group_of, groups in zip(scores, self._group_of, self._groups, strict=True):
            _add_best_of_groups(totals, head, group_of, groups, np.empty(len(group_of), np.float32))
        return totals

    def labels(self, scores: Scores, moves: NDArray[np.int32]) -> list[Label]:
        """Each word's best label among those of its move."""
        chosen = [np.empty(len(moves), int) for _ in scores]
        for head, group_of, groups, numbers in zip(
            scores, self._group_of, self._groups, chosen, strict=True
        ):
            members = np.argsort(group_of, kind="stable")
            firsts = np.searchsorted(group_of[members], np.arange(len(members) + 1))
            _choose_in_groups(numbers, head, members, firsts, groups[moves])
        return labels_of(self._classes, chosen)


@compiled
def _add_best_of_groups(
    totals: NDArray[np.float32],
    scores: NDArray[np.float32],
    group_of: NDArray[np.int64],
    groups: NDArray[np.int64],
    best: NDArray[np.float32],
) -> None:
    for word in range(len(scores)):
        for group in range(len(best)):
            best[group] = IMPOSSIBLE
        for number in range(len(group_of)):
            score, own = scores[word, number], np.uint32(group_of[number])
            best[own] = score if score > best[own] else best[own]
        for move in range(len(groups)):
            score = best[np.uint32(groups[move])]
            totals[word, move] += score if score > IMPOSSIBLE else -np.inf


@compiled
def _choose_in_groups(
    chosen: NDArray[np.int64],
    scores: NDArray[np.float32],
    members: NDArray[np.int64],
    firsts: NDArray[np.int64],
    groups: NDArray[np.int64],
) -> None:
    for word in range(len(scores)):
        start, best = firsts[groups[word]], -np.inf
        chosen[word] = members[start]
        for place in range(start, firsts[groups[word] + 1]):
            if scores[word, members[place]] > best:
                chosen[word], best = members[place], scores[word, members[place]]
