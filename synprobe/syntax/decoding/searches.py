"""The search of each built-in encoding."""

from collections.abc import Callable
from functools import partial
from typing import Any

from synprobe.syntax.decoding import brackets, left_to_right, levels, offsets, one_stack
from synprobe.syntax.decoding.heads import Found, Spans, greedy_labels, rows_of
from synprobe.syntax.encodings.base import Classes, Encoding, Scores
from synprobe.syntax.trees import Sentence

SEARCHES: dict[str, Callable[[Classes, Scores, Spans], Found]] = {
    "relative": offsets.best_labels,
    "2-planar": partial(left_to_right.best_labels, brackets.TWO_PLANAR),
    "arc-hybrid": partial(left_to_right.best_labels, one_stack.ARC_HYBRID),
    "4-bit": partial(left_to_right.best_labels, brackets.FOUR_BIT),
    "7-bit": partial(left_to_right.best_labels, brackets.SEVEN_BIT),
    "hexatagging": partial(left_to_right.best_labels, one_stack.HEXATAGGING),
    "levels": levels.best_labels,
    "tetratagging": partial(left_to_right.best_labels, one_stack.TETRATAGGING),
}


def best_labels(encoding: Encoding[Any], classes: Classes, scores: Scores, spans: Spans) -> Found:
    """Each sentence's labels, or None where the known ones make no tree."""
    found = SEARCHES[encoding.name](classes, scores, spans)
    for index, (start, stop) in enumerate(spans):
        # The searches limit a long sentence's tree, but no tree beats each word's best label.
        if stop - start > left_to_right.CHART_WORDS:
            labels = greedy_labels(classes, rows_of(scores, start, stop))
            tree, repairs = encoding.tree_from_labels(labels, Sentence(words=("_",) * len(labels)))
            if not repairs and encoding.labels_from_tree(tree) == labels:
                found[index] = labels
    return found
