"""`levels`: every open node must get a category, the same one at each gap between its children.

That is a chart's work. A chart is cubic in a sentence's length and needs depth and category to
score apart, so long sentences and whole labels are searched from left to right.
"""

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.decoding import left_to_right
from synprobe.syntax.decoding.beam import CLOSE, NAME, OPEN
from synprobe.syntax.decoding.grammar import FINISHED, Grammar, Rule, State, View
from synprobe.syntax.decoding.heads import Found, Spans, labels_of, rows_of, split_labels
from synprobe.syntax.decoding.level_chart import best_levels
from synprobe.syntax.decoding.moves import IMPOSSIBLE, Move
from synprobe.syntax.encodings.base import Classes, Scores
from synprobe.syntax.encodings.levels import LAST


def best_labels(classes: Classes, scores: Scores, spans: Spans) -> Found:
    """Each sentence's labels, or None where the known ones make no tree."""
    if len(classes) == 1:
        return left_to_right.best_labels(_GRAMMAR, classes, scores, spans)
    if (LAST,) not in classes[0] or ("",) not in classes[1]:
        return [None] * len(spans)
    changes = {int(change): number for number, (change,) in enumerate(classes[0]) if change != LAST}
    reach = max(map(abs, changes), default=0)
    # Column `reach` + c is for a change of c.
    numbers = np.array([changes.get(change, -1) for change in range(-reach, reach + 1)])
    depths = np.where(numbers >= 0, _possible(scores[0]).take(numbers, axis=1), -np.inf)
    categories, no_category = _possible(scores[1]), classes[1].index(("",))
    categories[:, no_category] = -np.inf
    columns, named = np.zeros((2, len(depths)), np.int32)
    found = [
        stop - start <= left_to_right.CHART_WORDS
        and best_levels(
            depths[start:stop], categories[start:stop], columns[start:stop], named[start:stop]
        )
        for start, stop in spans
    ]
    chosen = [numbers[columns], named, scores[2].argmax(1)]
    last_words = [stop - 1 for _, stop in spans]
    chosen[0][last_words], chosen[1][last_words] = classes[0].index((LAST,)), no_category
    labels = split_labels(labels_of(classes, chosen), spans, found)
    for index, (start, stop) in enumerate(spans):
        if stop - start > left_to_right.CHART_WORDS:
            rows, span = rows_of(scores, start, stop), (0, stop - start)
            [labels[index]] = left_to_right.best_labels(_GRAMMAR, classes, rows, [span])
    return labels


def _possible(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.where(scores > IMPOSSIBLE, scores, np.float32(-np.inf))


def _rule(move: Move) -> Rule | None:
    change, category, _ = move
    if (change == LAST) == bool(category):
        return None
    if change == LAST:
        return Rule((None, None), (-left_to_right.MAX_DEPTH, 0))  # it closes every node
    size = int(change)
    program = (OPEN if size > 0 else CLOSE, abs(size)), (NAME, category)
    return Rule((size, size), (size, 0), program)


def _depth_step(state: State, change: int | None) -> State | None:
    if change is None:
        return FINISHED
    return (state[0] + change,) if state[0] + change > 0 else None


def _debt_step(state: State, change: int | None) -> State | None:
    """The state is how far below the top the lowest node without a category lies, or 0."""
    (debt,) = state
    if change is None:
        return None if debt else FINISHED
    if not debt:
        return (max(change - 1, 0),)
    return (debt + change,) if debt + change >= 0 else None


_GRAMMAR = Grammar(
    roles=(str, str, lambda chain: None),
    rule=_rule,
    views=(View((0,), _depth_step), View((0,), _debt_step)),
    depth=32,
    width=32,
)
