"""The files of a cache, in a folder or a zip. A cache may be a stranger's, so no link is
followed and no file is read past the size that is expected of it."""

import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from synprobe.store.manifest import ArrayInfo

# Before each member of a zip. It ends with the lengths of the name and the extra field after it.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, KeyError, EOFError, RuntimeError)


def plain_file(root: Path, name: str) -> Path:
    path = root
    for part in name.split("/"):
        path /= part
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            raise ValueError(f"{path.relative_to(root)} is a link, and a cache may hold none")
    if not stat.S_ISREG(mode):
        raise ValueError(f"{name} is not a plain file")
    return path


class Container:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._zip: zipfile.ZipFile | None = None

    @contextmanager
    def open(self, name: str) -> Iterator[tuple[IO[bytes], int]]:
        """A member and its size. Every kind of damage is an OSError or a ValueError."""
        if self._root.is_dir():
            path = plain_file(self._root, name)
            with path.open("rb") as file:
                yield file, path.stat().st_size
            return
        try:
            self._zip = self._zip or zipfile.ZipFile(self._root)
            member = self._zip.getinfo(name)
            if member.compress_type == zipfile.ZIP_STORED:
                # Read in place: zipfile's CRC is ten times slower than our own checks.
                with self._root.open("rb") as file:
                    file.seek(member.header_offset)
                    lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
                    file.seek(sum(lengths), os.SEEK_CUR)
                    yield file, member.file_size
            elif member.compress_type == zipfile.ZIP_DEFLATED:
                with self._zip.open(member) as inflated:
                    yield inflated, member.file_size
            else:  # Python inflates the other methods without a bound
                raise ValueError(f"{name} is neither stored nor deflated")
        except _ZIP_ERRORS as error:
            raise ValueError(str(error)) from None

    def read(self, name: str, limit: int) -> bytes:
        with self.open(name) as (file, size):
            if size > limit:
                raise ValueError(f"{name} is larger than {limit:,} bytes")
            return file.read(size)


def read_rows(file: Any, info: ArrayInfo, chunk: int) -> NDArray[Any]:
    """A chunk's rows from where the file stands, without the padding of a last chunk."""
    span = info.rows_of(chunk)
    rows = np.empty((span.stop - span.start, info.shape[1]), dtype=info.dtype)
    if file.readinto(rows.data.cast("B")) != rows.nbytes:
        raise ValueError("it is cut short")
    return rows
