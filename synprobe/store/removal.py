"""Delete a cache, and nothing else."""

import shutil
from contextlib import suppress
from pathlib import Path

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.store.backends import BACKENDS, backend_class
from synprobe.store.cache import UNFINISHED_SUFFIX, Cache
from synprobe.store.claims import CLAIM, claimants, set_claimants
from synprobe.store.listings import JOURNAL, SPARE_MANIFEST
from synprobe.store.manifest import MANIFEST
from synprobe.store.usage import keeping_users_out, locked
from synprobe.store.workspace import Workspace

_LISTINGS = (MANIFEST, SPARE_MANIFEST, JOURNAL)


def remove_cache(
    name: str | Path, *, workspace: str | Path | None = None, skip_in_use: bool = False
) -> bool:
    """Delete a cache, even a damaged or unfinished one, and say whether it went. Files that are
    not the cache's own stay. A cache that another process is using stays too: that is an
    error, unless `skip_in_use`."""
    space = Workspace(workspace)
    path = space.locate(name)
    if path.is_symlink():
        raise CacheError(f"{path} is a link; name the cache itself")
    path = path.resolve()
    if path.is_file():
        Cache(path).path.unlink()
        return True
    if not _is_cache_folder(path, in_workspace=path.parent == space.caches_folder.resolve()):
        raise CacheError(f"{name} is not a cache, so nothing was removed")
    finished = path.with_name(path.name.removesuffix(UNFINISHED_SUFFIX))
    with keeping_users_out(finished, count_own=skip_in_use) as unused:
        if unused:
            with locked(finished):
                _delete(path)
        elif not skip_in_use:
            raise CacheError(f"another process is using {name}; remove it when that has ended")
    return unused


def remove_claimed(cache: Path, sweep: str) -> bool:
    """`sweep` is done with this cache. Delete it if a sweep made it, no other sweep still needs
    it and no process is using it; and say whether it went."""
    path = cache.resolve()
    if sweep not in claimants(path):
        return False
    with keeping_users_out(path, count_own=True) as unused:
        if unused and claimants(path) == {sweep}:  # writers count as users, so none is at work
            _delete(path)
            return True
    with locked(path):
        if others := claimants(path) - {sweep}:
            set_claimants(path, others)
    notice(f"Kept {path}: it is still in use.")
    return False


def _delete(path: Path) -> None:
    for file in (CLAIM, *_LISTINGS):  # first, so that half a cache is never taken for one
        (path / file).unlink(missing_ok=True)
        for stray in path.glob(f".{file}.*.tmp"):
            stray.unlink()
    for folder in (path / backend_class(backend).folder for backend in BACKENDS):
        if folder.is_symlink():
            folder.unlink()
        elif folder.is_dir():
            shutil.rmtree(folder)
    try:
        path.rmdir()
    except OSError:
        notice(f"Left {path} in place: it holds files that are no part of the cache.")


def _is_cache_folder(path: Path, *, in_workspace: bool) -> bool:
    for file in _LISTINGS:
        with suppress(OSError), (path / file).open("rb") as content:
            if b'"synprobe-cache"' in content.read(200):
                return True
    has_arrays = any((path / backend_class(backend).folder).is_dir() for backend in BACKENDS)
    return has_arrays and (in_workspace or path.suffix == UNFINISHED_SUFFIX)
