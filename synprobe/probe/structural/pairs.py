"""The distances between all pairs of a sentence's words: predicted, and in the gold tree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from synprobe.batching import batches
from synprobe.hardware import upload
from synprobe.probe.features import FeatureSource, Member, Text, member_batches
from synprobe.syntax.trees import dependents_of, top_down

Distances = Sequence[NDArray[np.int16]]  # [words, words] for each sentence

_MOST_PAIRS = 2**21
_SENTENCES_READ_AT_ONCE = 64


def tree_distances(heads: Sequence[int]) -> NDArray[np.int16]:
    distances = np.zeros((len(heads), len(heads)), dtype=np.int16)
    for word in top_down(dependents_of(heads))[1:]:
        # Right for the words placed so far; each later word mends its own row and column.
        distances[:, word - 1] = distances[word - 1] = distances[heads[word - 1] - 1] + 1
        distances[word - 1, word - 1] = 0
    return distances


def gold_distances(text: Text) -> Distances:
    trees = (sentence.tree("dependencies") for sentence in text.sentences)
    return text.shared("distances", lambda: [tree_distances(tree.heads) for tree in trees])


class Pairs(NamedTuple):
    """Some sentences, padded: [sentences, words, words] unless noted."""

    numbers: list[int]
    lengths: Tensor  # [sentences]
    predicted: Tensor
    gold: Tensor  # 0 throughout, where none was given
    real: Tensor  # which pairs are no padding
    rows: Tensor  # [all words, width]
    places: Tensor  # [all words]: where each stands in the padded layout
    points: Tensor  # [sentences, words, rank]

    def padded(self, rows: Sequence[Sequence[float] | np.ndarray], fill: float) -> Tensor:
        """A value for each word, as [sentences, words]."""
        table = self.gold.new_full(self.gold.shape[:2], fill)
        table.view(-1)[self.places] = (
            torch.from_numpy(np.concatenate(rows)).float().to(table.device)
        )
        return table

    def summed_loss(self) -> Tensor:
        errors = (self.predicted - self.gold).abs_().mul_(self.real).sum((1, 2))
        return (errors / self.lengths.square()).sum()

    def gradient(self) -> Tensor:
        """Of `summed_loss`, for the map."""
        pulls = (self.predicted - self.gold).sign_().mul_(self.real)
        pulls.diagonal(dim1=1, dim2=2).sub_(pulls.sum(2))
        pulls.mul_(-4 / self.lengths.square()[:, None, None])
        of_points = (pulls @ self.points).flatten(0, 1).index_select(0, self.places)
        return (of_points.to(self.rows.dtype).T @ self.rows).float()


def paired(
    weights: Tensor, members: Sequence[Member], distances: Distances | None = None
) -> Iterator[Pairs]:
    """In several parts, if the pairs of all would not fit in memory."""
    for span in batches([len(rows) ** 2 for _, rows in members], _MOST_PAIRS):
        numbers, pieces = zip(*members[span], strict=True)
        counts = np.array([len(rows) for rows in pieces])
        gold = np.full((len(counts), counts.max(), counts.max()), -1, dtype=np.float32)
        for table, number, count in zip(gold, numbers, counts, strict=True):
            table[:count, :count] = distances[number] if distances else 0
        wanted, lengths, places = (
            upload(array, weights.device)
            for array in (gold, counts, np.flatnonzero(gold[:, 0] >= 0))
        )
        rows = torch.cat(pieces)
        points = weights.new_zeros(gold.shape[0] * gold.shape[1], len(weights))
        points.index_copy_(0, places, (rows @ weights.to(rows.dtype).T).float())
        points = points.view(*gold.shape[:2], -1)
        # Squared distances from inner products: no [words, words, rank] array is ever made.
        products = points @ points.mT
        norms = products.diagonal(dim1=1, dim2=2)
        predicted = (norms[:, :, None] + norms[:, None]).sub_(products, alpha=2)
        yield Pairs(list(numbers), lengths, predicted, wanted, wanted >= 0, rows, places, points)


def all_pairs(
    weights: Tensor, source: FeatureSource, distances: Distances | None = None
) -> Iterator[Pairs]:
    for members in member_batches(source.in_order(), _SENTENCES_READ_AT_ONCE):
        yield from paired(weights, members, distances)
