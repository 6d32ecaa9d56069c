"""A finished cache, in a folder or in one file. Every chunk is checked as it is read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from synprobe.errors import CacheError, as_message
from synprobe.progress import progress_bar
from synprobe.store.alignment import Alignment, Indices
from synprobe.store.backends import FILE_BACKENDS, Backend, backend_class
from synprobe.store.containers import Container
from synprobe.store.files import digest
from synprobe.store.manifest import (
    MANIFEST,
    MAX_MANIFEST_BYTES,
    ArrayInfo,
    Manifest,
    decode_manifest,
)
from synprobe.store.validation import check_alignment, check_manifest, check_sentences
from synprobe.syntax.treebank import deserialise_sentences
from synprobe.syntax.trees import Sentence

UNFINISHED_SUFFIX = ".unfinished"
# Vectors hardly compress, so a file that claims to hold much more than its size is lying.
_MOST_EXPANSION = 32
_ADVICE = "; to mend it, extract, import or pull it again"


class DamagedChunkError(CacheError):
    """A chunk that is missing, or is not what the manifest lists."""


class DamagedManifestError(CacheError):
    """A manifest that cannot be read, though its version is one that we know."""


@contextmanager
def reading(
    what: str, error_type: type[CacheError] = CacheError, advice: str = ""
) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        if as_message(error):  # the machine's fault, not the file's
            raise
        reason = "its file is missing" if isinstance(error, FileNotFoundError) else error
        raise error_type(f"{what} is damaged ({reason}){advice}") from None


def read_checked(backend: Backend, name: str, info: ArrayInfo, chunk: int) -> NDArray[Any]:
    with reading(f"chunk {chunk} of {name} in {backend.root}", DamagedChunkError, _ADVICE):
        rows = backend.read_chunk(name, info, chunk)
        if digest(rows) != info.hashes[chunk]:
            raise ValueError("its checksum differs")
        return rows


def parse_manifest(content: bytes, source: object) -> Manifest:
    with reading(f"the manifest of {source}", DamagedManifestError, _ADVICE):
        manifest = decode_manifest(content, source)
        check_manifest(manifest)
        return manifest


class Cache:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.one_file = self.path.is_file() and self.path.suffix.lower() in FILE_BACKENDS
        if not self.one_file and not (self.path / MANIFEST).exists():
            if (
                Path(f"{self.path}{UNFINISHED_SUFFIX}").exists()
                or self.path.suffix == UNFINISHED_SUFFIX
            ):
                raise CacheError(f"{path} is unfinished; run the command that began it again")
            raise CacheError(f"{path} is not a cache: a folder with a {MANIFEST}, a .zip or a .h5")
        with reading(f"the manifest of {path}", DamagedManifestError, _ADVICE):
            if self.one_file:
                content = self.backend.read_manifest()
            else:
                content = Container(self.path).read(MANIFEST, MAX_MANIFEST_BYTES)
        self.manifest = parse_manifest(content, self.path)
        if self.one_file and self.manifest.size > _MOST_EXPANSION * self.path.stat().st_size:
            raise CacheError(f"{path} is damaged: it is far too small for the arrays that it lists")
        # Text arrays that a shared cache leaves out, made again from the user's own treebank
        self.supplied: dict[str, NDArray[Any]] = {}
        self._sentences: dict[str, list[Sentence]] = {}

    @cached_property
    def backend(self) -> Backend:
        name = FILE_BACKENDS[self.path.suffix.lower()] if self.one_file else self.manifest.backend
        return backend_class(name)(self.path, one_file=self.one_file)

    def info(self, name: str) -> ArrayInfo:
        if name not in self.manifest.arrays:
            if len(self.manifest.treebank.splits) == 1 and "/test/" not in name:
                raise CacheError(f"{self.path} holds a test split alone; give it as --test-cache")
            raise CacheError(f"{self.path} does not hold {name}")
        return self.manifest.arrays[name]

    def chunk(self, name: str, chunk: int) -> NDArray[Any]:
        return read_checked(self.backend, name, self.info(name), chunk)

    def array(self, name: str) -> NDArray[Any]:
        if name in self.supplied:
            return self.supplied[name]
        return np.concatenate([self.chunk(name, c) for c in self.info(name).chunks])

    def verify(self) -> list[str]:
        """Read everything, and describe each part that is damaged."""
        checks: list[Callable[[], object]] = [
            partial(self.chunk, name, chunk)
            for name, info in self.manifest.arrays.items()
            for chunk in info.chunks
        ]
        for split in self.manifest.treebank.splits:
            readers = (self.sentences, self.pieces) if self.manifest.holds_treebank else ()
            checks += [partial(read, split) for read in (self.alignment, *readers)]
        damage = []
        with progress_bar("verify", total=len(checks), unit="parts") as bar:
            for check in checks:
                try:
                    check()
                except CacheError as error:
                    damage.append(str(error).removesuffix(_ADVICE))
                bar.update(1)
        return list(dict.fromkeys(damage))

    def sentences(self, split: str) -> list[Sentence]:
        if split not in self._sentences:
            with reading(f"the {split} text of {self.path}"):
                sentences = deserialise_sentences(self.array(f"text/{split}/sentences").tobytes())
                check_sentences(sentences, self.alignment(split), self.manifest.treebank.kinds)
            self._sentences[split] = sentences
        return self._sentences[split]

    def alignment(self, split: str) -> Alignment:
        alignment = Alignment(
            *(self.array(f"alignment/{split}/{x}") for x in ("sentences", "words"))
        )
        with reading(f"the {split} alignment of {self.path}"):
            check_alignment(alignment, self.manifest, split)
        return alignment

    def token_ids(self, split: str) -> Indices:
        return self.array(f"text/{split}/token_ids")[:, 0]

    def pieces(self, split: str) -> dict[int, str]:
        """How the tokenizer spells each of the split's token ids."""
        content = self.array(f"text/{split}/pieces").tobytes()
        with reading(f"the {split} text of {self.path}"):
            pieces = dict(msgspec.json.decode(content, type=list[tuple[int, str]]))
            if not pieces.keys() >= set(np.unique(self.token_ids(split)).tolist()):
                raise ValueError("a token has no spelling")
        return pieces
