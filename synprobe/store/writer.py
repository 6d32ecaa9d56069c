"""Writing a cache: chunks first, the manifest last, one writer at a time.

Work in progress is listed in a journal, never in the manifest. The journal is a hint only: a
chunk counts as done when it reads back with the hash that is listed for it.
"""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from synprobe.errors import CacheError, SynprobeError
from synprobe.progress import notice
from synprobe.store.backends import backend_class
from synprobe.store.cache import UNFINISHED_SUFFIX, DamagedChunkError, read_checked, reading
from synprobe.store.claims import claimant, claimants, set_claimants
from synprobe.store.files import format_size, write_whole
from synprobe.store.listings import JOURNAL, publish, published, read_listing
from synprobe.store.manifest import ArrayInfo, Dtype, Manifest, encode_manifest, is_same_twin
from synprobe.store.sealing import Key
from synprobe.store.usage import in_use, keeping_users_out, locked
from synprobe.syntax.treebank import deserialise_sentences

_JOURNAL_SECONDS = 5

Due = Callable[[str, ArrayInfo], set[int]]


class CacheWriter:
    """Starts or resumes a cache, or adds to and mends a finished one. Get one from `writing`."""

    def __init__(self, path: Path, wanted: Manifest, *, backend: str | None) -> None:
        self.path = path
        is_new = not path.exists() or (path.is_dir() and not any(path.iterdir()))
        self._folder = Path(f"{path}{UNFINISHED_SUFFIX}") if is_new else path
        self._published = None if is_new else published(path, wanted, backend)
        _require_no_links(self._folder)
        journal = self._read_journal(wanted.identity, backend)
        self._is_fresh = is_new and journal is None
        sweep, earlier = claimant.get(), claimants(self._folder)
        self._claimants = earlier | {sweep} if sweep and (earlier or self._is_fresh) else set()
        self._record_claim()
        base = (
            self._published
            or journal
            or msgspec.structs.replace(wanted, backend=backend or wanted.backend)
        )
        self._begun = dict(journal.arrays) if journal else {}
        self.manifest = msgspec.structs.replace(
            base,
            arrays=dict(self._published.arrays) if self._published else {},
            twins=(journal.twins if journal else {}) | base.twins,
            batch_tokens=base.batch_tokens | (journal.batch_tokens if journal else {}),
        )
        unsealed = next((m for m in (base, journal, wanted) if m and not m.seal), None)
        if unsealed and base.seal:  # what is added in the open leaves nothing to withhold
            self.manifest.seal, self.manifest.treebank = None, unsealed.treebank
            self.manifest.version = unsealed.version
        self._backend = backend_class(base.backend)(self._folder, one_file=False)
        # Which of an array's chunks are this writer's to write
        self.due: Due = lambda name, info: set(info.chunks)
        self._declared: set[str] = set()
        self._to_create: set[str] = set()
        self._journal_time = time.monotonic()

    def declare(self, name: str, planned: ArrayInfo, *, force: bool = False) -> None:
        """Ask for an array. Those of its chunks that are there and sound are kept."""
        self._declared.add(name)
        known = self.manifest.arrays.get(name) or self._begun.get(name)
        if known is None or force:
            self.restart(name, planned)
            return
        hashes = [
            hash_ if hash_ and self._is_sound(name, known, c) else ""
            for c, hash_ in enumerate(known.hashes)
        ]
        if any(hashes):
            self.manifest.arrays[name] = msgspec.structs.replace(
                known, hashes=hashes, seals=list(known.seals)
            )
        else:
            self.restart(name, known)

    def restart(self, name: str, layout: ArrayInfo) -> None:
        self.manifest.arrays[name] = layout.emptied()
        self._to_create.add(name)

    def claim_twin(self, feature_set: str, sample: Sequence[float]) -> None:
        """One seed can give other weights under another torch, and the two must never mix."""
        known = self.manifest.twins.setdefault(feature_set, list(sample))
        if not is_same_twin(known, list(sample)):
            raise CacheError(
                f"{self.path} holds another random model as {feature_set}, made under other "
                "library versions; choose another --seed"
            )

    def give_up_claim(self) -> None:
        """The cache now holds a user's own work, so no sweep may delete it."""
        self._claimants = set()
        self._record_claim()

    def missing_chunks(self, name: str) -> set[int]:
        info = self.manifest.arrays[name]
        return {chunk for chunk in self.due(name, info) if not info.hashes[chunk]}

    def bytes_to_write(self) -> int:
        arrays = self.manifest.arrays
        return sum(len(self.missing_chunks(name)) * arrays[name].chunk_bytes for name in arrays)

    def require_space(self) -> None:
        require_space(self.path.parent, self.bytes_to_write())

    def write_chunk(self, name: str, chunk: int, rows: NDArray[Any], seal: str = "") -> None:
        info = self.manifest.arrays[name]
        if name in self._to_create:
            self._begin(name, info)
        rows = np.ascontiguousarray(rows, dtype=info.dtype)
        self._backend.write_chunk(name, info, chunk, rows)
        info.record(chunk, rows, seal)
        if time.monotonic() - self._journal_time >= _JOURNAL_SECONDS:
            self.write_journal()

    def put(self, name: str, rows: NDArray[Any]) -> None:
        self.declare(
            name, ArrayInfo.planned(len(rows), rows.shape[1], cast(Dtype, rows.dtype.name))
        )
        for chunk in self.missing_chunks(name):
            self.write_chunk(name, chunk, rows[self.manifest.arrays[name].rows_of(chunk)])

    def write_journal(self) -> None:
        if self._folder.exists():
            self._record_claim()
            listed = msgspec.structs.replace(
                self.manifest, arrays=self._begun | self.manifest.arrays
            )
            write_whole(self._folder / JOURNAL, encode_manifest(listed))
        self._journal_time = time.monotonic()

    def commit(self) -> None:
        assert not self.bytes_to_write(), "a manifest lists whole arrays only"
        self._unseal()
        for pattern in (".*.tmp", "*.partial"):  # of writes that a crash cut short
            for stray in list(self._folder.rglob(pattern)):
                stray.unlink()
        self._record_claim()
        publish(self._folder, self.manifest)
        if self._folder != self.path:
            with suppress(FileNotFoundError):
                self.path.rmdir()
            self._folder = self._folder.rename(self.path)
        # The journal stays if it lists work that this command did not ask for.
        if self._begun.keys() <= self.manifest.arrays.keys():
            (self._folder / JOURNAL).unlink(missing_ok=True)

    def discard(self) -> None:
        """Remove what this writer began, unless earlier work lies there too."""
        if self._is_fresh:
            shutil.rmtree(self._folder, ignore_errors=True)

    def holds_vectors(self) -> bool:
        arrays = self.manifest.arrays.items()
        return any(any(info.hashes) for name, info in arrays if name.startswith(("frz/", "rnd-")))

    def _record_claim(self) -> None:
        if self._folder.exists() and claimants(self._folder) != self._claimants:
            set_claimants(self._folder, self._claimants)

    def _unseal(self) -> None:
        """Once a cache holds its treebank, the arrays that were asked for lose their seals. Others
        keep theirs, since after a crash only their own source could mend them."""
        arrays, treebank = self.manifest.arrays, self.manifest.treebank
        names = {name for name in self._declared if arrays[name].seals}
        if not names or not self.manifest.holds_treebank:
            return
        with keeping_users_out(self.path, count_own=False) as unused:
            if not unused and self._published:
                names -= self._published.arrays.keys()
        texts = {split: self._stored(f"text/{split}/sentences") for split in treebank.splits}
        with reading(f"the text of {self.path}"):
            splits = {s: deserialise_sentences(b"".join(text)) for s, text in texts.items()}
        key = Key.of(splits, treebank.kinds)
        self.write_journal()  # it lists what the manifest is about to drop
        for name in sorted(names):
            self._unlist(name)
            info = arrays[name]
            for chunk in [chunk for chunk in info.chunks if info.seal_of(chunk)]:
                sealed = read_checked(self._backend, name, info, chunk)
                info.hashes[chunk] = ""  # so that one whose seal is broken is fetched again
                place = self.manifest.place_of(name, chunk)
                with reading(f"chunk {chunk} of {name} for {self.path}", DamagedChunkError):
                    rows = key.open_rows(sealed, place, info.seal_of(chunk))
                self.write_chunk(name, chunk, rows)

    def _stored(self, name: str) -> Iterator[bytes]:
        info = self.manifest.arrays[name]
        return (read_checked(self._backend, name, info, chunk).tobytes() for chunk in info.chunks)

    def _begin(self, name: str, info: ArrayInfo) -> None:
        self._unlist(name)
        self._backend.create(name, info)
        self._to_create.remove(name)

    def _unlist(self, name: str) -> None:
        if self._published and name in self._published.arrays:
            # Unlisted while it is rewritten, so that a crash leaves a smaller but valid cache.
            del self._published.arrays[name]
            publish(self._folder, self._published)

    def _is_sound(self, name: str, info: ArrayInfo, chunk: int) -> bool:
        with suppress(DamagedChunkError):
            read_checked(self._backend, name, info, chunk)
            return True
        return False

    def _read_journal(self, identity: str, backend: str | None) -> Manifest | None:
        if (journal := read_listing(self._folder / JOURNAL)) is None:
            return None
        if journal.identity != identity or backend not in (None, journal.backend):
            raise CacheError(
                f"{self._folder} holds unfinished work on another cache; "
                "finish that, or remove it with `synprobe cache rm`"
            )
        notice("Carrying on from where an earlier run stopped.")
        return journal


def require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise CacheError(
            f"the cache needs {format_size(needed)} but {folder} has {format_size(free)} free; "
            "use fewer layers (--layer) or another disk"
        )


def _require_no_links(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        if path.is_symlink():
            raise CacheError(f"{path} is a link, and a cache may hold none")


@contextmanager
def writing(path: Path, manifest: Manifest, *, backend: str | None = None) -> Iterator[CacheWriter]:
    """`backend` insists on one. Without it an existing cache keeps its own."""
    with _journalled(path, manifest, backend) as writer:
        yield writer
        writer.commit()


@contextmanager
def writing_part(path: Path, manifest: Manifest, due: Due) -> Iterator[CacheWriter]:
    """Some chunks alone, which stay an unfinished cache."""
    with _journalled(path, manifest, None) as writer:
        writer.due = due
        yield writer
        writer.write_journal()


@contextmanager
def _journalled(path: Path, manifest: Manifest, backend: str | None) -> Iterator[CacheWriter]:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with in_use(path), locked(path):
        writer = CacheWriter(path, manifest, backend=backend)
        try:
            yield writer
        except BaseException as error:
            if isinstance(error, SynprobeError) and not writer.holds_vectors():
                writer.discard()  # the same command may only fail again
            with suppress(OSError, MemoryError):
                writer.write_journal()
            raise
