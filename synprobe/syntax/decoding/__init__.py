"""From the scores of labels to trees: the best valid tree, or each word's best label repaired."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from synprobe.errors import SynprobeError, require_choice
from synprobe.syntax.decoding.heads import greedy_labels, rows_of, split_labels
from synprobe.syntax.encodings import ENCODINGS, Encoding, Label
from synprobe.syntax.encodings.base import Classes, Scores
from synprobe.syntax.trees import Sentence

__all__ = ["ALGORITHM", "DECODERS", "Decoded", "decode", "decoder_of"]

ALGORITHM = 2  # raise it when `best` gives other trees, so that stored results are not reused
DECODERS = ("best", "greedy")
# Not their subclasses, whose labels may mean something else
_BUILT_IN = {type(encoding) for encoding in ENCODINGS.values()}


@dataclass(frozen=True)
class Decoded:
    """A tree for each sentence, and how many of the trees needed repair."""

    trees: list[Any]
    repaired: int


def decoder_of(encoding: Encoding[Any], decoder: str) -> str:
    """The decoder that runs when `decoder` is asked for: `greedy` if the encoding has no other."""
    require_choice("decoder", decoder, DECODERS)
    has_own = type(encoding).best_labels is not Encoding.best_labels
    return decoder if has_own or type(encoding) in _BUILT_IN else "greedy"


def decode(
    encoding: Encoding[Any],
    decoder: str,
    classes: Classes,
    scores: Scores,
    sentences: Sequence[Sentence],
) -> Decoded:
    """A tree for each sentence, of which only the words are needed.

    `classes[h]` lists the labels of head h as tuples of parts: there is a head for each part, or
    one over whole labels. `scores[h]` holds its log-probabilities, [words, classes], with the
    sentences end to end. Where `best` finds no tree, the greedy one is given and counted as
    repaired.
    """
    is_greedy = decoder_of(encoding, decoder) == "greedy"
    spans = list(pairwise(accumulate((len(sentence.words) for sentence in sentences), initial=0)))
    if not spans:
        return Decoded([], 0)
    scores = [np.ascontiguousarray(head, dtype=np.float32) for head in scores]
    # The compiled searches do not check their bounds.
    if [head.shape for head in scores] != [(spans[-1][1], len(labels)) for labels in classes]:
        raise ValueError("each head's scores must be [words, classes]")
    if is_greedy:
        found = split_labels(greedy_labels(classes, scores), spans, [True] * len(spans))
    elif type(encoding) in _BUILT_IN:
        from synprobe.syntax.decoding.searches import best_labels  # numba is slow to import

        found = best_labels(encoding, classes, scores, spans)
    else:
        found = [_own_search(encoding, classes, rows_of(scores, *span)) for span in spans]
    trees, repaired = [], 0
    for sentence, span, chosen in zip(sentences, spans, found, strict=True):
        tree, repairs = encoding.tree_from_labels(
            chosen or greedy_labels(classes, rows_of(scores, *span)), sentence
        )
        trees.append(tree)
        repaired += chosen is None or repairs > 0
    return Decoded(trees, repaired)


def _own_search(encoding: Encoding[Any], classes: Classes, scores: Scores) -> list[Label] | None:
    labels = encoding.best_labels(classes, scores)
    if labels is None:
        return None
    if len(labels) != len(scores[0]) or {*map(len, labels)} != {len(encoding.parts)}:
        raise SynprobeError(
            f"best_labels of the encoding {encoding.name} must give each word one label, "
            f"a tuple of {len(encoding.parts)} part(s); or give None"
        )
    return list(labels)
