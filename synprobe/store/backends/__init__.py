"""Where arrays lie on disk. Hashes are checked above this level, the same way for all."""

from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from synprobe.errors import require_choice
from synprobe.store.manifest import ArrayInfo

BACKENDS = {"zarr": "zarr_backend.ZarrBackend"}


class Backend(ABC):
    def __init__(self, root: Path, *, writable: bool) -> None:
        self.root = root
        self.writable = writable

    @abstractmethod
    def create(self, name: str, info: ArrayInfo) -> None:
        """Make an empty array, in place of any other of that name."""

    @abstractmethod
    def write_chunk(self, name: str, info: ArrayInfo, chunk: int, rows: NDArray[Any]) -> None: ...

    @abstractmethod
    def read_chunk(self, name: str, info: ArrayInfo, chunk: int) -> NDArray[Any]: ...


def open_backend(name: str, root: Path, *, writable: bool = False) -> Backend:
    require_choice("format", name, BACKENDS)
    module, class_name = BACKENDS[name].split(".")
    backend: type[Backend] = getattr(import_module(f"{__name__}.{module}"), class_name)
    return backend(root, writable=writable)
