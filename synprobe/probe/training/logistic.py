"""L2-regularised multinomial logistic regression, run to convergence on streamed features.

The objective is the mean cross-entropy plus `strength / 2` times the squared weights.
Biases are not penalised. Each head's fit is a coroutine that asks for passes over the data, and
all that ask at one time share the pass and the one wait for the device that follows it.
"""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import Hardware, OrderedMap, upload
from synprobe.probe.features import FeatureSource
from synprobe.probe.features.cached import block_values
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.lbfgs import HISTORY, Point, Read, minimise
from synprobe.probe.training.softmax_passes import UNSEEN as UNSEEN
from synprobe.probe.training.softmax_passes import (
    Split,
    Stack,
    Work,
    best_classes,
    logits_of,
    loss_and_gradient,
    loss_and_hits,
)
from synprobe.store.alignment import Indices

_LEAST_MEMORY = 64_000_000


@dataclass(frozen=True, kw_only=True)
class Head:
    """One softmax. Targets are class numbers per word, in the treebank's order."""

    classes: int
    train: Indices  # UNSEEN where the word is left out of this head's loss
    dev: Indices  # UNSEEN also where the word's class is none of this head's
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


class Problem(NamedTuple):
    """The heads to fit on one layer, and its standardised vectors."""

    heads: Sequence[Head]
    train: FeatureSource
    dev: FeatureSource
    spectrum: Spectrum


def fit_heads(
    heads: Sequence[Head],
    train: FeatureSource,
    dev: FeatureSource,
    spectrum: Spectrum,
    settings: Convergence,
    *,
    by_loss: bool = False,
    memory: int | None = None,
) -> list[Fit]:
    """`fit_layers` for one layer, on the device that holds it."""
    hardware = Hardware(spectrum.basis.device, "float32")
    problem = Problem(heads, train, dev, spectrum)
    return fit_layers([problem], settings, hardware, by_loss=by_loss, memory=memory)[0]


def fit_layers(
    problems: Sequence[Problem],
    settings: Convergence,
    hardware: Hardware,
    *,
    by_loss: bool = False,
    memory: int | None = None,
) -> list[list[Fit]]:
    """Fit each head at the strength that does best on dev, by accuracy or else `by_loss`.
    No layer's result depends on the others. Products run in the type of the vectors.
    As many heads are fitted at once as `memory` holds, beside the vectors."""
    layers = {number: _Layer(problem) for number, problem in enumerate(problems) if problem.heads}
    paths = {
        (number, index): _strength_path(head, problem.spectrum, settings, by_loss)
        for number, problem in enumerate(problems)
        for index, head in enumerate(problem.heads)
    }
    sizes = {
        key: _head_bytes(problems[key[0]].heads[key[1]], problems[key[0]].train.width, hardware)
        for key in paths
    }
    waiting, asked = deque(paths), dict[_Key, Any]()

    def admitted() -> Iterator[_Key]:
        held = sum(sizes[key] for key, request in asked.items() if not isinstance(request, Fit))
        room = math.inf if memory is None else max(memory, _LEAST_MEMORY)
        while waiting and (not held or held + sizes[waiting[0]] <= room):
            held += sizes[waiting[0]]
            yield waiting.popleft()

    def resume(answered: tuple[_Key, Any]) -> Any:
        try:
            return paths[answered[0]].send(answered[1])
        except StopIteration as finished:
            return finished.value

    with hardware.side_by_side() as ordered_map:
        answers = dict.fromkeys(admitted())
        while answers:
            asked.update(zip(answers, ordered_map(resume, answers.items()), strict=True))
            answers = dict.fromkeys(admitted()) or _answer(asked, layers, ordered_map)
            hardware.end_step()
        return [
            [_unrotated(asked[number, index], spectrum) for index in range(len(heads))]
            for number, (heads, _, _, spectrum) in enumerate(problems)
        ]


def _head_bytes(head: Head, width: int, hardware: Hardware) -> int:
    """Its history and its other copies of the weights; and its logits for a few blocks."""
    logits = 8 * block_values(hardware) // width * hardware.workers
    return head.classes * (4 * width * (2 * HISTORY + 16) + logits)


# While they are fitted, slopes are kept in the spectrum's basis. The penalty is the same there,
# and the preconditioner is diagonal.
class _OnTrain(NamedTuple):
    """Asks for the summed loss and its gradient."""

    weights: Tensor


class _OnDev(NamedTuple):
    """Asks for the summed loss and the number of words that are right."""

    weights: Tensor


_Key = tuple[int, int]  # of a layer, and of a head on it


def _answer(
    asked: dict[_Key, Any], layers: dict[int, "_Layer"], ordered_map: OrderedMap
) -> dict[_Key, Any]:
    """All requests of one kind. Train comes last, so that no head misses a pass over it."""
    reads, on_dev, on_train = (
        {key: request[0] for key, request in asked.items() if isinstance(request, kind)}
        for kind in (Read, _OnDev, _OnTrain)
    )
    if reads:
        values = iter(torch.cat(list(reads.values())).tolist())
        return {key: list(islice(values, len(vector))) for key, vector in reads.items()}
    wanted, answers = on_dev or on_train, []
    for number, keys in groupby(wanted, lambda key: key[0]):
        serve = layers[number].on_dev if on_dev else layers[number].on_train
        answers += serve({key[1]: wanted[key] for key in keys}, ordered_map)
    return dict(zip(wanted, answers, strict=True))


class _Layer:
    def __init__(self, problem: Problem) -> None:
        basis = problem.spectrum.basis
        self._into_basis, self._out_of_basis = _Rotation(basis.T), _Rotation(basis)
        self._train = Split(problem.train, [head.train for head in problem.heads])
        self._dev = Split(problem.dev, [head.dev for head in problem.heads])

    def on_train(self, weights: dict[int, Tensor], ordered_map: OrderedMap) -> list[Any]:
        losses, slopes, bias = self._summed(loss_and_gradient, self._train, weights, ordered_map)
        gradient = torch.cat([self._into_basis(slopes, ordered_map), bias[:, None]], dim=1)
        return list(zip(losses, gradient.split([len(w) for w in weights.values()]), strict=True))

    def on_dev(self, weights: dict[int, Tensor], ordered_map: OrderedMap) -> list[Any]:
        return list(torch.stack(self._summed(loss_and_hits, self._dev, weights, ordered_map), 1))

    def _summed(
        self,
        work: Work,
        split: Split,
        weights: dict[int, Tensor],
        ordered_map: OrderedMap,
    ) -> list[Tensor]:
        stacked = torch.cat(list(weights.values()))
        slopes = self._out_of_basis(stacked[:, :-1], ordered_map)
        stack = Stack(list(weights), [len(w) for w in weights.values()], slopes, stacked[:, -1:])
        of_blocks = ordered_map(lambda job: job(), split.jobs(work, stack))
        totals = [part.float() for part in next(of_blocks)]
        # Summed in place: small tensors kept between large ones fragment the heap, by gigabytes.
        for parts in of_blocks:
            for total, part in zip(totals, parts, strict=True):
                total += part
        return totals


class _Rotation:
    """`rows @ matrix.T` in float32; on a CPU in parts, which the cores share."""

    def __init__(self, matrix: Tensor) -> None:
        parts = matrix.split(384) if matrix.is_cpu else [matrix]
        self._parts = [*map(Hardware(matrix.device, "float32").fixed_linear, parts)]

    def __call__(self, rows: Tensor, ordered_map: OrderedMap) -> Tensor:
        rows = rows.contiguous()
        return torch.cat([*ordered_map(lambda part: part(rows), self._parts)], dim=1)


def _unrotated(fit: Fit, spectrum: Spectrum) -> Fit:
    weights = torch.cat([fit.weights[:, :-1] @ spectrum.basis.T, fit.weights[:, -1:]], dim=1)
    return Fit(weights=weights, diagnostics=fit.diagnostics)


def _strength_path(
    head: Head, spectrum: Spectrum, settings: Convergence, by_loss: bool
) -> Generator[Any, Any, Fit]:
    """From strong to weak, each fit starting at the last, until dev stops improving."""
    counts = np.bincount(head.train[head.train != UNSEEN], minlength=head.classes)
    words = max(int(counts.sum()), 1)
    shares = upload((counts.clip(min=1) / words).astype(np.float32), spectrum.basis.device)
    weights = torch.nn.functional.pad(shares.log()[:, None], (len(spectrum.basis), 0))
    point = yield from _evaluate(weights, words=words, strength=0)
    best: tuple[float, Tensor, float] | None = None
    lowest_loss = np.inf
    steps, converged, previous = 0, True, 0.0
    for strength in [head.strength] if head.strength else settings.strengths:
        point, taken, settled = yield from minimise(
            _penalised(point, strength - previous),
            partial(_evaluate, words=words, strength=strength),
            _inverse_curvature(shares, spectrum, strength),
            tolerance=settings.tolerance,
            max_steps=settings.max_steps,
        )
        steps, converged, previous = steps + taken, converged and settled, strength
        on_dev = yield _OnDev(point.weights)
        summed_loss, hits = yield Read(on_dev)
        loss = summed_loss / len(head.dev)
        merit = -loss if by_loss else hits
        if best is None or merit > best[0]:
            best = merit, point.weights, strength
        elif loss >= lowest_loss - settings.tolerance:
            break
        lowest_loss = min(loss, lowest_loss)
    assert best is not None
    diagnostics = {"strength": best[2], "steps": steps, "converged": converged}
    return Fit(weights=best[1], diagnostics=diagnostics)


def _evaluate(weights: Tensor, *, words: int, strength: float) -> Generator[Any, Any, Point]:
    loss, gradient = yield _OnTrain(weights)
    return _penalised(Point(weights, loss / words, gradient / words), strength)


def _penalised(point: Point, strength: float) -> Point:
    """Takes over the point's gradient."""
    slopes = point.weights[:, :-1]
    point.gradient[:, :-1].add_(slopes, alpha=strength)
    return point._replace(loss=point.loss.add(slopes.square().sum(), alpha=strength / 2))


def _inverse_curvature(shares: Tensor, spectrum: Spectrum, strength: float) -> Tensor:
    """A class's Hessian is roughly a multiple of the features' correlation, plus the penalty.
    Inverting that changes the path to the minimum, and not the minimum."""
    # A rare class's curvature sits in few directions, so it falls more slowly than its share.
    of_slopes = 0.15 * shares.sqrt()[:, None] * spectrum.values + strength
    return torch.cat([of_slopes, 0.5 * shares[:, None]], dim=1).reciprocal_()


def logit_blocks(weights: Tensor, source: FeatureSource) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Per block: word numbers, their vectors, and logits [classes, words]."""
    slopes, bias = weights[:, :-1].contiguous(), weights[:, -1:]
    for sentences, rows in source.blocks():
        words = upload(source.alignment.words_of(sentences), rows.device)
        slopes = slopes.to(rows.dtype)
        yield words, rows, logits_of(slopes, bias, rows)


@torch.no_grad()
def predict(weights: Sequence[Tensor], source: FeatureSource) -> list[Indices]:
    """Each head's best class for every word, in the treebank's order."""
    sizes = [len(head) for head in weights]
    best = weights[0].new_empty(len(weights), len(source.alignment.words), dtype=torch.int64)
    for words, _, logits in logit_blocks(torch.cat(list(weights)), source):
        best[:, words] = best_classes(logits, sizes)
    return list(best.cpu().numpy())
