"""The gold arcs of a batch, and sums over them that give the same bits on every run."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import upload
from synprobe.probe.features import Text
from synprobe.probe.features.relations import Relation, relation_numbers
from synprobe.store.alignment import Indices, starts_of


class GoldArcs:
    """A split's heads and relations, on the host."""

    def __init__(self, text: Text, classes: Sequence[Relation]) -> None:
        trees = (sentence.tree("dependencies") for sentence in text.sentences)
        self.classes = len(classes)
        self._alignment = text.alignment
        self._heads = text.shared("heads", lambda: np.concatenate([tree.heads for tree in trees]))
        self._relations = relation_numbers(text, classes)

    def of(self, sentences: Sequence[int] | Indices) -> tuple[Indices, Indices, Indices]:
        """For the words of these sentences, end to end: each one's head, counted from 1 within
        its sentence and again within them all (0 is the root); and its class, or -1."""
        numbers = np.array(sentences)
        words, counts = self._alignment.words_of(numbers), self._alignment.word_counts[numbers]
        heads = self._heads[words]
        return heads, among_all(heads, counts), self._relations[words]


def among_all(heads: Indices, counts: Indices) -> Indices:
    """The heads of sentences with these `counts` of words, as if they were one sentence."""
    return np.where(heads > 0, heads + starts_of(counts).repeat(counts), 0)


def summed_by(rows: Tensor, groups: Indices, count: int) -> Tensor:
    """[count, width]: the sum of each group's rows. On CUDA, `index_add` has no fixed order."""
    order = np.argsort(groups, kind="stable")
    starts = groups[order].searchsorted(np.arange(count))
    members, offsets = (upload(array, rows.device) for array in (order, starts))
    return torch.nn.functional.embedding_bag(members, rows.contiguous(), offsets, mode="sum")
