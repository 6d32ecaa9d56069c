"""Copies of a cache, whole or in part: into one file, or into a workspace. All are verified."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.progress import progress_bar
from synprobe.store.backends import FILE_BACKENDS, backend_class
from synprobe.store.cache import Cache
from synprobe.store.card import dataset_card
from synprobe.store.manifest import Manifest, encode_manifest
from synprobe.store.outputs import replacing_output
from synprobe.store.parts import WHOLE, Chunk, Outgoing, Part
from synprobe.store.usage import in_use
from synprobe.store.workspace import Workspace
from synprobe.store.writer import require_space, writing

_CHUNKS_AT_ONCE = 32  # the most that an interrupted download loses


def export_cache(
    cache: Cache, file: str | Path, part: Part = WHOLE, *, force: bool = False
) -> Cache:
    """Write one file: Zarr in a `.zip`, or a `.h5`."""
    file = Path(file)
    if file.suffix.lower() not in FILE_BACKENDS:
        raise SynprobeError(f"{file} must end in {' or '.join(FILE_BACKENDS)}")
    if file.is_file() and not force:
        raise SynprobeError(f"{file} exists; --force replaces it")
    with in_use(cache.path), replacing_output(file) as scratch:
        outgoing = Outgoing(cache, part)
        manifest = outgoing.manifest
        manifest.backend = FILE_BACKENDS[file.suffix.lower()]
        require_space(file.resolve().parent, manifest.size)
        with (
            closing(backend_class(manifest.backend)(scratch, one_file=True)) as target,
            progress_bar("export", total=manifest.size, unit="B") as bar,
        ):
            for name in manifest.arrays:
                outgoing.write(target, name, bar.update)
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

    def read(name: str, chunks: Sequence[int]) -> Iterable[Chunk]:
        return (outgoing.chunk(name, chunk) for chunk in chunks)

    with in_use(source.path):
        outgoing = Outgoing(source, part)
        manifest = outgoing.manifest
        path = Path(cache) if cache else Workspace(workspace).cache_path(manifest, backend)
        return receive(manifest, read, path, backend, "import")


def receive(
    manifest: Manifest,
    read: Callable[[str, Sequence[int]], Iterable[Chunk]],
    path: Path,
    backend: str | None,
    description: str,
) -> Cache:
    """Write the chunks that `path` lacks. `read` gives some chunks of an array, verified."""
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
                    for chunk, (rows, seal) in zip(chunks, read(name, chunks), strict=True):
                        writer.write_chunk(name, chunk, rows, seal)
                        bar.update(info.chunk_bytes)
    return Cache(path)
