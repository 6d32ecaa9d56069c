"""The second paper's baseline: N(0, 1) vectors in place of a model's states."""

from collections.abc import Iterator

import numpy as np
import torch

from synprobe.hardware import Hardware
from synprobe.probe.features.source import Block, FeatureSource, Member
from synprobe.store.alignment import Alignment, Indices

_VALUES_A_GROUP = 2**24


class NoiseFeatures(FeatureSource):
    """Training gets fresh vectors every epoch; decoding gets the same ones for a given seed."""

    def __init__(
        self, alignment: Alignment, width: int, *, seed: tuple[int, ...], hardware: Hardware
    ) -> None:
        self.alignment = alignment
        self.width = width
        self.row_counts = alignment.token_counts
        self._seed = seed
        self._device = hardware.device

    def blocks(self) -> Iterator[Block]:
        return self._drawn(self.alignment.stored_order, np.random.default_rng(self._seed))

    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        return map(
            self._members, self._drawn(generator.permutation(len(self.row_counts)), generator)
        )

    def _drawn(self, order: Indices, generator: np.random.Generator) -> Iterator[Block]:
        draws = torch.Generator(self._device).manual_seed(int(generator.integers(2**63)))
        groups = -(-int(self.row_counts.sum()) * self.width // _VALUES_A_GROUP)
        for sentences in np.array_split(order, min(groups, len(order))):
            rows = int(self.row_counts[sentences].sum())
            yield sentences, torch.randn(rows, self.width, generator=draws, device=self._device)
