"""From batches of rows to chunks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from synprobe.store.writer import CacheWriter


class RowSink:
    """Gathers rows that arrive in order into whole chunks, and writes those that are missing."""

    def __init__(self, writer: CacheWriter, name: str) -> None:
        self.info = writer.manifest.arrays[name]
        self.name = name
        self._writer = writer
        self._missing = writer.missing_chunks(name)
        self._parts: list[NDArray[Any]] = []

    def wants(self, start: int, stop: int) -> bool:
        return not self._missing.isdisjoint(self.info.chunks_over(start, stop))

    def add(self, start: int, rows: NDArray[Any]) -> None:
        stop = start + len(rows)
        for chunk in sorted(self._missing.intersection(self.info.chunks_over(start, stop))):
            span = self.info.rows_of(chunk)
            self._parts.append(rows[max(span.start - start, 0) : span.stop - start])
            if stop >= span.stop:
                self._writer.write_chunk(self.name, chunk, np.concatenate(self._parts))
                self._parts = []
