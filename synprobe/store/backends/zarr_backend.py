"""Zarr format 3, uncompressed: hidden states hardly compress."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore

from synprobe.store.backends import Backend
from synprobe.store.manifest import ArrayInfo

FOLDER = "arrays.zarr"


class ZarrBackend(Backend):
    def __init__(self, root: Path, *, writable: bool) -> None:
        super().__init__(root, writable=writable)
        self._store = LocalStore(root / FOLDER, read_only=not writable)
        self._arrays: dict[str, Any] = {}

    def create(self, name: str, info: ArrayInfo) -> None:
        self._arrays[name] = zarr.create_array(
            self._store,
            name=name,
            shape=info.shape,
            chunks=(info.chunk_rows, info.shape[1]),
            dtype=info.dtype,
            compressors=None,
            overwrite=True,
            config={"write_empty_chunks": True},
        )

    def write_chunk(self, name: str, info: ArrayInfo, chunk: int, rows: NDArray[Any]) -> None:
        self._array(name)[info.rows_of(chunk)] = rows

    def read_chunk(self, name: str, info: ArrayInfo, chunk: int) -> NDArray[Any]:
        return np.asarray(self._array(name)[info.rows_of(chunk)])

    def _array(self, name: str) -> Any:
        if name not in self._arrays:
            self._arrays[name] = zarr.open_array(
                self._store, path=name, zarr_format=3, mode="r+" if self.writable else "r"
            )
        return self._arrays[name]
