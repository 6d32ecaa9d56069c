"""The fit of the maps."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from synprobe.hardware import Hardware
from synprobe.probe.arcs.gold_arcs import GoldArcs
from synprobe.probe.arcs.parts import in_parts
from synprobe.probe.bilinear.family import BilinearTraining
from synprobe.probe.bilinear.scores import Maps, Scores, sentence_nats
from synprobe.probe.features import FeatureSource, joined
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.probe.training.dropout import dropout
from synprobe.probe.training.epochs import epoch_batches
from synprobe.probe.training.schedules import Falling
from synprobe.probe.training.trainer import train


def initial_maps(width: int, relations: int, settings: BilinearTraining, seed: int) -> Maps:
    """Scaled so that arcs' scores start small, whatever the width and the rank."""
    rank = min(settings.rank, width)
    weight = torch.randn(2, rank + relations, width, generator=torch.Generator().manual_seed(seed))
    weight *= math.sqrt(settings.initial_deviation / (width * math.sqrt(rank)))
    return Maps(weight, torch.zeros(rank + relations), torch.zeros(rank + relations))


def fit_maps(
    vectors: FeatureSource,
    dev: FeatureSource,
    gold: tuple[GoldArcs, GoldArcs],
    settings: BilinearTraining,
    hardware: Hardware,
    seed: int,
    checkpoint: Checkpoint | None = None,
) -> tuple[Maps, list[float]]:
    """The maps after the last epoch, and each epoch's dev loss in nats a word."""
    initial = initial_maps(vectors.width, gold[0].classes, settings, seed)
    # Their gradient is worked out by hand.
    maps = Maps(*(nn.Parameter(part.to(hardware.device), requires_grad=False) for part in initial))
    rank, generator = len(maps.root) - gold[0].classes, np.random.default_rng(seed)

    def gradients(epoch: int) -> Iterator[float]:
        sizes = settings.batch_sentences, settings.fewest_updates
        for batch, share in epoch_batches(vectors, generator, *sizes):
            words, parts = sum(len(rows) for _, rows in batch), []
            for numbers, rows in map(joined, in_parts(batch)):
                rows = dropout(rows, settings.dropout, generator)
                counts, wanted = vectors.row_counts[numbers], gold[0].of(numbers)
                parts.append(Scores(maps, rank, rows, counts).gradient(*wanted))
            for parameter, (first, *rest) in zip(maps, zip(*parts, strict=True), strict=True):
                parameter.grad = sum(rest, first).div_(words)
            yield share

    losses = train(
        nn.ParameterList(maps),
        torch.optim.AdamW(maps, lr=settings.rate, weight_decay=settings.weight_decay, fused=True),
        Falling(epochs=settings.epochs, keeps_best=False),
        gradients,
        lambda: float(sentence_nats(maps, dev, gold[1]).sum() / dev.row_counts.sum()),
        hardware,
        description="bilinear probe",
        checkpoint=checkpoint,
        generator=generator,
    )
    return Maps(*(part.detach() for part in maps)), losses
