"""The fit of the map."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.hardware import Hardware
from synprobe.probe.arcs.products import map_gradient
from synprobe.probe.features import Data, FeatureSource, Member
from synprobe.probe.features.scaling import standardise
from synprobe.probe.structural.family import MapSettings, MapTraining
from synprobe.probe.structural.pairs import (
    Distances,
    all_pairs,
    gold_distances,
    paired,
)
from synprobe.probe.training.checkpoints import Checkpoint, Weights
from synprobe.probe.training.epochs import epoch_batches
from synprobe.probe.training.resources import Resources
from synprobe.probe.training.schedules import Stalls
from synprobe.probe.training.trainer import train


@dataclass(frozen=True)
class Objective:
    """On one split: the mean over sentences of the distances' mean absolute error."""

    distances: Distances

    def gradient(self, weights: Tensor, members: Sequence[Member]) -> Tensor:
        """Of a batch's loss, for the map."""
        parts = [
            map_gradient(pairs.point_gradient(), pairs.rows)
            for pairs in paired(weights, members, self.distances)
        ]
        return sum(parts[1:], parts[0]).div_(len(members))

    def loss(self, weights: Tensor, vectors: FeatureSource) -> float:
        losses = [pairs.summed_loss() for pairs in all_pairs(weights, vectors, self.distances)]
        return float(torch.stack(losses).sum()) / len(self.distances)


def fitted_map(
    settings: MapSettings, training: Data, dev: Data, resources: Resources
) -> tuple[Weights, dict[str, float]]:
    """The scaling and the `map`, and how the fit went. One fit serves all who ask for it."""

    def fit() -> tuple[Weights, dict[str, float]]:
        assert settings.fit is not None
        scaled = standardise(training, dev, resources.hardware.dtype)
        weights, losses = fit_map(
            scaled.train,
            scaled.dev,
            (Objective(gold_distances(training.text)), Objective(gold_distances(dev.text))),
            settings.fit,
            resources.hardware,
            settings.seed,
            resources.checkpoint(training, settings),
        )
        return scaled.weights | {"map": weights}, {"epochs": len(losses), "dev_loss": min(losses)}

    return training.shared(settings, fit)


def initial_map(width: int, settings: MapTraining, seed: int) -> Tensor:
    """Scaled so that standardised vectors start about as far apart as words in a tree."""
    rank = min(settings.rank, width)
    weights = torch.randn(rank, width, generator=torch.Generator().manual_seed(seed))
    return weights * math.sqrt(settings.initial_distance / (2 * rank * width))


def fit_map(
    vectors: FeatureSource,
    dev: FeatureSource,
    objectives: tuple[Objective, Objective],
    settings: MapTraining,
    hardware: Hardware,
    seed: int,
    checkpoint: Checkpoint | None = None,
) -> tuple[Tensor, list[float]]:
    """The map [rank, width] of the best epoch on dev, and each epoch's dev loss."""
    initial = initial_map(vectors.width, settings, seed).to(hardware.device)
    weights = nn.Parameter(initial, requires_grad=False)  # its gradient is worked out by hand
    generator = np.random.default_rng(seed)

    def gradients(epoch: int) -> Iterator[float]:
        for members, share in epoch_batches(vectors, generator, settings.batch_sentences):
            weights.grad = objectives[0].gradient(weights, members)
            yield share

    losses = train(
        nn.ParameterList([weights]),
        torch.optim.Adam([weights], lr=settings.rate, fused=True),
        Stalls(
            epochs=settings.epochs,
            tolerance=settings.tolerance,
            fall=settings.plateau_factor,
            stalls=settings.patience,
        ),
        gradients,
        lambda: objectives[1].loss(weights, dev),
        hardware,
        description="fitting the map",
        checkpoint=checkpoint,
        generator=generator,
    )
    return weights.detach(), losses
