"""A finished cache, in a folder or in one file. Every chunk is checked as it is read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from synprobe.errors import CacheError, as_message
from synprobe.progress import progress_bar
from synprobe.specs.treebank import TreebankSpec, as_treebank_spec
from synprobe.store.alignment import Alignment, Indices
from synprobe.store.backends import FILE_BACKENDS, Backend, backend_class
from synprobe.store.containers import Container
from synprobe.store.files import as_column, digest
from synprobe.store.manifest import (
    MANIFEST,
    MAX_MANIFEST_BYTES,
    ArrayInfo,
    Manifest,
    decode_manifest,
)
from synprobe.store.own_copy import lacking_treebank, load_own_copy, matched
from synprobe.store.sealing import Key
from synprobe.store.validation import check_alignment, check_manifest, check_sentences
from synprobe.syntax.differences import split_difference
from synprobe.syntax.treebank import Treebank, deserialise_sentences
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
        if isinstance(error, OSError) and as_message(error):  # the machine's fault, not the file's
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
    """A cache by its path. A sealed one gives its arrays only after `supply_treebank`."""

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
        """The shape, type and chunks of an array, such as `frz/train/7`."""
        if name not in self.manifest.arrays:
            if len(self.manifest.treebank.splits) == 1 and "/test/" not in name:
                raise CacheError(f"{self.path} holds a test split alone; give it as --test-cache")
            raise CacheError(f"{self.path} does not hold {name}")
        return self.manifest.arrays[name]

    def supply_treebank(self, own_copy: TreebankSpec | str | Path | None) -> Treebank:
        """Give a cache that was shared without its treebank your own copy, which also unseals
        it for this object alone. Another treebank is an error that says where it differs."""
        treebank = load_own_copy(self.manifest, as_treebank_spec(own_copy))
        self.manifest, contents = matched(self.manifest, treebank, self._first_difference)
        self.supplied |= {f"text/{name}/sentences": as_column(c) for name, c in contents.items()}
        return treebank

    def _first_difference(self, split: str, theirs: Sequence[Sentence]) -> str | None:
        """As far as what this cache holds in the open can tell."""
        if len(theirs) != self.manifest.treebank.splits[split].sentences:
            return None  # the counts say more
        if self.manifest.holds_treebank:
            return split_difference(theirs, self._stored_sentences(split))
        if not self.manifest.has_seals:
            for number, words in enumerate(self.alignment(split).word_counts.tolist()):
                if (found := len(theirs[number].words)) != words:
                    return f"sentence {number + 1:,} has {found:,} words, not {words:,}"
        return None

    @property
    def has_text(self) -> bool:
        """Whether it holds its words and trees, or has been given them."""
        return self.manifest.holds_treebank or "text/test/sentences" in self.supplied

    def splits(self) -> dict[str, list[Sentence]]:
        """Every split's sentences, unchecked: the alignment to check them by may be sealed."""
        return {split: self._stored_sentences(split) for split in self.manifest.treebank.splits}

    @cached_property
    def key(self) -> Key:
        return Key.of(self.splits(), self.manifest.treebank.kinds)

    def stored_chunk(self, name: str, chunk: int) -> NDArray[Any]:
        """As it lies on disk, where it may be encrypted."""
        return read_checked(self.backend, name, self.info(name), chunk)

    def chunk(self, name: str, chunk: int) -> NDArray[Any]:
        """One chunk's rows, checked and unsealed."""
        rows = self.stored_chunk(name, chunk)
        if seal := self.info(name).seal_of(chunk):
            with reading(f"chunk {chunk} of {name} in {self.path}", DamagedChunkError):
                return self.key.open_rows(rows, self.manifest.place_of(name, chunk), seal)
        return rows

    def array(self, name: str) -> NDArray[Any]:
        """A whole array, in its stored order. `Vectors` gives a layer by sentence."""
        if name in self.supplied:
            return self.supplied[name]
        return np.concatenate([self.chunk(name, c) for c in self.info(name).chunks])

    def verify(self) -> list[str]:
        """Read everything, and describe each part that is damaged. Without the key, sealed
        chunks are held to their hashes alone."""
        can_open = self.has_text or not self.manifest.has_seals
        checks: list[Callable[[], object]] = [
            partial(self.chunk if can_open else self.stored_chunk, name, chunk)
            for name, info in self.manifest.arrays.items()
            for chunk in info.chunks
        ]
        for split in self.manifest.treebank.splits if can_open else ():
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
        """With their gold trees, in the treebank's order."""
        if split not in self._sentences:
            sentences = self._stored_sentences(split)
            with reading(f"the {split} text of {self.path}"):
                check_sentences(sentences, self.alignment(split), self.manifest.treebank.kinds)
            self._sentences[split] = sentences
        return self._sentences[split]

    def _stored_sentences(self, split: str) -> list[Sentence]:
        if not self.has_text:
            raise lacking_treebank(self.manifest)
        with reading(f"the {split} text of {self.path}"):
            return deserialise_sentences(self.array(f"text/{split}/sentences").tobytes())

    def alignment(self, split: str) -> Alignment:
        """Where the split's sentences and words lie among its rows."""
        alignment = Alignment(
            *(self.array(f"alignment/{split}/{x}") for x in ("sentences", "words"))
        )
        with reading(f"the {split} alignment of {self.path}"):
            check_alignment(alignment, self.manifest, split)
        return alignment

    def token_ids(self, split: str) -> Indices:
        """Of all its sentences, end to end, without special tokens."""
        return self.array(f"text/{split}/token_ids")[:, 0]

    def pieces(self, split: str) -> dict[int, str]:
        """How the tokenizer spells each of the split's token ids."""
        content = self.array(f"text/{split}/pieces").tobytes()
        with reading(f"the {split} text of {self.path}"):
            pieces = dict(msgspec.json.decode(content, type=list[tuple[int, str]]))
            if not pieces.keys() >= set(np.unique(self.token_ids(split)).tolist()):
                raise ValueError("a token has no spelling")
        return pieces
