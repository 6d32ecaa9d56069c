"""Copies of a cache, whole or in part: into one file, or into a workspace. All are verified."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from synprobe.errors import CacheError, SynprobeError, require_choice
from synprobe.progress import progress_bar
from synprobe.specs.values import CACHED_SETUPS, select_layers
from synprobe.store.backends import FILE_BACKENDS, Backend, backend_class
from synprobe.store.cache import Cache, read_checked
from synprobe.store.card import dataset_card
from synprobe.store.files import replacing
from synprobe.store.manifest import Manifest, encode_manifest
from synprobe.store.workspace import Workspace
from synprobe.store.writer import require_space, writing

_CHUNKS_AT_ONCE = 32  # the most that an interrupted download loses


@dataclass(frozen=True, kw_only=True)
class Part:
    """Which part of a cache to copy. By default, all of it."""

    layers: str | int = "all"
    setups: Sequence[str] | None = None
    without_treebank: bool = False

    def of(self, manifest: Manifest) -> Manifest:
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


def export_cache(
    cache: Cache, file: str | Path, part: Part = WHOLE, *, force: bool = False
) -> Cache:
    """Write one file: Zarr in a `.zip`, or a `.h5`."""
    file = Path(file)
    if file.suffix.lower() not in FILE_BACKENDS:
        raise SynprobeError(f"{file} must end in {' or '.join(FILE_BACKENDS)}")
    if file.exists() and not force:
        raise SynprobeError(f"{file} exists; --force replaces it")
    manifest = msgspec.structs.replace(
        part.of(cache.manifest), backend=FILE_BACKENDS[file.suffix.lower()]
    )
    with replacing(file) as scratch:
        require_space(file.parent, manifest.size)
        target = backend_class(manifest.backend)(scratch, one_file=True)
        with progress_bar("export", total=manifest.size, unit="B") as bar:
            for name, info in manifest.arrays.items():
                target.create(name, info)
                for chunk in info.chunks:
                    rows = cache.chunk(name, chunk)
                    target.write_chunk(name, info, chunk, rows)
                    bar.update(rows.nbytes)
        target.finish_file(encode_manifest(manifest), dataset_card(manifest))
    return Cache(file)


def import_cache(
    source: Cache,
    part: Part = WHOLE,
    *,
    workspace: str | Path | None = None,
    cache: str | Path | None = None,
    backend: str | None = None,
) -> Cache:
    """Copy a cache into the workspace, or to the folder `cache`, adding to what is there."""
    manifest = part.of(source.manifest)
    path = Path(cache) if cache else Workspace(workspace).cache_path(manifest, backend)
    return receive(manifest, lambda *_: source.backend, path, backend, "import")


def receive(
    manifest: Manifest,
    source_of: Callable[[str, Iterable[int]], Backend],
    path: Path,
    backend: str | None,
    description: str,
) -> Cache:
    """Write the chunks that `path` lacks. `source_of` makes some chunks of an array readable."""
    with writing(path, manifest, backend=backend) as writer:
        for feature_set, sample in manifest.twins.items():
            writer.claim_twin(feature_set, sample)
        for name, info in manifest.arrays.items():
            writer.declare(name, info)
            ours = writer.manifest.arrays[name]
            if writer.missing_chunks(name) and (ours.dtype, ours.chunk_rows) != (
                info.dtype,
                info.chunk_rows,
            ):
                writer.restart(name, info)
        writer.require_space()
        with progress_bar(description, total=writer.bytes_to_write(), unit="B") as bar:
            for name, info in manifest.arrays.items():
                missing = sorted(writer.missing_chunks(name))
                for first in range(0, len(missing), _CHUNKS_AT_ONCE):
                    chunks = missing[first : first + _CHUNKS_AT_ONCE]
                    source = source_of(name, chunks)
                    for chunk in chunks:
                        writer.write_chunk(name, chunk, read_checked(source, name, info, chunk))
                        bar.update(info.chunk_bytes)
    return Cache(path)
