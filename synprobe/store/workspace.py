"""The folder where caches and results land."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.specs.treebank import TreebankSpec, as_treebank_spec
from synprobe.specs.values import WORKSPACE, WORKSPACE_VARIABLE
from synprobe.store.backends import BACKENDS
from synprobe.store.cache import UNFINISHED_SUFFIX, Cache
from synprobe.store.card import summarise
from synprobe.store.files import slug
from synprobe.store.given_names import GivenName, GivenNames, labels
from synprobe.store.manifest import MANIFEST, Manifest
from synprobe.store.matching import (
    KnownModel,
    KnownTreebank,
    matching_revisions,
    matching_treebanks,
)
from synprobe.syntax.trees import Sentence

_Treebank = TreebankSpec | str | Path | None


class Workspace:
    """`root`, else $SYNPROBE_WORKSPACE, else ./synprobe-work."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root or os.environ.get(WORKSPACE_VARIABLE) or WORKSPACE).absolute()
        self.caches_folder = self.root / "caches"
        self.probes_folder = self.root / "probes"
        self.results_folder = self.root / "results"
        self.sweeps_folder = self.root / "sweeps"
        self.names = GivenNames(self.root / "names")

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
        """The finished ones. A damaged one is named, and left out."""
        caches = []
        for path in self.cache_folders():
            if path.suffix != UNFINISHED_SUFFIX and (path / MANIFEST).exists():
                try:
                    caches.append(Cache(path))
                except CacheError as error:
                    notice(f"Left out a cache: {error}.")
        return caches

    def remember(self, manifest: Manifest, *, model: str | None, treebank: _Treebank) -> None:
        """Record what the user called this cache's model and treebank."""
        from synprobe.syntax.loading import source_digest

        info, held, spec = manifest.model, manifest.treebank, as_treebank_spec(treebank)
        if model is not None:
            given = _absolute(model) if info.local else model
            self.names.add(
                GivenName(kind="model", content=info.revision, name=info.name, given=given)
            )
        path = spec.path or next(iter(spec.named_splits.values()), None)
        if path and held.source and not held.nonce_of and Path(path).exists():
            is_among_others = bool(spec.named_splits) and Path(path).is_file()
            self.names.add(
                GivenName(
                    kind="treebank",
                    content=held.source,
                    name=held.name,
                    given=_absolute(path),
                    part=source_digest(path) if is_among_others else None,
                )
            )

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
        model: str | Path | None = None,
        treebank: _Treebank = None,
        fits: Callable[[Manifest], bool] = lambda manifest: True,
    ) -> Cache:
        """The one cache of this model and treebank. `fits` chooses where there are several."""
        caches = self.caches()
        if not caches:
            raise CacheError(
                f"{self.root} holds no finished cache; run `synprobe extract --model MODEL` first"
            )
        named = self._of_treebank(self._of_model(caches, model), treebank)
        if not named:
            raise CacheError(
                f"no cache is of {_asked(model, treebank)}; there are:{self._list(caches)}"
            )
        # A lone cache that does not fit is still returned: the probe can say just why not.
        trainable = [cache for cache in named if _can_train(cache.manifest)] or named
        fitting = [cache for cache in trainable if fits(cache.manifest)] or trainable
        manifests = [cache.manifest for cache in fitting]
        fitting = [c for c in fitting if not any(m.supersedes(c.manifest) for m in manifests)]
        if len(fitting) > 1:
            raise CacheError(
                "choose one of these caches with --cache, --model or --treebank:"
                + self._list(fitting)
            )
        return fitting[0]

    def require_match(
        self, cache: Cache, *, model: str | Path | None = None, treebank: _Treebank = None
    ) -> None:
        """Refuse a cache that is of another model or treebank than the one named with it."""
        manifest = cache.manifest
        # A name is read as it would be without the cache: a Hub name before a folder's.
        if model is not None and cache not in self._of_model([cache, *self.caches()], model):
            raise CacheError(
                f"{cache.path} is not of {_asked(model, None)}: it was made with "
                f"{manifest.model.name} at {manifest.model.revision[:10]}"
            )
        if not self._of_treebank([cache], treebank):
            raise CacheError(
                f"{cache.path} is not of {_asked(None, treebank)}: it holds other trees, "
                f"from {manifest.treebank.name}"
            )

    def _of_model(self, caches: list[Cache], model: str | Path | None) -> list[Cache]:
        if model is None:
            return caches
        known = {_model_of(cache.manifest) for cache in caches}
        revisions = matching_revisions(model, known, self.names.of("model"))
        return [cache for cache in caches if cache.manifest.model.revision in revisions]

    def _of_treebank(self, caches: list[Cache], treebank: _Treebank) -> list[Cache]:
        spec = as_treebank_spec(treebank)
        if spec.is_sample:
            return caches
        found = matching_treebanks(spec, [*map(treebank_of, caches)], self.names.of("treebank"))
        matched = [cache for cache in caches if cache.manifest.identity in found]
        # Without its treebank a cache opens only with the right one, and says what differs.
        return matched or [cache for cache in caches if not cache.manifest.holds_treebank]

    def labels_of(self, caches: Sequence[Cache]) -> list[tuple[str, str]]:
        """Each one's model and treebank, with names that clash told apart."""
        manifests = [cache.manifest for cache in caches]
        models = [(_model_of(m).full_name, m.model.revision) for m in manifests]
        model_labels = labels(models, self.names.of("model"))
        treebanks = [(m.treebank.name, m.treebank.source or "") for m in manifests]
        treebank_labels = labels((t for t in treebanks if t[1]), self.names.of("treebank"))
        return [
            (model_labels[model], treebank_labels.get(treebank, treebank[0]))
            for model, treebank in zip(models, treebanks, strict=True)
        ]

    def _list(self, caches: Sequence[Cache]) -> str:
        return "".join(
            f"\n  {cache.path.name}  ({model} on {treebank})"
            for cache, (model, treebank) in zip(caches, self.labels_of(caches), strict=True)
        )


def open_cache(
    name: str | Path | None = None,
    *,
    workspace: str | Path | None = None,
    treebank: _Treebank = None,
) -> Cache:
    """By path or name; with neither, the workspace's only cache.

    For a cache that was shared without its treebank, `treebank` is your own copy.
    """
    space = Workspace(workspace)
    cache = space.only_cache(treebank=treebank) if name is None else space.open(name)
    if treebank is not None and not cache.manifest.holds_treebank:
        cache.supply_treebank(treebank)
    elif name is not None:
        space.require_match(cache, treebank=treebank)
    return cache


def list_caches(workspace: str | Path | None = None) -> list[dict[str, Any]]:
    """Each cache of the workspace, as `cache ls --json` prints it: also the unfinished ones."""
    space, entries, finished = Workspace(workspace), [], {}
    for number, path in enumerate(space.cache_folders()):
        entries.append({"name": path.name, "path": str(path), "state": "unfinished"})
        if path.suffix != UNFINISHED_SUFFIX:
            try:
                finished[number] = Cache(path)
            except CacheError:
                entries[number]["state"] = "unreadable"
    told_apart = space.labels_of([*finished.values()])
    for (number, cache), (model, treebank) in zip(finished.items(), told_apart, strict=True):
        entries[number] |= {"state": "finished", **summarise(cache.manifest)}
        entries[number] |= {"model_label": model, "treebank_label": treebank}
    return entries


def short_name(model: str) -> str:
    return Path(model).name or model


def treebank_of(cache: Cache) -> KnownTreebank:
    """What a cache can tell of its treebank."""
    info = cache.manifest.treebank

    def sentences() -> list[Sentence]:
        splits = info.splits if cache.manifest.holds_treebank else ()
        try:
            return [sentence for split in splits for sentence in cache.sentences(split)]
        except CacheError as error:
            notice(f"Left out a cache: {error}.")
            return []

    return KnownTreebank(
        cache=cache.manifest.identity,
        name=info.name,
        source=info.source,
        digests=[split.digest for split in info.splits.values()],
        is_part=any("thinned from" in note for note in info.notes),
        sentences=sentences,
    )


def _model_of(manifest: Manifest) -> KnownModel:
    return KnownModel(manifest.model.name, manifest.model.revision, manifest.model.checkpoint)


def _can_train(manifest: Manifest) -> bool:
    return "train" in manifest.treebank.splits and manifest.treebank.nonce_of is None


def _absolute(path: str | Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100  (a link keeps the name that the user knows)


def _asked(model: str | Path | None, treebank: _Treebank) -> str:
    spec = as_treebank_spec(treebank)
    given = {"model": model, "treebank": spec.path, **spec.named_splits}
    return " and ".join(
        f"--{option} {value}" + " (as its files are now)" * Path(value).exists()
        for option, value in given.items()
        if value is not None
    )
