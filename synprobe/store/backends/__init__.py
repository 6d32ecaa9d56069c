"""Where arrays lie on disk. Hashes are checked above this level, the same way for all."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from synprobe.errors import require_choice
from synprobe.store.manifest import ArrayInfo

BACKENDS = {"zarr": "zarr_backend.ZarrBackend", "hdf5": "hdf5_backend.Hdf5Backend"}
FILE_BACKENDS = {".zip": "zarr", ".h5": "hdf5"}


class Backend(ABC):
    """`root` is a cache's folder, or else its one file. Reading damaged or foreign content
    raises OSError or ValueError."""

    folder: ClassVar[str]  # holds the arrays inside a cache's folder

    def __init__(self, root: Path, *, one_file: bool) -> None:
        self.root = root
        self.one_file = one_file

    @abstractmethod
    def create(self, name: str, info: ArrayInfo) -> None:
        """Make an empty array, in place of any other of that name."""

    @abstractmethod
    def write_chunk(self, name: str, info: ArrayInfo, chunk: int, rows: NDArray[Any]) -> None: ...

    @abstractmethod
    def read_chunk(self, name: str, info: ArrayInfo, chunk: int) -> NDArray[Any]: ...

    @abstractmethod
    def files_of(self, name: str, info: ArrayInfo, chunks: Iterable[int]) -> dict[str, int]:
        """The files in a cache's folder that these chunks need, with their largest sizes."""

    @abstractmethod
    def read_manifest(self) -> bytes:
        """Of a one-file cache."""

    @abstractmethod
    def finish_file(self, manifest: bytes, card: str) -> None:
        """Complete a one-file cache."""

    def close(self) -> None:  # noqa: B027  (most hold nothing open)
        """Let go of a one-file cache that was being written, whole or not."""


def backend_class(name: str) -> type[Backend]:
    require_choice("format", name, BACKENDS)
    module, class_name = BACKENDS[name].split(".")
    backend: type[Backend] = getattr(import_module(f"{__name__}.{module}"), class_name)
    return backend
