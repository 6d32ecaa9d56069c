"""A finished cache. Every chunk is checked as it is read."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from synprobe.errors import CacheError
from synprobe.store.alignment import Alignment, Indices
from synprobe.store.backends import Backend, open_backend
from synprobe.store.files import digest
from synprobe.store.manifest import MANIFEST, ArrayInfo, parse_manifest
from synprobe.syntax.treebank import deserialise_sentences
from synprobe.syntax.trees import Sentence

UNFINISHED_SUFFIX = ".unfinished"


class DamagedChunkError(CacheError):
    pass


def read_checked(backend: Backend, name: str, info: ArrayInfo, chunk: int) -> NDArray[Any]:
    try:
        rows = backend.read_chunk(name, info, chunk)
        problem = "" if digest(rows) == info.hashes[chunk] else "its checksum differs"
    except (OSError, ValueError, KeyError, TypeError) as error:
        problem = str(error)
    if problem:
        raise DamagedChunkError(
            f"chunk {chunk} of {name} in {backend.root} is damaged ({problem}); "
            "run the same `synprobe extract` again to mend it"
        )
    return rows


class Cache:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / MANIFEST).is_file():
            if Path(f"{self.path}{UNFINISHED_SUFFIX}").exists():
                raise CacheError(f"{path} is unfinished; run the same `synprobe extract` again")
            raise CacheError(f"{path} is not a cache: it has no {MANIFEST}")
        self.manifest = parse_manifest((self.path / MANIFEST).read_bytes(), self.path)
        self._sentences: dict[str, list[Sentence]] = {}

    @cached_property
    def _backend(self) -> Backend:
        return open_backend(self.manifest.backend, self.path)

    def info(self, name: str) -> ArrayInfo:
        if name not in self.manifest.arrays:
            raise CacheError(f"{self.path} does not hold {name}")
        return self.manifest.arrays[name]

    def chunk(self, name: str, chunk: int) -> NDArray[Any]:
        return read_checked(self._backend, name, self.info(name), chunk)

    def chunks(self, name: str) -> Iterator[NDArray[Any]]:
        return (self.chunk(name, chunk) for chunk in range(len(self.info(name).hashes)))

    def array(self, name: str) -> NDArray[Any]:
        return np.concatenate(list(self.chunks(name)))

    def sentences(self, split: str) -> list[Sentence]:
        if split not in self._sentences:
            content = self.array(f"text/{split}/sentences").tobytes()
            self._sentences[split] = deserialise_sentences(content)
        return self._sentences[split]

    def alignment(self, split: str) -> Alignment:
        return Alignment(*(self.array(f"alignment/{split}/{of}") for of in ("sentences", "words")))

    def token_ids(self, split: str) -> Indices:
        return self.array(f"text/{split}/token_ids")[:, 0]

    def pieces(self, split: str) -> dict[int, str]:
        """How the tokenizer spells each of the split's token ids."""
        return dict(json.loads(self.array(f"text/{split}/pieces").tobytes()))
