"""Rows that stay in memory, for sentences that no cache holds."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from synprobe.extract.dump import suits_float16
from synprobe.extract.passes import Batch, Job, batches_of
from synprobe.extract.tokens import TokenisedSplit
from synprobe.specs.values import Pool


class MemoryDump:
    """A destination whose `rows` are, by layer, float32 arrays laid out as a cache's are."""

    def __init__(
        self, name: str, split: TokenisedSplit, layers: Iterable[int], pool: Pool | None
    ) -> None:
        self.name, self.pool = name, pool
        self.batch_tokens: int | None = None
        self.rows: dict[int, NDArray[np.float32]] = {}
        self.too_wide: set[int] = set()  # the layers that float16 cannot hold
        self._split = split
        self._done = dict.fromkeys(layers, 0)  # rows

    def jobs(self, batch_tokens: int) -> list[Job]:
        jobs = []
        for batch in batches_of(self._split, batch_tokens, self.pool):
            if layers := [layer for layer, done in self._done.items() if done < batch.stop]:
                dtypes = dict.fromkeys(layers, torch.float32)
                jobs.append(Job(batch, dtypes, partial(self._store, batch)))
        return jobs

    def cut_batches(self, batch_tokens: int) -> None:
        self.batch_tokens, self._done = batch_tokens, dict.fromkeys(self._done, 0)

    def _store(self, batch: Batch, layer: int, rows: Tensor, peak: Tensor) -> None:
        if not suits_float16(peak, f"layer {layer}"):
            self.too_wide.add(layer)
        if layer not in self.rows:
            count = len(self._split.alignment.words if self.pool else self._split.ids)
            self.rows[layer] = np.empty((count, rows.shape[1]), np.float32)
        self.rows[layer][batch.start : batch.stop] = rows.numpy()
        self._done[layer] = batch.stop
