"""L2-regularised multinomial logistic regression, run to convergence on streamed features.

The objective is the mean cross-entropy plus `strength / 2` times the squared weights.
Biases are not penalised.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from synprobe.probe.features import FeatureSource
from synprobe.probe.training.lbfgs import Point, minimise
from synprobe.specs.probing import Convergence
from synprobe.store.alignment import Indices

UNSEEN = -1


@dataclass(frozen=True, kw_only=True)
class Head:
    """One softmax. Targets are class numbers per word, in the treebank's order."""

    classes: int
    train: Indices
    dev: Indices  # UNSEEN where the word's class is none of this head's
    strength: float | None = None  # by default it is chosen on dev


@dataclass(frozen=True, kw_only=True)
class Fit:
    weights: Tensor  # [classes, width + 1]; the last column is the bias
    diagnostics: dict[str, Any]


class Spectrum(NamedTuple):
    """Of the features' correlation."""

    values: Tensor
    basis: Tensor

    @classmethod
    def of(cls, correlation: Tensor) -> Self:
        # A symmetric eigenproblem of this size is quick on a CPU, and not every device has one.
        values, basis = (t.to(correlation.device) for t in torch.linalg.eigh(correlation.cpu()))
        return cls(values.clamp(min=0), basis)


def fit_heads(
    heads: Sequence[Head],
    train: FeatureSource,
    dev: FeatureSource,
    spectrum: Spectrum,
    settings: Convergence,
    *,
    by_loss: bool = False,
) -> list[Fit]:
    """Fit each head at the strength that does best on dev, by accuracy or else `by_loss`.
    All share each pass over `train`."""
    paths = {
        index: _strength_path(head, partial(_dev_score, head, dev, by_loss), spectrum, settings)
        for index, head in enumerate(heads)
    }
    targets = [torch.from_numpy(head.train).to(spectrum.basis.device) for head in heads]
    waiting = {index: next(path) for index, path in paths.items()}
    fits = {}
    while waiting:
        points = _cross_entropy(list(waiting.values()), [targets[i] for i in waiting], train)
        for index, point in zip(list(waiting), points, strict=True):
            try:
                waiting[index] = paths[index].send(point)
            except StopIteration as finished:
                fits[index] = finished.value
                del waiting[index]
    return [fits[index] for index in paths]


def _strength_path(
    head: Head,
    dev_score: Callable[[Tensor], tuple[float, float]],
    spectrum: Spectrum,
    settings: Convergence,
) -> Generator[Tensor, Point, Fit]:
    """From strong to weak, each fit starting at the last, until dev stops improving.
    Yields weights, and is sent their unpenalised loss and gradient."""
    basis = spectrum.basis
    counts = torch.from_numpy(np.bincount(head.train, minlength=head.classes))
    shares = (counts.clamp(min=1) / len(head.train)).float().to(basis.device)
    weights = torch.zeros(head.classes, len(basis) + 1, device=basis.device)
    weights[:, -1] = shares.log()
    point = yield weights
    best: tuple[float, Tensor, float] | None = None
    lowest_loss = np.inf
    steps, converged, previous = 0, True, 0.0
    for strength in [head.strength] if head.strength else settings.strengths:
        point, taken, settled = yield from minimise(
            _penalised(point, strength - previous),
            partial(_evaluate, strength=strength),
            _preconditioner(shares, spectrum, strength),
            tolerance=settings.tolerance,
            max_steps=settings.max_steps,
        )
        steps, converged, previous = steps + taken, converged and settled, strength
        merit, loss = dev_score(point.weights)
        if best is None or merit > best[0]:
            best = merit, point.weights, strength
        elif loss >= lowest_loss - settings.tolerance:
            break
        lowest_loss = min(loss, lowest_loss)
    assert best is not None
    diagnostics = {"strength": best[2], "steps": steps, "converged": converged}
    return Fit(weights=best[1], diagnostics=diagnostics)


def _evaluate(weights: Tensor, *, strength: float) -> Generator[Tensor, Point, Point]:
    return _penalised((yield weights), strength)


def _penalised(point: Point, strength: float) -> Point:
    slopes = point.weights[:, :-1]
    gradient = point.gradient.clone()
    gradient[:, :-1].add_(slopes, alpha=strength)
    return Point(point.weights, point.loss + strength / 2 * float(slopes.square().sum()), gradient)


def _preconditioner(
    shares: Tensor, spectrum: Spectrum, strength: float
) -> Callable[[Tensor], Tensor]:
    """A class's Hessian is roughly a multiple of the features' correlation, plus the penalty.
    Inverting that changes the path to the minimum, and not the minimum."""
    # A rare class's curvature sits in few directions, so it falls more slowly than its share.
    inverse = 1 / (0.15 * shares.sqrt()[:, None] * spectrum.values + strength)
    basis = spectrum.basis
    bias_curvature = 0.5 * shares[:, None]

    def apply(gradient: Tensor) -> Tensor:
        slopes = (gradient[:, :-1] @ basis).mul_(inverse) @ basis.T
        return torch.cat([slopes, gradient[:, -1:] / bias_curvature], dim=1)

    return apply


def logit_blocks(weights: Tensor, source: FeatureSource) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Per block: word numbers, their vectors, and logits [classes, words]."""
    slopes, bias = weights[:, :-1].contiguous(), weights[:, -1:]
    for sentences, rows in source.blocks():
        words = torch.from_numpy(source.alignment.words_of(sentences)).to(rows.device)
        slopes = slopes.to(rows.dtype)
        yield words, rows, (slopes @ rows.T).float().add_(bias)


def _cross_entropy(
    weights: Sequence[Tensor], targets: Sequence[Tensor], train: FeatureSource
) -> list[Point]:
    sizes = [len(head) for head in weights]
    stacked = torch.cat(list(weights))
    gradient = torch.zeros_like(stacked)
    # Summed in place: small tensors kept between large ones fragment the heap, by gigabytes.
    losses = stacked.new_zeros(len(sizes))
    for words, rows, logits in logit_blocks(stacked, train):
        for loss, head_logits, classes in zip(losses, logits.split(sizes), targets, strict=True):
            right = classes[words][None]
            head_logits -= head_logits.amax(0)
            right_logits = head_logits.gather(0, right)
            # The floor keeps denormal numbers, which a CPU is slow on, out of the product below.
            totals = head_logits.clamp_(min=-50).exp_().sum(0)
            loss += (totals.log() - right_logits).sum()
            head_logits.div_(totals).scatter_add_(0, right, torch.full_like(right_logits, -1))
        gradient[:, :-1] += logits.to(rows.dtype) @ rows
        gradient[:, -1] += logits.sum(1)
    count = len(targets[0])
    means = losses.cpu().double() / count
    return list(map(Point, weights, means.tolist(), gradient.div_(count).split(sizes)))


def _dev_score(
    head: Head, dev: FeatureSource, by_loss: bool, weights: Tensor
) -> tuple[float, float]:
    """What to maximise, and the cross-entropy; over the words whose class the head has."""
    targets = torch.from_numpy(head.dev).to(weights.device)
    right = loss = 0.0
    for words, _, logits in logit_blocks(weights, dev):
        classes = targets[words]
        right += float((logits.max(0).indices == classes).sum())
        loss += float(
            torch.nn.functional.cross_entropy(
                logits[None], classes[None], ignore_index=UNSEEN, reduction="sum"
            )
        )
    return (-loss if by_loss else right) / len(targets), loss / len(targets)


@torch.no_grad()
def predict(weights: Sequence[Tensor], source: FeatureSource) -> list[Indices]:
    """Each head's best class for every word, in the treebank's order."""
    sizes = [len(head) for head in weights]
    best = torch.empty(len(weights), len(source.alignment.words), dtype=torch.int64)
    for words, _, logits in logit_blocks(torch.cat(list(weights)), source):
        best[:, words.cpu()] = torch.stack([h.max(0).indices for h in logits.split(sizes)]).cpu()
    return list(best.numpy())
