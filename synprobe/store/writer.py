"""Writing a cache: chunks first, the manifest last, one writer at a time."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.store.backends import open_backend
from synprobe.store.cache import UNFINISHED_SUFFIX, Cache, DamagedChunkError, read_checked
from synprobe.store.files import digest, format_size, to_json, write_whole
from synprobe.store.manifest import MANIFEST, ArrayInfo, Dtype, Manifest


class CacheWriter:
    """Starts a cache, or adds to and mends a finished one. Get one from `writing`."""

    def __init__(self, path: Path, manifest: Manifest, *, force: bool) -> None:
        self.path = path
        self._force = force
        self._is_new = not path.exists() or (path.is_dir() and not any(path.iterdir()))
        if not self._is_new:
            manifest = _same_cache(path, manifest)
        self.manifest = msgspec.structs.replace(manifest, arrays=dict(manifest.arrays))
        self._folder = Path(f"{path}{UNFINISHED_SUFFIX}") if self._is_new else path
        self._backend = open_backend(manifest.backend, self._folder, writable=True)
        self._to_create: set[str] = set()

    def declare(self, name: str, rows: int, width: int, dtype: Dtype) -> None:
        """Ask for an array. Those of its chunks that are there and sound are kept."""
        info = self.manifest.arrays.get(name)
        if info is None:
            self.restart(name, rows, width, dtype)
            return
        for chunk in range(len(info.hashes)):
            try:
                read_checked(self._backend, name, info, chunk)
            except DamagedChunkError:
                info.hashes[chunk] = ""
        if self._force or not any(info.hashes):
            self.restart(name, rows, width, info.dtype)

    def restart(self, name: str, rows: int, width: int, dtype: Dtype) -> None:
        self.manifest.arrays[name] = ArrayInfo.planned(rows, width, dtype)
        self._to_create.add(name)

    def missing_chunks(self, name: str) -> set[int]:
        return {chunk for chunk, known in enumerate(self.manifest.arrays[name].hashes) if not known}

    def bytes_to_write(self) -> int:
        arrays = self.manifest.arrays.values()
        return sum(info.hashes.count("") * info.chunk_rows * info.row_bytes for info in arrays)

    def require_space(self) -> None:
        needed, free = self.bytes_to_write(), shutil.disk_usage(self.path.parent).free
        if needed > free:
            raise CacheError(
                f"the cache needs {format_size(needed)} but {self.path.parent} has "
                f"{format_size(free)} free; use fewer layers (--layer), word rows (--pool) "
                "or another disk (--workspace)"
            )

    def write_chunk(self, name: str, chunk: int, rows: NDArray[Any]) -> None:
        info = self.manifest.arrays[name]
        if name in self._to_create:
            self._backend.create(name, info)
            self._to_create.remove(name)
        rows = np.ascontiguousarray(rows, dtype=info.dtype)
        self._backend.write_chunk(name, info, chunk, rows)
        info.hashes[chunk] = digest(rows)

    def put(self, name: str, rows: NDArray[Any]) -> None:
        self.declare(name, rows.shape[0], rows.shape[1], cast(Dtype, rows.dtype.name))
        for chunk in self.missing_chunks(name):
            self.write_chunk(name, chunk, rows[self.manifest.arrays[name].rows_of(chunk)])

    def commit(self) -> None:
        assert not self.bytes_to_write(), "a manifest lists whole arrays only"
        write_whole(self._folder / MANIFEST, to_json(self.manifest))
        if self._is_new:
            with suppress(FileNotFoundError):
                self.path.rmdir()
            self._folder.rename(self.path)

    def discard(self) -> None:
        if self._is_new:
            shutil.rmtree(self._folder, ignore_errors=True)


def _same_cache(path: Path, wanted: Manifest) -> Manifest:
    found = Cache(path).manifest
    if found.identity != wanted.identity:
        raise CacheError(
            f"{path} holds another cache ({found.model.name} on {found.treebank.name}, "
            f"{found.precision}, {found.spacing}); choose another --cache"
        )
    return found


@contextmanager
def writing(path: Path, manifest: Manifest, *, force: bool = False) -> Iterator[CacheWriter]:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notice(f"Waiting for another process that is writing {path}.")
        lock.acquire()
    try:
        writer = CacheWriter(path, manifest, force=force)
        try:
            yield writer
        except BaseException:
            writer.discard()
            raise
        writer.commit()
    finally:
        lock.release()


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
