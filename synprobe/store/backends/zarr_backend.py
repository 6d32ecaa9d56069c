"""Zarr format 3, uncompressed: hidden states hardly compress.

zarr writes the arrays but does not read them. It would run whatever codec the metadata names,
follow links, and take a missing chunk for zeros. An uncompressed chunk is just its bytes.
"""

import shutil
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from numpy.typing import NDArray

from synprobe.store.backends import Backend
from synprobe.store.containers import Container, read_rows
from synprobe.store.manifest import CARD, MANIFEST, MAX_MANIFEST_BYTES, ArrayInfo

_METADATA = "zarr.json"
_MAX_METADATA_BYTES = 2**16


class _Codec(msgspec.Struct):
    name: str
    configuration: dict[str, Any] = {}


class _Metadata(msgspec.Struct):
    zarr_format: int
    shape: tuple[int, int]
    data_type: str
    chunk_grid: _Codec
    codecs: list[_Codec]


class ZarrBackend(Backend):
    folder = "arrays.zarr"

    def __init__(self, root: Path, *, one_file: bool) -> None:
        super().__init__(root, one_file=one_file)
        self._container = Container(root)
        self._checked: set[str] = set()
        self._arrays: dict[str, Any] = {}
        self._unzipped: dict[str, Any] = {}  # what zarr has written and the zip lacks

    def create(self, name: str, info: ArrayInfo) -> None:
        import zarr

        if not self.one_file:
            shutil.rmtree(self.root / self.folder / name, ignore_errors=True)
            for group in PurePosixPath(name).parents:  # so that a damaged one is written anew
                (self.root / self.folder / group / _METADATA).unlink(missing_ok=True)
        self._checked.discard(name)
        self._arrays[name] = zarr.create_array(
            self._unzipped if self.one_file else self.root / self.folder,
            name=name,
            shape=info.shape,
            chunks=(info.chunk_rows, info.shape[1]),
            dtype=info.dtype,
            compressors=None,
            config={"write_empty_chunks": True},
        )

    def write_chunk(self, name: str, info: ArrayInfo, chunk: int, rows: NDArray[Any]) -> None:
        import zarr

        if name not in self._arrays:
            array = zarr.open_array(self.root / self.folder / name, zarr_format=3, mode="r+")
            self._arrays[name] = array.with_config({"write_empty_chunks": True})
        if not self.one_file:  # zarr would read a short last chunk back, damaged or not
            (self.root / self._chunk_file(name, chunk)).unlink(missing_ok=True)
        self._arrays[name][info.rows_of(chunk)] = rows
        while self._unzipped:
            key, content = self._unzipped.popitem()
            if f"{self.folder}/{key}" not in self._zip.NameToInfo:
                self._zip.writestr(f"{self.folder}/{key}", content.to_bytes())

    def read_chunk(self, name: str, info: ArrayInfo, chunk: int) -> NDArray[Any]:
        if name not in self._checked:
            self._check_metadata(name, info)
            self._checked.add(name)
        with self._container.open(self._chunk_file(name, chunk)) as (file, size):
            if size != info.chunk_bytes:
                raise ValueError(f"it has {size:,} bytes, not {info.chunk_bytes:,}")
            return read_rows(file, info, chunk)

    def files_of(self, name: str, info: ArrayInfo, chunks: Iterable[int]) -> dict[str, int]:
        nodes = (PurePosixPath(name), *PurePosixPath(name).parents)
        files = {str(self.folder / node / _METADATA): _MAX_METADATA_BYTES for node in nodes}
        return files | {self._chunk_file(name, chunk): info.chunk_bytes for chunk in chunks}

    def read_manifest(self) -> bytes:
        return self._container.read(MANIFEST, MAX_MANIFEST_BYTES)

    def finish_file(self, manifest: bytes, card: str) -> None:
        with self._zip as archive:
            archive.writestr(CARD, card)
            archive.writestr(MANIFEST, manifest)

    def close(self) -> None:
        if "_zip" in vars(self):
            with suppress(OSError):  # on a full disk it fails again, and would when collected
                self._zip.close()

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.root, "w")

    def _chunk_file(self, name: str, chunk: int) -> str:
        return f"{self.folder}/{name}/c/{chunk}/0"

    def _check_metadata(self, name: str, info: ArrayInfo) -> None:
        content = self._container.read(f"{self.folder}/{name}/{_METADATA}", _MAX_METADATA_BYTES)
        byte_order = {} if info.dtype == "uint8" else {"endian": "little"}
        grid = _Codec("regular", {"chunk_shape": [info.chunk_rows, info.shape[1]]})
        expected = _Metadata(3, info.shape, info.dtype, grid, [_Codec("bytes", byte_order)])
        if msgspec.json.decode(content, type=_Metadata) != expected:
            raise ValueError(
                f"its {_METADATA} is not the plain, uncompressed array of the manifest"
            )
