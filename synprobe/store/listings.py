"""The files that say what a cache's folder holds: manifest, spare manifest and journal."""

from contextlib import suppress
from pathlib import Path

import msgspec

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.store.backends import BACKENDS, backend_class
from synprobe.store.cache import Cache, DamagedManifestError, parse_manifest
from synprobe.store.containers import Container
from synprobe.store.files import write_whole
from synprobe.store.manifest import MANIFEST, MAX_MANIFEST_BYTES, Manifest, encode_manifest

JOURNAL = "journal.json"
SPARE_MANIFEST = "manifest.spare"  # so that a damaged manifest does not cost the vectors


def read_listing(path: Path) -> Manifest | None:
    """None if it is absent or damaged."""
    if not path.exists():
        return None
    with suppress(FileNotFoundError, ValueError, CacheError):
        return parse_manifest(Container(path.parent).read(path.name, MAX_MANIFEST_BYTES), path)
    return None


def publish(folder: Path, manifest: Manifest) -> None:
    content = encode_manifest(manifest)
    names = (MANIFEST,) if manifest.stored_version == 1 else (MANIFEST, SPARE_MANIFEST)
    for path in (folder / name for name in names):
        if not path.is_file() or path.read_bytes() != content:
            write_whole(path, content)


def published(path: Path, wanted: Manifest, backend: str | None) -> Manifest:
    """The manifest of the finished cache at `path`, which must be the wanted cache."""
    if path.is_file():
        raise CacheError(
            f"{Cache(path).path} is a one-file cache, which cannot change; import it first"
        )
    try:
        found = Cache(path).manifest
    except CacheError as error:
        is_lost = isinstance(error, DamagedManifestError) or not (path / MANIFEST).exists()
        if not is_lost or (stand_in := _stand_in(path, wanted, backend)) is None:
            raise
        notice(f"The manifest of {path} is damaged.")
        found = stand_in
    if wanted.supersedes(found):
        raise CacheError(
            f"{path} was extracted by an earlier synprobe, whose vectors are never mixed with "
            "today's; it can still be probed, so choose another --cache for these"
        )
    if found.identity != wanted.identity or backend not in (None, found.backend):
        raise CacheError(
            f"{path} holds another cache ({found.model.name} on {found.treebank.name}, "
            f"{found.precision}, {found.spacing}, {found.backend}); choose another --cache"
        )
    return found


def _stand_in(path: Path, wanted: Manifest, backend: str | None) -> Manifest | None:
    """For a damaged manifest: its spare; or else an empty one, if this folder is surely that
    of the wanted cache."""
    if spare := read_listing(path / SPARE_MANIFEST):
        return spare
    evidence = path.name.encode()
    with suppress(OSError), (path / MANIFEST).open("rb") as remains:
        evidence += remains.read(200)
    held = [name for name in BACKENDS if (path / backend_class(name).folder).is_dir()]
    if wanted.identity[:10].encode() not in evidence or not held:
        return None
    return msgspec.structs.replace(wanted, backend=backend or held[0], arrays={}, twins={})
