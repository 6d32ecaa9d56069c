"""The structural probe's objective, with the loss on angles added."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from synprobe.probe.arcs.gold_arcs import GoldArcs
from synprobe.probe.arcs.products import map_gradient, mapped
from synprobe.probe.features import FeatureSource, Member
from synprobe.probe.polar.angles import Edges
from synprobe.probe.structural.fit import Objective
from synprobe.probe.structural.pairs import all_pairs, paired
from synprobe.store.alignment import Indices


@dataclass(frozen=True)
class PolarObjective(Objective):
    """The angles are those between all the edges of a batch, or of a whole split."""

    arcs: GoldArcs
    angle_weight: float

    def gradient(self, weights: Tensor, members: Sequence[Member]) -> Tensor:
        parts = [
            (pairs.rows, pairs.word_points, pairs.point_gradient())
            for pairs in paired(weights, members, self.distances)
        ]
        rows, points, pulls = map(_end_to_end, zip(*parts, strict=True))
        turns = self._edges(points, [number for number, _ in members]).gradient()
        return map_gradient(pulls.div_(len(members)).add_(turns, alpha=self.angle_weight), rows)

    def loss(self, weights: Tensor, vectors: FeatureSource) -> float:
        total, sums = weights.new_zeros(()), None
        for pairs in all_pairs(weights, vectors, self.distances):
            total += pairs.summed_loss()
            found = self._edges(pairs.word_points, pairs.numbers).sums
            sums = sums.plus(found) if sums else found
        assert sums is not None
        return float(total / len(self.distances) + self.angle_weight * sums.mean_loss())

    def directions(self, weights: Tensor, vectors: FeatureSource) -> Tensor:
        """[classes, rank]: the direction of each relation's mean edge; zero if it has none."""
        total = weights.new_zeros(self.arcs.classes, len(weights))
        for numbers, rows in vectors.blocks():
            total += self._edges(mapped(weights, rows), numbers).summed()
        return torch.nn.functional.normalize(total, dim=1)

    def _edges(self, points: Tensor, sentences: Sequence[int] | Indices) -> Edges:
        _, heads, classes = self.arcs.of(sentences)
        return Edges(points, heads, classes, self.arcs.classes)


def _end_to_end(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat([*parts])
