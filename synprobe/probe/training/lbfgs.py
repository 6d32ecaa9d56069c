"""L-BFGS as a coroutine, so that many fits can share each pass over the data."""

from collections import deque
from collections.abc import Callable, Generator
from typing import NamedTuple

from torch import Tensor

_HISTORY = 12
_SUFFICIENT_DECREASE = 1e-4


class Point(NamedTuple):
    weights: Tensor
    loss: float
    gradient: Tensor


class Minimum(NamedTuple):
    point: Point
    steps: int
    converged: bool


def minimise(
    start: Point,
    evaluate: Callable[[Tensor], Generator[Tensor, Point, Point]],
    precondition: Callable[[Tensor], Tensor],
    *,
    tolerance: float,
    max_steps: int,
) -> Generator[Tensor, Point, Minimum]:
    """Stops once a full step is expected to gain less than `tolerance`. `precondition` applies
    an estimate of the inverse Hessian."""
    point = start
    history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=_HISTORY)
    scale: Tensor | float = 1.0
    steps = 0
    while True:
        direction = point.gradient.neg()
        shares = []
        for moved, change, curvature in reversed(history):
            shares.append(_dot(moved, direction) / curvature)
            direction.addcmul_(change, shares[-1], value=-1)
        direction = precondition(direction).mul_(scale)
        for (moved, change, curvature), share in zip(history, reversed(shares), strict=True):
            direction.addcmul_(moved, share - _dot(change, direction) / curvature)
        slope = float(_dot(point.gradient, direction))

        length = 1.0
        while True:
            # Also ends a search that rounding noise in the loss has stalled.
            trusted = bool(history) or length < 1e-3 or -slope < tolerance**2
            settled = trusted and -slope * length / 2 < tolerance
            if settled or steps >= max_steps:
                return Minimum(point, steps, settled)
            trial = yield from evaluate(point.weights + length * direction)
            steps += 1
            gain = point.loss - trial.loss
            if gain >= -_SUFFICIENT_DECREASE * length * slope:
                break
            # To the minimum of the parabola through both losses, within bounds.
            length *= min(0.5, max(0.1, slope * length / (2 * (gain + slope * length))))

        moved, change = trial.weights - point.weights, trial.gradient - point.gradient
        curvature = _dot(moved, change)
        if curvature > 0:
            history.append((moved, change, curvature))
            scale = curvature / _dot(change, precondition(change))
        point = trial


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return left.flatten().dot(right.flatten())
