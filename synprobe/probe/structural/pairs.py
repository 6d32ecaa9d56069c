"""The distances between all pairs of a sentence's words: predicted, and in the gold tree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from synprobe.hardware import upload
from synprobe.probe.arcs.parts import in_parts, reading_parts
from synprobe.probe.arcs.products import mapped
from synprobe.probe.features import FeatureSource, Member, Text
from synprobe.syntax.trees import dependents_of, top_down

Distances = Sequence[NDArray[np.int16]]  # [words, words] for each sentence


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
    word_points: Tensor  # [all words, rank]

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

    def point_gradient(self) -> Tensor:
        """Of `summed_loss`, for `word_points`. It uses up `predicted`."""
        pulls = self.predicted.sub_(self.gold).sign_().mul_(self.real)
        pulls.diagonal(dim1=1, dim2=2).sub_(pulls.sum(2))
        pulls.mul_(-4 / self.lengths.square()[:, None, None])
        return (pulls @ self.points).flatten(0, 1).index_select(0, self.places)


def paired(
    weights: Tensor, members: Sequence[Member], distances: Distances | None = None
) -> Iterator[Pairs]:
    """In several parts, if the pairs of all would not fit in memory."""
    return (_pairs(weights, part, distances) for part in in_parts(members))


def all_pairs(
    weights: Tensor, source: FeatureSource, distances: Distances | None = None
) -> Iterator[Pairs]:
    return (_pairs(weights, part, distances) for part in reading_parts(source))


def _pairs(weights: Tensor, members: Sequence[Member], distances: Distances | None) -> Pairs:
    numbers, pieces = zip(*members, strict=True)
    counts = np.array([len(rows) for rows in pieces])
    gold = np.full((len(counts), counts.max(), counts.max()), -1, dtype=np.float32)
    for table, number, count in zip(gold, numbers, counts, strict=True):
        table[:count, :count] = distances[number] if distances else 0
    wanted, lengths, places = (
        upload(array, weights.device) for array in (gold, counts, np.flatnonzero(gold[:, 0] >= 0))
    )
    rows = torch.cat(pieces)
    of_words = mapped(weights, rows)
    points = weights.new_zeros(gold.shape[0] * gold.shape[1], len(weights))
    points = points.index_copy_(0, places, of_words).view(*gold.shape[:2], -1)
    # Squared distances from inner products: no [words, words, rank] array is ever made.
    products = points @ points.mT
    norms = products.diagonal(dim1=1, dim2=2)
    predicted = (norms[:, :, None] + norms[:, None]).sub_(products, alpha=2)
    real = wanted >= 0
    return Pairs([*numbers], lengths, predicted, wanted, real, rows, places, points, of_words)
