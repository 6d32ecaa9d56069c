"""Delete a cache, and nothing else."""

import shutil
from contextlib import suppress
from pathlib import Path

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.store.backends import BACKENDS, backend_class
from synprobe.store.cache import UNFINISHED_SUFFIX, Cache
from synprobe.store.manifest import MANIFEST
from synprobe.store.workspace import Workspace
from synprobe.store.writer import JOURNAL, locked


def remove_cache(name: str | Path, *, workspace: str | Path | None = None) -> None:
    """A damaged or unfinished cache goes too. Files that are not the cache's own stay."""
    space = Workspace(workspace)
    path = space.locate(name)
    if path.is_symlink():
        raise CacheError(f"{path} is a link; name the cache itself")
    path = path.resolve()
    if path.is_file():
        Cache(path).path.unlink()
        return
    if not _is_cache_folder(path, in_workspace=path.parent == space.caches_folder.resolve()):
        raise CacheError(f"{name} is not a cache, so nothing was removed")
    with locked(path.with_name(path.name.removesuffix(UNFINISHED_SUFFIX))):
        for file in (MANIFEST, JOURNAL):  # first, so that half a cache is never taken for one
            (path / file).unlink(missing_ok=True)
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
    for file in (MANIFEST, JOURNAL):
        with suppress(OSError), (path / file).open("rb") as content:
            if b'"synprobe-cache"' in content.read(200):
                return True
    has_arrays = any((path / backend_class(backend).folder).is_dir() for backend in BACKENDS)
    return has_arrays and (in_workspace or path.suffix == UNFINISHED_SUFFIX)
