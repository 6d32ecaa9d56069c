"""A part of a cache, and its chunks as they leave for a copy: sealed, or in the open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from numpy.typing import NDArray

from synprobe.errors import CacheError, require_choice
from synprobe.specs.values import CACHED_SETUPS, select_layers
from synprobe.store.backends import Backend
from synprobe.store.cache import Cache
from synprobe.store.manifest import Manifest
from synprobe.store.own_copy import sealed_manifest
from synprobe.store.sealing import new_salt

Chunk = tuple[NDArray[Any], str]  # rows as they are stored, and their seal or ""


@dataclass(frozen=True, kw_only=True)
class Part:
    """Which part of a cache to copy. By default, all of it. `without_treebank` leaves out the
    text, and seals the rest so that it opens only with the treebank."""

    layers: str | int = "all"
    setups: Sequence[str] | None = None
    without_treebank: bool = False

    def of(self, manifest: Manifest) -> Manifest:
        """The manifest of just this part."""
        held = manifest.layers_by_feature_set()
        for setup in self.setups or ():
            require_choice("setup", setup, CACHED_SETUPS)
            if not any(name.startswith(setup) for name in held):
                raise CacheError(f"this cache holds no {setup} vectors")
        sets = [name for name in held if name.startswith(tuple(self.setups or CACHED_SETUPS))]
        there = sorted({layer for name in sets for layer in held[name]})
        layers = select_layers(self.layers, count=len(manifest.model.layers), held=there)
        if absent := sorted(set(layers) - set(there)):
            raise CacheError(
                f"this cache holds layers {','.join(map(str, there))}, not {absent[0]}"
            )

        def wanted(name: str) -> bool:
            group, _, last = name.split("/")
            if group in ("alignment", "text"):
                return group == "alignment" or not self.without_treebank
            return group in sets and int(last) in layers

        arrays = {name: info for name, info in manifest.arrays.items() if wanted(name)}
        twins = {name: sample for name, sample in manifest.twins.items() if name in sets}
        return msgspec.structs.replace(manifest, arrays=arrays, twins=twins)


WHOLE: Part = Part()


class Outgoing:
    """What a copy of `part` will hold. A sealed cache is copied as it is, and needs no key.
    The hashes in `manifest` are those of the copy once `write` has run."""

    def __init__(self, cache: Cache, part: Part, salt: bytes | None = None) -> None:
        self._cache = cache
        self._salt = salt or new_salt()
        self._seals = part.without_treebank and not cache.manifest.seal
        self.manifest = part.of(cache.manifest)
        if self._seals:
            self.manifest = sealed_manifest(self.manifest, cache.splits(), cache.key, self._salt)
        self._opens = not self.manifest.seal and self.manifest.has_seals

    @property
    def is_as_stored(self) -> bool:
        return not self._seals and not self._opens

    def chunk(self, name: str, chunk: int) -> Chunk:
        cache = self._cache
        if self.is_as_stored:
            return cache.stored_chunk(name, chunk), cache.info(name).seal_of(chunk)
        rows = cache.chunk(name, chunk)
        if self._seals:
            return cache.key.seal_rows(rows, self.manifest.place_of(name, chunk), self._salt)
        return rows, ""

    def write(self, target: Backend, name: str, advance: Callable[[int], Any]) -> None:
        """One whole array."""
        info = self.manifest.arrays[name] = self.manifest.arrays[name].emptied()
        target.create(name, info)
        for chunk in info.chunks:
            rows, seal = self.chunk(name, chunk)
            target.write_chunk(name, info, chunk, rows)
            info.record(chunk, rows, seal)
            advance(rows.nbytes)
