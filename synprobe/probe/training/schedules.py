"""When the rate falls, and when training ends. Each follows from the losses of the epochs so
far, so a resumed run needs nothing else."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Schedule(ABC):
    epochs: int  # at most
    keeps_best: bool = True  # otherwise the last epoch

    @abstractmethod
    def factor(self, losses: Sequence[float], share: float) -> float:
        """Of the rate, when this share of the current epoch is done."""

    def last_epoch(self, losses: Sequence[float]) -> int:
        """The earliest that training can end."""
        return self.epochs


@dataclass(frozen=True, kw_only=True)
class Falling(Schedule):
    """Linearly to zero."""

    def factor(self, losses: Sequence[float], share: float) -> float:
        return 1 - (len(losses) + share) / self.epochs


@dataclass(frozen=True, kw_only=True)
class Stalls(Schedule):
    """The rate falls after each epoch that gains under `tolerance`, until `stalls` have."""

    tolerance: float
    fall: float
    stalls: int
    warm_up: bool = False  # through the first epoch

    def factor(self, losses: Sequence[float], share: float) -> float:
        return share if self.warm_up and not losses else self.fall ** self._stalled(losses)

    def last_epoch(self, losses: Sequence[float]) -> int:
        return min(len(losses) + self.stalls - self._stalled(losses), self.epochs)

    def _stalled(self, losses: Sequence[float]) -> int:
        lowest = [min(losses[:epoch], default=math.inf) for epoch in range(len(losses))]
        return sum(loss >= best - self.tolerance for loss, best in zip(losses, lowest, strict=True))


@dataclass(frozen=True, kw_only=True)
class Plateaus(Schedule):
    """The rate falls after more than `plateau` epochs in a row without a gain, and training ends
    `patience` epochs after the best."""

    fall: float
    plateau: int
    patience: int
    relative_gain: float = 1e-4

    def factor(self, losses: Sequence[float], share: float) -> float:
        factor, best, waited = 1.0, math.inf, 0
        for loss in losses:
            best, waited = (
                (loss, 0) if loss < best * (1 - self.relative_gain) else (best, waited + 1)
            )
            if waited > self.plateau:
                factor, waited = factor * self.fall, 0
        return factor

    def last_epoch(self, losses: Sequence[float]) -> int:
        best_epoch = losses.index(min(losses)) + 1 if losses else 1
        return min(best_epoch + self.patience, self.epochs)
