"""The folder where caches and results land."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from synprobe.errors import CacheError
from synprobe.specs.values import WORKSPACE, WORKSPACE_VARIABLE
from synprobe.store.backends import BACKENDS
from synprobe.store.cache import UNFINISHED_SUFFIX, Cache
from synprobe.store.card import summarise
from synprobe.store.files import slug
from synprobe.store.manifest import MANIFEST, Manifest


class Workspace:
    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root or os.environ.get(WORKSPACE_VARIABLE) or WORKSPACE).absolute()
        self.caches_folder = self.root / "caches"
        self.probes_folder = self.root / "probes"
        self.results_folder = self.root / "results"
        self.sweeps_folder = self.root / "sweeps"

    def cache_path(self, manifest: Manifest, backend: str | None = None) -> Path:
        """Where this cache is or belongs. Another name for the same model finds the same one."""
        endings = {name: f"--{manifest.identity[:10]}-{name}" for name in BACKENDS}
        for path in self.cache_folders():
            name = path.name.removesuffix(UNFINISHED_SUFFIX)
            if name.endswith(endings[backend] if backend else tuple(endings.values())):
                return path.with_name(name)
        names = f"{slug(short_name(manifest.model.name))}--{slug(manifest.treebank.name)}"
        return self.caches_folder / (names + endings[backend or manifest.backend])

    def cache_folders(self) -> list[Path]:
        return sorted(path for path in self.caches_folder.glob("[!.]*") if path.is_dir())

    def caches(self) -> list[Cache]:
        finished = (path for path in self.cache_folders() if path.suffix != UNFINISHED_SUFFIX)
        return [Cache(path) for path in finished if (path / MANIFEST).exists()]

    def locate(self, name: str | Path) -> Path:
        """A cache by its path, or by its name in this workspace."""
        for path in (Path(name), self.caches_folder / name):
            if path.exists():
                return path
        unfinished = self.caches_folder / f"{name}{UNFINISHED_SUFFIX}"
        return unfinished if unfinished.exists() else Path(name)

    def open(self, cache: Cache | str | Path) -> Cache:
        return cache if isinstance(cache, Cache) else Cache(self.locate(cache))

    def only_cache(
        self,
        *,
        model: str | None = None,
        treebank: str | Path | None = None,
        fits: Callable[[Manifest], bool] = lambda manifest: True,
    ) -> Cache:
        caches = self.caches()
        if not caches:
            raise CacheError(
                f"{self.root} holds no finished cache; run `synprobe extract --model MODEL` first"
            )
        named = [
            cache
            for cache in caches
            if (model is None or short_name(model) == short_name(cache.manifest.model.name))
            and (treebank is None or _may_be_of(cache.manifest, Path(treebank)))
        ]
        if not named:
            raise CacheError(f"no cache has that --model and --treebank; there are:{_list(caches)}")
        # A lone cache that does not fit is still returned: the probe can say just why not.
        fitting = [cache for cache in named if fits(cache.manifest)] or named
        if len(fitting) > 1:
            raise CacheError(
                f"choose one of these caches with --cache, --model or --treebank:{_list(fitting)}"
            )
        return fitting[0]


def open_cache(name: str | Path | None = None, *, workspace: str | Path | None = None) -> Cache:
    """By path or name; with neither, the workspace's only cache."""
    space = Workspace(workspace)
    return space.only_cache() if name is None else space.open(name)


def list_caches(workspace: str | Path | None = None) -> list[dict[str, Any]]:
    entries = []
    for path in Workspace(workspace).cache_folders():
        entry = {"name": path.name, "path": str(path), "state": "unfinished"}
        if path.suffix != UNFINISHED_SUFFIX:
            try:
                entry |= {"state": "finished", **summarise(Cache(path).manifest)}
            except CacheError:
                entry["state"] = "unreadable"
        entries.append(entry)
    return entries


def short_name(model: str) -> str:
    return Path(model).name or model


def _may_be_of(manifest: Manifest, treebank: Path) -> bool:
    # Without its treebank a cache is matched by digest, whatever the user's copy is called.
    names = (treebank.name, treebank.stem, treebank.resolve().name)
    own = manifest.treebank.name
    return own in names or own.partition("@")[0] in names or not manifest.holds_treebank


def _list(caches: list[Cache]) -> str:
    return "".join(
        f"\n  {cache.path.name}  ({cache.manifest.model.name} on {cache.manifest.treebank.name})"
        for cache in caches
    )
