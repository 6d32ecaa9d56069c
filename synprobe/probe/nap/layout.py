"""Rows that belong to sentences, in tensors of a few fixed sizes.

oneDNN and MPS build a kernel for each shape of product, which can take longer than the product.
So every count of rows is rounded up, and the last row is repeated to fill the rest.
"""

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import upload
from synprobe.store.alignment import Indices


def rounded(count: int, least: int = 16) -> int:
    """Up to a multiple of `least`, and to one of two sizes an octave; above 512, of four."""
    step = max(least, 2 ** (count - 1).bit_length() // (4 if count <= 512 else 8))
    return -(-count // step) * step


def filled(values: Indices) -> Indices:
    """With the last value repeated up to a rounded length."""
    return values.take(np.arange(rounded(len(values))), mode="clip")


class Layout:
    """Places rows that are grouped by sentence in a grid: [sentences, most rows of one].
    The host knows the counts, so no method waits for the device."""

    def __init__(self, counts: Indices, device: torch.device) -> None:
        self.counts = counts
        self.total, self.width = int(counts.sum()), rounded(int(counts.max()))
        ends = counts.cumsum()
        first, stop = upload(np.stack([ends - counts, ends]), device)
        self._rows = torch.arange(rounded(self.total), device=device).clamp_(max=self.total - 1)
        self.sentence = torch.searchsorted(stop, self._rows, right=True)
        self.rank = self._rows - first.index_select(0, self.sentence)  # within its sentence
        places = first[:, None] + torch.arange(self.width, device=device)
        self.empty = places >= stop[:, None]
        self.row_in = places.clamp_(max=self.total - 1)  # each cell

    def spread(self, rows: Tensor) -> Tensor:
        """The grid, perhaps as a view. Its `empty` cells hold other rows."""
        if len(self.counts) > 1:
            rows = rows.index_select(0, self.row_in.flatten())
        return torch.unflatten(rows, 0, self.row_in.shape)

    def gather(self, grid: Tensor) -> Tensor:
        if len(self.counts) == 1:
            return grid[0]
        return grid.flatten(0, 1).index_select(0, self.sentence * self.width + self.rank)

    def find(self, chosen: Tensor) -> Tensor:
        """Each row's flat place in `chosen`, which has `counts` true cells in each line."""
        return torch.searchsorted(chosen.flatten().cumsum(0), self._rows, right=True)
