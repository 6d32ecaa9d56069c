"""What a remote place already holds, and whether a push may add to it."""

import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import msgspec

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.store.backends import BACKENDS, backend_class
from synprobe.store.cache import parse_manifest, reading
from synprobe.store.containers import Container
from synprobe.store.manifest import CARD, MANIFEST, MAX_MANIFEST_BYTES, Manifest
from synprobe.store.remotes import Remote
from synprobe.store.sealing import new_salt

# Written before the first sealed array. It tells an interrupted sealed push from an unsealed
# one, and gives later pushes the salt with which they can skip the files that are there.
SEAL_NOTE = "seal.json"
_FEWEST_FILES = "hdf5"  # one for each array


class _SealNote(msgspec.Struct):
    salt: bytes | None  # None once an unsealed push has begun here


class Destination:
    def __init__(self, remote: Remote, address: str) -> None:
        self._remote = remote
        self._address = address
        try:
            self._there: Manifest | None = remote_manifest(remote, address)
        except FileNotFoundError:
            self._there = None
        if self._there is None and _content(remote, CARD) is not None:
            raise CacheError(f"{address} has a {CARD} of its own; push to an empty place")
        with reading(f"the {SEAL_NOTE} of {address}"):
            note = _content(remote, SEAL_NOTE)
            self._note = None if note is None else msgspec.json.decode(note, type=_SealNote)
        self.salt = (self._note and self._note.salt) or new_salt()

    def backend_for(self, whole: Manifest) -> str:
        """The one in use there; else the cache's own, unless all of it would be too many files."""
        if self._there:
            return self._there.backend
        return _FEWEST_FILES if self._excess(whole) else whole.backend

    def require_fit(self, manifest: Manifest) -> None:
        there, address = self._there, self._address
        twins = manifest.twins.items()
        if there and (
            there.identity != manifest.identity or any(there.twins.get(n, t) != t for n, t in twins)
        ):
            raise CacheError(f"{address} holds another cache; push to an empty place")
        if manifest.seal and self._holds_unsealed():
            raise CacheError(
                f"{address} holds files of a cache that is not sealed, which give the treebank's "
                "text away; push the sealed cache to a new, empty place"
            )
        if there and there.seal and not manifest.seal and there.arrays.keys() - manifest.arrays:
            raise CacheError(
                f"{address} holds sealed vectors that this push would not replace; "
                "add --without-treebank, or push to an empty place"
            )
        if excess := self._excess(self.merged(manifest)):
            raise CacheError(f"{address} would hold {excess}; push to an empty place")

    def begin(self, *, sealed: bool) -> None:
        """Call this before any array is sent."""
        was_sealed = (self._note and self._note.salt) or (self._there and self._there.seal)
        if was_sealed and not sealed:
            notice(f"{self._address} was sealed, and will no longer be.")
        note = _SealNote(self.salt if sealed else None)
        if (sealed or was_sealed) and note != self._note:
            self._remote.write(SEAL_NOTE, msgspec.json.encode(note))

    def merged(self, manifest: Manifest) -> Manifest:
        """All that the place holds after a push of `manifest`."""
        if (there := self._there) is None:
            return manifest
        return msgspec.structs.replace(
            manifest, arrays=there.arrays | manifest.arrays, twins=there.twins | manifest.twins
        )

    def _holds_unsealed(self) -> bool:
        if (self._there and not self._there.seal) or (self._note and not self._note.salt):
            return True
        folders = tuple(f"{backend_class(name).folder}/" for name in BACKENDS)
        arrays = [name for name in self._remote.files() if name.startswith(folders)]
        if self._there is None and self._note is None:
            return bool(arrays)  # of an unsealed push that was cut short
        return any("/text/" in name for name in arrays)

    def _excess(self, manifest: Manifest) -> str | None:
        if (limits := self._remote.limits) is None:
            return None
        files = [PurePosixPath(name) for name in files_of(manifest)]
        if (count := len(files) + len((MANIFEST, CARD, SEAL_NOTE))) >= limits.files:
            return f"{count:,} files, where fewer than {limits.files:,} are advised"
        entries = {entry for file in files for entry in (file, *file.parents[:-1])}
        if (count := max(Counter(entry.parent for entry in entries).values())) >= limits.entries:
            return f"{count:,} entries in a folder, where fewer than {limits.entries:,} are advised"
        return None


def files_of(manifest: Manifest, names: Iterable[str] | None = None) -> list[str]:
    """The files in a cache's folder that hold these arrays, by default all."""
    backend = backend_class(manifest.backend)(Path(), one_file=False)
    arrays = {name: manifest.arrays[name] for name in names or manifest.arrays}
    return sorted({f for n, info in arrays.items() for f in backend.files_of(n, info, info.chunks)})


def remote_manifest(remote: Remote, address: str) -> Manifest:
    """Raises FileNotFoundError if there is none."""
    if (content := _content(remote, MANIFEST)) is None:
        raise FileNotFoundError(f"{address}/{MANIFEST}")
    return parse_manifest(content, address)


def _content(remote: Remote, name: str) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            remote.fetch(name, Path(folder), MAX_MANIFEST_BYTES)
        except FileNotFoundError:
            return None
        with reading(f"the remote {name}"):
            return Container(Path(folder)).read(name, MAX_MANIFEST_BYTES)
