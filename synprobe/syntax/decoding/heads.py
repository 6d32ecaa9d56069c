"""What heads score and choose for a block of sentences, and the labels that follow."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.encodings.base import Classes, Label, Scores

Spans = Sequence[tuple[int, int]]  # where each sentence starts and stops among a block's words
Found = list[list[Label] | None]  # each sentence's labels, if a search found a tree


def labels_of(classes: Classes, chosen: Sequence[NDArray[np.integer]]) -> list[Label]:
    """`chosen[h]` holds head h's class for each word."""
    parts = [
        np.array(values, dtype=object)[numbers].tolist()
        for labels, numbers in zip(classes, chosen, strict=True)
        for values in zip(*labels, strict=True)
    ]
    return list(zip(*parts, strict=True))


def greedy_labels(classes: Classes, scores: Scores) -> list[Label]:
    """Each word's best label."""
    return labels_of(classes, [head.argmax(1) for head in scores])


def rows_of(scores: Scores, start: int, stop: int) -> Scores:
    """Every head's scores for these words."""
    return [head[start:stop] for head in scores]


def split_labels(labels: list[Label], spans: Spans, found: Iterable[bool]) -> Found:
    """A block's labels by sentence, with None for those that were not `found`."""
    pairs = zip(spans, found, strict=True)
    return [labels[start:stop] if is_found else None for (start, stop), is_found in pairs]
