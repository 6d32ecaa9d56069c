"""The first paper's fit: AdamW over batches of sentences, for a fixed number of epochs."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import Hardware
from synprobe.probe.features import FeatureSource, joined, member_batches
from synprobe.probe.training.logistic import Fit, Head
from synprobe.specs.probing import Descent


def descend(
    heads: Sequence[Head], train: FeatureSource, settings: Descent, hardware: Hardware, seed: int
) -> list[Fit]:
    """Heads share batches and dropout masks, but each is clipped and updated alone. So a head's
    fit does not depend on which others are fitted beside it."""
    generator = np.random.default_rng(seed)
    weights = [initial_weights(head, train.width, settings, seed, hardware) for head in heads]
    targets = [torch.from_numpy(head.train).to(hardware.device) for head in heads]
    steps = settings.epochs * math.ceil(len(train.alignment.sentences) / settings.batch_sentences)
    optimiser = adamw(weights, settings)
    epochs = (
        member_batches(train.shuffled(generator), settings.batch_sentences)
        for _ in range(settings.epochs)
    )
    for step, (sentences, rows) in enumerate(map(joined, chain.from_iterable(epochs))):
        words = torch.from_numpy(train.alignment.words_of(sentences)).to(hardware.device)
        rows = dropout(rows, settings.dropout, generator).to(hardware.dtype)
        for head, classes in zip(weights, targets, strict=True):
            (summed_loss(head, rows, classes[words]) / len(rows)).backward()
            torch.nn.utils.clip_grad_norm_(head, settings.clip)
        step_falling(optimiser, settings, step / steps)
    return [Fit(weights=head.detach(), diagnostics={"steps": steps}) for head in weights]


def initial_weights(
    head: Head, width: int, settings: Descent, seed: int, hardware: Hardware
) -> Tensor:
    weights = torch.randn(head.classes, width + 1, generator=torch.Generator().manual_seed(seed))
    weights[:, -1] = 0
    return (weights * settings.initial_deviation).to(hardware.device).requires_grad_()


def adamw(parameters: Sequence[Tensor], settings: Descent) -> torch.optim.AdamW:
    return torch.optim.AdamW(parameters, lr=settings.rate, weight_decay=0, fused=True)


def step_falling(optimiser: torch.optim.AdamW, settings: Descent, progress: float) -> None:
    """One update, at the rate that is due when this share of all steps is done."""
    optimiser.param_groups[0]["lr"] = settings.rate * (1 - progress)
    optimiser.step()
    optimiser.zero_grad()


def summed_loss(weights: Tensor, rows: Tensor, classes: Tensor) -> Tensor:
    logits = (rows @ weights[:, :-1].to(rows.dtype).T).float() + weights[:, -1]
    return torch.nn.functional.cross_entropy(logits, classes, reduction="sum")


def dropout(rows: Tensor, rate: float, generator: np.random.Generator) -> Tensor:
    """Seeded dropout. On a CPU, numpy's raw bits are several times faster than torch's draws."""
    if not rate:
        return rows
    if rows.device.type == "cpu":
        bits = generator.bit_generator.random_raw(-(-rows.numel() // 4)).view(np.uint16)
        kept = torch.from_numpy(bits[: rows.numel()] >= round(rate * 2**16)).view(rows.shape)
    else:
        draws = torch.Generator(rows.device).manual_seed(int(generator.integers(2**63)))
        kept = torch.rand(rows.shape, generator=draws, device=rows.device) >= rate
    return rows * kept.view(torch.uint8).to(rows.dtype).div_(1 - rate)
