"""Checkpoints of one config have the same twins, whose vectors need computing only once."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.store.cache import Cache
from synprobe.store.manifest import Manifest, is_same_twin
from synprobe.store.usage import in_use
from synprobe.store.writer import CacheWriter


def copy_twin(
    writer: CacheWriter, feature_set: str, arrays: Sequence[str], siblings: Iterable[Path]
) -> None:
    """Fill these arrays from other caches, as far as those hold the very same vectors."""
    wanted = writer.manifest
    for path in siblings:
        missing = [name for name in arrays if writer.missing_chunks(name)]
        if not missing:
            return
        # What is damaged, sealed or gone by now is computed instead.
        with suppress(CacheError):
            found = Cache(path).manifest
            held = [name for name in missing if name in found.arrays]
            if not held or found.identity == wanted.identity:
                continue
            if _twin_inputs(found, feature_set) == _twin_inputs(wanted, feature_set) and (
                is_same_twin(found.twins.get(feature_set, []), wanted.twins[feature_set])
            ):
                with in_use(path):
                    _copy(Cache(path), writer, held)
                notice(f"Took {feature_set} from {path.name}, whose model has the same config.")


def _twin_inputs(manifest: Manifest, feature_set: str) -> tuple[object, ...]:
    model = manifest.model
    return (
        (model.architecture, model.prefix_ids, model.suffix_ids, model.window, manifest.extraction),
        (manifest.precision, manifest.pool, manifest.batch_tokens.get(feature_set)),
        {name: split.token_digest for name, split in manifest.treebank.splits.items()},
    )


def _copy(source: Cache, writer: CacheWriter, arrays: Sequence[str]) -> None:
    for name in arrays:
        theirs, ours = source.info(name), writer.manifest.arrays[name]
        if (theirs.dtype, theirs.chunk_rows) != (ours.dtype, ours.chunk_rows):
            writer.restart(name, theirs)
        for chunk in sorted(writer.missing_chunks(name)):
            writer.write_chunk(name, chunk, source.chunk(name, chunk))
