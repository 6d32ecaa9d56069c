"""The folder where caches and results land."""

import os
from collections.abc import Callable
from pathlib import Path

from synprobe.errors import CacheError
from synprobe.specs import WORKSPACE, WORKSPACE_VARIABLE
from synprobe.store.cache import UNFINISHED_SUFFIX, Cache
from synprobe.store.files import slug
from synprobe.store.manifest import MANIFEST, Manifest


class Workspace:
    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root or os.environ.get(WORKSPACE_VARIABLE) or WORKSPACE).absolute()
        self.caches_folder = self.root / "caches"
        self.probes_folder = self.root / "probes"
        self.results_folder = self.root / "results"

    def cache_path(self, manifest: Manifest) -> Path:
        """Where this cache is or belongs. Another name for the same model finds the same one."""
        ending = f"--{slug(manifest.identity[:10])}"
        for path in sorted(self.caches_folder.glob(f"[!.]*{ending}*")):
            return path.with_name(path.name.removesuffix(UNFINISHED_SUFFIX))
        model = slug(short_name(manifest.model.name))
        return self.caches_folder / f"{model}--{slug(manifest.treebank.name)}{ending}"

    def caches(self) -> list[Cache]:
        folders = (path.parent for path in sorted(self.caches_folder.glob(f"*/{MANIFEST}")))
        return [Cache(folder) for folder in folders if folder.suffix != UNFINISHED_SUFFIX]

    def open_cache(self, name: str | Path) -> Cache:
        """By path, or by its name in this workspace."""
        inside = self.caches_folder / name
        return Cache(inside if not Path(name).exists() and inside.exists() else name)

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
            and (treebank is None or cache.manifest.treebank.name in _names_of(Path(treebank)))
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


def short_name(model: str) -> str:
    return Path(model).name or model


def _names_of(path: Path) -> tuple[str, ...]:
    return path.name, path.stem, path.resolve().name


def _list(caches: list[Cache]) -> str:
    return "".join(
        f"\n  {cache.path.name}  ({cache.manifest.model.name} on {cache.manifest.treebank.name})"
        for cache in caches
    )
