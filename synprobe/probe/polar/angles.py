"""The loss on angles: two edges' cosine should be 1 if they have one relation, and else 0.

With unit edges E and one-hot relations Y, its sum over all pairs of edges is
|EᵀE|² - 2|YᵀE|² + the sum of squared class counts. So no table of pairs is ever made.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import upload
from synprobe.probe.arcs.gold_arcs import summed_by
from synprobe.store.alignment import Indices

_SHORTEST = 1e-6  # two words can have one vector


class EdgeSums(NamedTuple):
    """All that the loss needs of some edges. Those of several parts add up."""

    products: Tensor  # [rank, rank]
    by_class: Tensor  # [classes, rank]
    counts: np.ndarray  # [classes]

    def plus(self, other: "EdgeSums") -> "EdgeSums":
        return EdgeSums(
            self.products + other.products,
            self.by_class + other.by_class,
            self.counts + other.counts,
        )

    @property
    def pairs(self) -> int:
        return max(int(self.counts.sum()), 1) ** 2

    def mean_loss(self) -> Tensor:
        squares = self.products.square().sum() - 2 * self.by_class.square().sum()
        return (squares + float(np.square(self.counts).sum())) / self.pairs


class Edges:
    """The vectors from words to their heads. The root has none, nor has an unknown relation."""

    def __init__(self, points: Tensor, heads: Indices, classes: Indices, count: int) -> None:
        """`points` are [words, rank], and `heads` count them from 1."""
        self._dependents = np.flatnonzero((heads > 0) & (classes >= 0))
        self._heads, self._classes = heads[self._dependents] - 1, classes[self._dependents]
        self._words = len(points)
        stops, starts = (
            points.index_select(0, upload(words, points.device))
            for words in (self._heads, self._dependents)
        )
        self._vectors = stops - starts
        self._lengths = self._vectors.norm(dim=1, keepdim=True)
        self._units = self._vectors / self._lengths.clamp(min=_SHORTEST)
        self.sums = EdgeSums(
            self._units.T @ self._units,
            summed_by(self._units, self._classes, count),
            np.bincount(self._classes, minlength=count),
        )

    def summed(self) -> Tensor:
        """[classes, rank], with each edge at its own length."""
        return summed_by(self._vectors, self._classes, len(self.sums.counts))

    def gradient(self) -> Tensor:
        """Of `sums.mean_loss()`, for the points."""
        units, sums = self._units, self.sums
        alike = sums.by_class.index_select(0, upload(self._classes, units.device))
        of_units = torch.addmm(alike, units, sums.products, beta=-1)
        across = of_units - units * (of_units * units).sum(1, keepdim=True)
        pulls = across * torch.where(self._lengths > _SHORTEST, 4 / sums.pairs / self._lengths, 0)
        ends = np.concatenate([self._heads, self._dependents])
        return summed_by(torch.cat([pulls, -pulls]), ends, self._words)
