"""The scores of heads and relations for a batch of sentences, with their loss and its gradient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import upload
from synprobe.probe.arcs.gold_arcs import GoldArcs, summed_by
from synprobe.probe.arcs.parts import reading_parts
from synprobe.probe.arcs.products import map_gradient, mapped
from synprobe.probe.features import FeatureSource, Member, joined
from synprobe.store.alignment import Indices, starts_of


class Maps(NamedTuple):
    """A word has two images, as a dependent and as a head. The first `rank` numbers of the two
    are multiplied to score an arc, and the rest are added to score each relation."""

    weight: Tensor  # [2, rank + relations, width]
    bias: Tensor  # [rank + relations]: of the image as a dependent
    root: Tensor  # [rank + relations]: the root's image as a head


class Scores:
    """Of some sentences, whose `rows` stand end to end."""

    def __init__(self, maps: Maps, rank: int, rows: Tensor, counts: Indices) -> None:
        self._rows, self._rank, device = rows, rank, rows.device
        images = mapped(maps.weight.flatten(0, 1), rows)
        as_dependent, as_head = images.chunk(2, dim=1)
        self._as_dependent = as_dependent + maps.bias
        self._as_head = torch.cat([maps.root[None], as_head])
        # The padded layout has a row and a column for the root, so one index serves both.
        positions = np.arange(counts.max() + 1)
        is_word = (positions > 0) & (positions <= counts[:, None])
        words = (starts_of(counts)[:, None] + positions) * is_word
        self._places = upload(np.flatnonzero(is_word), device)
        self._dependents, self._heads = (
            table[:, :rank].index_select(0, upload(index.ravel(), device)).view(*words.shape, rank)
            for table, index in ((self._as_dependent, (words - 1).clip(0)), (self._as_head, words))
        )
        self._is_word = upload(is_word[:, :, None], device)
        padding = np.where(positions > counts[:, None, None], -np.inf, 0).astype(np.float32)
        arcs = torch.baddbmm(upload(padding, device), self._dependents, self._heads.mT)
        arcs.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
        # [sentences, 1 + words, 1 + words]: the log-probability that word i has head j
        self.arcs = arcs.log_softmax(2)

    def relations(self, heads: Indices) -> Tensor:
        """[words, relations]: log-probabilities, given heads that are counted over all words."""
        of_heads = self._as_head[:, self._rank :].index_select(0, upload(heads, self.arcs.device))
        return (self._as_dependent[:, self._rank :] + of_heads).log_softmax(1)

    def nats(self, heads: Indices, among_all: Indices, classes: Indices) -> Tensor:
        """[words]: the loss. A relation that training lacks costs nothing, as it has no code."""
        wanted = upload(classes[:, None], self.arcs.device)
        of_relations = self.relations(among_all).gather(1, wanted.clamp(min=0)) * (wanted >= 0)
        return -self.arcs.view(-1)[self._cells(heads)] - of_relations[:, 0]

    def gradient(self, heads: Indices, among_all: Indices, classes: Indices) -> Maps:
        """Of the summed `nats` in training. It uses up `arcs`."""
        pulls = self.arcs.exp_().mul_(self._is_word)
        pulls.view(-1)[self._cells(heads)] -= 1
        of_dependents, of_heads = pulls @ self._heads, pulls.mT @ self._dependents
        errors = self.relations(among_all).exp_()
        wanted = upload(classes[:, None], errors.device)
        errors.scatter_(1, wanted, errors.gather(1, wanted) - 1)
        received = summed_by(errors, among_all, 1 + len(errors))
        of_images = torch.column_stack(
            [self._unpadded(of_dependents), errors, self._unpadded(of_heads), received[1:]]
        )
        weight = map_gradient(of_images, self._rows).unflatten(0, (2, -1))
        root = torch.cat([of_heads[:, 0].sum(0), received[0]])
        return Maps(weight, of_images[:, : len(root)].sum(0), root)

    def _unpadded(self, table: Tensor) -> Tensor:
        return table.flatten(0, 1).index_select(0, self._places)

    def _cells(self, heads: Indices) -> Tensor:
        return self._places * self.arcs.shape[2] + upload(heads, self.arcs.device)


def scored(maps: Maps, rank: int, members: Sequence[Member]) -> Scores:
    return Scores(maps, rank, joined(members)[1], np.array([len(rows) for _, rows in members]))


def sentence_nats(maps: Maps, vectors: FeatureSource, gold: GoldArcs) -> np.ndarray:
    """The code length of each sentence's heads and relations."""
    rank, numbers, nats = len(maps.root) - gold.classes, [], []
    for members in reading_parts(vectors):
        sentences = [number for number, _ in members]
        nats.append(scored(maps, rank, members).nats(*gold.of(sentences)))
        numbers += sentences
    owners = np.repeat(numbers, vectors.row_counts[numbers])
    return np.bincount(owners, torch.cat(nats).cpu().numpy())
