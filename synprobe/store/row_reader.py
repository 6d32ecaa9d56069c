"""From chunks to the rows of sentences."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from synprobe.store.alignment import Alignment, Indices
from synprobe.store.cache import Cache


class RowReader:
    def __init__(self, cache: Cache, array: str, alignment: Alignment, *, kept_chunks: int) -> None:
        self.info = cache.info(array)
        self._first_rows = alignment.first_rows
        self._counts = alignment.word_counts if cache.manifest.pool else alignment.token_counts
        self._chunk = lru_cache(maxsize=kept_chunks)(partial(cache.chunk, array))

    def rows(self, sentences: Indices) -> NDArray[Any]:
        """Of sentences that are stored one after the other."""
        start = int(self._first_rows[sentences[0]])
        stop = start + int(self._counts[sentences].sum())
        parts = []
        for chunk in self.info.chunks_over(start, stop):
            first = self.info.rows_of(chunk).start
            parts.append(self._chunk(chunk)[max(start - first, 0) : stop - first])
        return np.concatenate(parts)
