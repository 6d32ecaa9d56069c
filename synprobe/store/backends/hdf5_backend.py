"""HDF5: chunked, unfiltered datasets, each in a file of its own or all in one.

h5py lays a dataset out once, with every chunk allocated. Chunks are then written and read at
their offsets. So a crash or a full disk never meets the library with a file open, which is
what leaves HDF5 files unreadable.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from synprobe.store.backends import Backend
from synprobe.store.containers import plain_file, read_rows
from synprobe.store.manifest import CARD, MANIFEST, MAX_MANIFEST_BYTES, ArrayInfo

_METADATA_ROOM = 2**16
_CHECKSUMMED_METADATA = ("v110", "v110")


class Hdf5Backend(Backend):
    folder = "arrays"

    def __init__(self, root: Path, *, one_file: bool) -> None:
        super().__init__(root, one_file=one_file)
        self._layouts: dict[str, tuple[Path, list[int]]] = {}

    def create(self, name: str, info: ArrayInfo) -> None:
        path = self.root if self.one_file else self.root / self._file(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not self.one_file:
            path.unlink(missing_ok=True)
        _require_room(path, len(info.hashes) * info.chunk_bytes)
        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        with h5py.File(path, "a", libver=_CHECKSUMMED_METADATA, locking=False) as file:
            chunks = (info.chunk_rows, info.shape[1])
            file.create_dataset(
                name, info.shape, info.dtype, chunks=chunks, dcpl=early, fill_time="never"
            )
        self._layouts.pop(name, None)

    def write_chunk(self, name: str, info: ArrayInfo, chunk: int, rows: NDArray[Any]) -> None:
        path, offsets = self._layout(name, info)
        with path.open("r+b") as file:
            file.seek(offsets[chunk])
            file.write(rows.data)

    def read_chunk(self, name: str, info: ArrayInfo, chunk: int) -> NDArray[Any]:
        path, offsets = self._layout(name, info)
        with path.open("rb") as file:
            file.seek(offsets[chunk])
            return read_rows(file, info, chunk)

    def files_of(self, name: str, info: ArrayInfo, chunks: Iterable[int]) -> dict[str, int]:
        return {self._file(name): len(info.hashes) * info.chunk_bytes + _METADATA_ROOM}

    def read_manifest(self) -> bytes:
        with _dataset(self.root, MANIFEST) as dataset:
            if dataset.dtype != np.uint8 or dataset.size > MAX_MANIFEST_BYTES or dataset.chunks:
                raise ValueError(f"its {MANIFEST} is not a plain run of bytes")
            return bytes(dataset[()])

    def finish_file(self, manifest: bytes, card: str) -> None:
        _require_room(self.root, len(manifest))
        with h5py.File(self.root, "a", libver=_CHECKSUMMED_METADATA, locking=False) as file:
            for name, content in ((MANIFEST, manifest), (CARD, card.encode())):
                file[name] = np.frombuffer(content, dtype=np.uint8)

    def _file(self, name: str) -> str:
        return f"{self.folder}/{name}.h5"

    def _layout(self, name: str, info: ArrayInfo) -> tuple[Path, list[int]]:
        if name not in self._layouts:
            path = self.root if self.one_file else plain_file(self.root, self._file(name))
            with _dataset(path, name) as dataset:
                expected = (info.shape, np.dtype(info.dtype), (info.chunk_rows, info.shape[1]))
                if (dataset.shape, dataset.dtype, dataset.chunks) != expected:
                    raise ValueError("its dataset is not the array of the manifest")
                found: list[Any] = []
                dataset.id.chunk_iter(found.append)
            offsets = [chunk.byte_offset for chunk in sorted(found, key=lambda c: c.chunk_offset)]
            size = path.stat().st_size
            if len(offsets) != len(info.hashes) or len(offsets) * info.chunk_bytes > size:
                raise ValueError("its file does not hold every chunk")
            self._layouts[name] = path, offsets
        return self._layouts[name]


@contextmanager
def _dataset(path: Path, name: str) -> Iterator[Any]:
    """Only a dataset whose bytes lie unfiltered in this very file."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            node = file
            for part in name.split("/"):
                link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
                if not isinstance(link, h5py.HardLink):
                    raise ValueError(f"{name} is missing or is a link")
                node = node[part]
            if (
                not isinstance(node, h5py.Dataset)
                or node.is_virtual
                or node.external
                or node.id.get_create_plist().get_nfilters()
            ):
                raise ValueError(
                    f"{name} is not a plain dataset: it is virtual, external or filtered"
                )
            yield node
    except (KeyError, RuntimeError, TypeError) as error:
        raise ValueError(str(error)) from None


def _require_room(path: Path, size: int) -> None:
    """Meet a full disk or a limit on file size here, where it is an ordinary error."""
    with tempfile.TemporaryFile(dir=path.parent) as file:
        file.write(bytes(_METADATA_ROOM))
        file.truncate(size + _METADATA_ROOM + (path.stat().st_size if path.exists() else 0))
