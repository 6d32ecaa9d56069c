"""The structural probe (Hewitt and Manning 2019): a linear map under which the squared distance
between two words' vectors is their distance in the tree."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from synprobe.hardware import Hardware
from synprobe.probe.features import FeatureSource, Member, member_batches
from synprobe.specs.probing import Structural
from synprobe.syntax.trees import dependents_of, top_down

Distances = Sequence[NDArray[np.int16]]  # [words, words] for each sentence

_MOST_PAIRS = 2**22
_SENTENCES_READ_AT_ONCE = 64


def tree_distances(heads: Sequence[int]) -> NDArray[np.int16]:
    distances = np.zeros((len(heads), len(heads)), dtype=np.int16)
    for word in top_down(dependents_of(heads))[1:]:
        # Right for the words placed so far; each later word mends its own row and column.
        distances[:, word - 1] = distances[word - 1] = distances[heads[word - 1] - 1] + 1
        distances[word - 1, word - 1] = 0
    return distances


class Pairs(NamedTuple):
    """Some sentences, padded: [sentences, words, words] unless noted."""

    numbers: list[int]
    lengths: Tensor  # [sentences]
    predicted: Tensor
    gold: Tensor
    real: Tensor  # which pairs are no padding
    rows: Tensor  # [all words, width]
    places: Tensor  # [all words]: where each stands in the padded layout
    points: Tensor  # [sentences, words, rank]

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


def paired(weights: Tensor, members: Sequence[Member], distances: Distances) -> Iterator[Pairs]:
    """In several parts, if the pairs of all would not fit in memory."""
    size = max(1, _MOST_PAIRS // max(len(rows) for _, rows in members) ** 2)
    for first in range(0, len(members), size):
        numbers, pieces = zip(*members[first : first + size], strict=True)
        counts = np.array([len(distances[number]) for number in numbers])
        gold = np.full((len(counts), counts.max(), counts.max()), -1, dtype=np.float32)
        for table, number, count in zip(gold, numbers, counts, strict=True):
            table[:count, :count] = distances[number]
        wanted, lengths, places = (
            torch.from_numpy(array).to(weights.device)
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


def all_pairs(weights: Tensor, source: FeatureSource, distances: Distances) -> Iterator[Pairs]:
    for members in member_batches(source.in_order(), _SENTENCES_READ_AT_ONCE):
        yield from paired(weights, members, distances)


def initial_map(width: int, settings: Structural, seed: int) -> Tensor:
    """Scaled so that standardised vectors start about as far apart as words in a tree."""
    rank = min(settings.rank, width)
    weights = torch.randn(rank, width, generator=torch.Generator().manual_seed(seed))
    return weights * math.sqrt(settings.initial_distance / (2 * rank * width))


def fit_map(
    train: FeatureSource,
    dev: FeatureSource,
    distances: tuple[Distances, Distances],
    settings: Structural,
    hardware: Hardware,
    seed: int,
) -> tuple[Tensor, list[float]]:
    """The map [rank, width] of the best epoch on dev, and each epoch's dev loss."""
    weights = initial_map(train.width, settings, seed).to(hardware.device)
    optimiser = torch.optim.Adam([weights], lr=settings.rate, fused=True)
    generator = np.random.default_rng(seed)
    best, history, stalls = weights.clone(), [math.inf], 0
    while len(history) <= settings.epochs and stalls < settings.patience:
        for members in member_batches(train.shuffled(generator), settings.batch_sentences):
            parts = [pairs.gradient() for pairs in paired(weights, members, distances[0])]
            weights.grad = sum(parts[1:], parts[0]).div_(len(members))
            optimiser.step()
        losses = [pairs.summed_loss() for pairs in all_pairs(weights, dev, distances[1])]
        loss = float(torch.stack(losses).sum()) / len(distances[1])
        if loss < min(history):
            best = weights.clone()
        if not loss < min(history) - settings.tolerance:
            stalls += 1
            optimiser.param_groups[0]["lr"] *= settings.plateau_factor
        history.append(loss)
    return best, history[1:]
