"""L-BFGS as a coroutine, so that many fits can share each pass over the data, and each wait
for the device."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import torch
from torch import Tensor

HISTORY = 12
_SUFFICIENT_DECREASE = 1e-4


class Point(NamedTuple):
    weights: Tensor
    loss: Tensor
    gradient: Tensor


class Minimum(NamedTuple):
    point: Point
    steps: int
    converged: bool


class Read(NamedTuple):
    """Yielded to ask for a vector's values, as a list. Nothing else waits for the device."""

    values: Tensor


def minimise(
    start: Point,
    evaluate: Callable[[Tensor], Generator[Any, Any, Point]],
    scaling: Tensor,
    *,
    tolerance: float,
    max_steps: int,
) -> Generator[Any, Any, Minimum]:
    """Stops once a full step is expected to gain less than `tolerance`. `scaling` estimates the
    diagonal of the inverse Hessian. Yields what `evaluate` does, and one `Read` after each."""
    history = _History(scaling.flatten())
    point, direction, length = start, -scaling * start.gradient, 1.0
    for steps in range(1, max_steps + 1):
        trial = yield from evaluate(point.weights.add(direction, alpha=length))
        # Most trials succeed. Going on as if this one had brings all that the host needs at once.
        curvature = history.propose(trial.weights - point.weights, trial.gradient - point.gradient)
        onward = history.direction(trial.gradient)
        slopes = _dot(point.gradient, direction), _dot(trial.gradient, onward)
        figures = torch.stack([point.loss - trial.loss, curvature, *slopes])
        gain, curved, slope, onward_slope = yield Read(figures)

        if gain >= -_SUFFICIENT_DECREASE * length * slope:
            point, direction, slope, length = trial, onward, onward_slope, 1.0
            if curved > 0:
                history.accept()
        else:  # to the minimum of the parabola through both losses, within bounds
            length *= min(0.5, max(0.1, slope * length / (2 * (gain + slope * length))))
        # Also ends a search that rounding noise in the loss has stalled.
        trusted = history.accepted or length < 1e-3 or -slope < tolerance**2
        if trusted and -slope * length / 2 < tolerance:
            return Minimum(point, steps, True)
    return Minimum(point, max_steps, False)


class _History:
    """The last steps and their changes of gradient, in a ring. This is the compact form of Byrd,
    Nocedal and Schnabel (1994): a few products take the place of two loops over the pairs."""

    def __init__(self, scaling: Tensor) -> None:
        self.accepted = 0
        self._scaling = scaling
        self._moves, self._changes = scaling.new_empty(2, HISTORY, len(scaling))
        self._curvatures = scaling.new_zeros(HISTORY)
        # Of the triangle that holds each move's product with its own change and all later ones
        self._inverse = scaling.new_zeros(HISTORY, HISTORY)
        self._scale = self._accepted_scale = scaling.new_ones(())

    def propose(self, moved: Tensor, change: Tensor) -> Tensor:
        """Put a pair in the oldest one's place, where the next overwrites it unless it is
        accepted. Returns its curvature; if that is not positive, the pair has no effect."""
        slot, change = self.accepted % HISTORY, change.flatten()
        moves, changes, curvatures, inverse = self._filled()
        moves[slot], changes[slot] = moved.flatten(), change
        products = moves @ change
        curvature = curvatures[slot] = products[slot]
        curved = curvature > 0
        weight = curvature.reciprocal().masked_fill_(~curved, 0)
        inverse[slot].zero_()
        inverse[:, slot].zero_()
        inverse[:, slot] = inverse @ products * -weight
        inverse[slot, slot] = weight
        scale = curvature / change.dot(self._scaling * change)
        self._scale = scale.where(curved, self._accepted_scale)
        return curvature

    def accept(self) -> None:
        self.accepted += 1
        self._accepted_scale = self._scale

    def direction(self, gradient: Tensor) -> Tensor:
        """The quasi-Newton step, by the accepted pairs and the proposed one."""
        moves, changes, curvatures, inverse = self._filled()
        shares = inverse @ (moves @ gradient.flatten())
        step = (shares @ changes).sub_(gradient.flatten()).mul_(self._scaling).mul_(self._scale)
        corrections = (curvatures * shares + changes @ step) @ inverse
        return step.sub_(corrections @ moves).view_as(gradient)

    def _filled(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        used = slice(self.accepted + 1)
        inverse = self._inverse[used, used]
        return self._moves[used], self._changes[used], self._curvatures[used], inverse


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return left.flatten().dot(right.flatten())
