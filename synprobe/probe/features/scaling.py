"""Standardising: every feature gets mean 0 and deviation 1 on the training split."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from synprobe.hardware import padded_rows
from synprobe.probe.features.source import FeatureSource, Moments
from synprobe.probe.features.text import Data
from synprobe.probe.training.logistic import Spectrum


@dataclass(frozen=True)
class Standardised:
    train: FeatureSource
    dev: FeatureSource
    weights: dict[str, Tensor]  # for the trained probe, which scales other vectors by them
    correlation: Tensor

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.correlation)


def standardise(
    train: Data, dev: Data, dtype: torch.dtype, *, correlation: bool = True
) -> Standardised:
    """Measured once for all the probes of a layer."""

    def compute() -> Standardised:
        moments, scaled = measure(train.vectors, correlation=correlation, dtype=dtype)
        weights = {"scaling.mean": moments.mean, "scaling.deviation": moments.deviation}
        sources = (data.vectors.standardised(moments, dtype) for data in (train, dev))
        return Standardised(next(sources), next(sources), weights, scaled)

    return train.shared(("standardised", dtype, correlation), compute)


def scaled_by(
    weights: dict[str, Tensor], vectors: FeatureSource, dtype: torch.dtype
) -> FeatureSource:
    """The vectors as a probe with these weights was trained to read them."""
    if "scaling.mean" not in weights:
        return vectors
    moments = Moments(weights["scaling.mean"], weights["scaling.deviation"])
    return vectors.standardised(moments, dtype)


def measure(
    source: FeatureSource, *, correlation: bool, dtype: torch.dtype = torch.float32
) -> tuple[Moments, Tensor]:
    """Mean and deviation in one pass; and the correlation matrix, or else its diagonal.
    Off that diagonal the products are in `dtype`, which is enough for a preconditioner."""
    count = 0
    shift: Tensor | None = None
    total = products = torch.zeros((), dtype=torch.float64)
    for _, rows in source.blocks():
        # Centring on a first estimate keeps float32 sums exact enough for outlier dimensions.
        shift = rows.mean(0) if shift is None else shift
        centred = rows - shift
        squares = centred.square().sum(0)
        if correlation:
            narrow = padded_rows([centred.to(dtype)])
            squares = (narrow.T @ narrow).float().diagonal_scatter(squares)
        count += len(rows)
        total = total + centred.sum(0).cpu().double()
        products = products + squares.cpu().double()
    assert shift is not None
    offset = total / count
    covariance = products / count - (offset.outer(offset) if correlation else offset.square())
    deviation = (covariance.diagonal() if correlation else covariance).clamp(min=0).sqrt()
    mean = shift.cpu() + offset
    deviation[deviation <= 1e-6 * mean.abs() + 1e-12] = 1  # a constant feature becomes zero
    scaled = covariance / (deviation.outer(deviation) if correlation else deviation.square())
    mean, deviation, scaled = (t.float().to(shift.device) for t in (mean, deviation, scaled))
    return Moments(mean, deviation), scaled
