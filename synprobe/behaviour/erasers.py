"""LEACE (Belrose et al. 2023): the least change to vectors after which every class has one mean,
so that no linear classifier does better than a constant."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_RANK_TOLERANCE = 1e-5  # of the largest singular value


@dataclass(frozen=True)
class Eraser:
    mean: Tensor  # [width]
    reading: Tensor  # [width, directions]
    writing: Tensor  # [directions, width]

    @classmethod
    def fitted(cls, mean: Tensor, covariance: Tensor, cross: Tensor, count: int) -> Self:
        """From the statistics of `count` vectors, in float64 on the host. `cross` is their
        covariance with the one-hot labels, [width, classes]."""
        root = torch.linalg.cholesky(_shrunk(covariance, count))
        whitened = torch.linalg.solve_triangular(root, cross, upper=False)
        basis, values, _ = torch.linalg.svd(whitened, full_matrices=False)
        # The classes' columns add up to nothing, so one direction is only rounding.
        basis = basis[:, : min(int((values > _RANK_TOLERANCE * values[0]).sum()), len(cross.T) - 1)]
        reading = torch.linalg.solve_triangular(root.T, basis, upper=True)
        return cls(mean.float(), reading.float(), (root @ basis).T.float())

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in (self.mean, self.reading, self.writing)))

    def __call__(self, states: Tensor) -> Tensor:
        here = self.to(states.device)
        return states - (states - here.mean) @ here.reading @ here.writing


def _shrunk(covariance: Tensor, count: int) -> Tensor:
    """Towards a multiple of the identity (Bodnar, Gupta and Parolya 2014). Directions in which a
    sample hardly varies would otherwise be read with huge weights."""
    identity = torch.eye(len(covariance), dtype=covariance.dtype)
    variance = covariance.trace() / len(covariance)
    spread = (covariance - variance * identity).square().sum()
    share = (covariance.trace() ** 2 / count / spread).nan_to_num(1).clamp(1e-9, 1)
    return (1 - share) * covariance + share * variance.clamp(min=1e-30) * identity
