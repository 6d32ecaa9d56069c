"""One cache from several writers. Each fills its share of every array's chunks in an unfinished
cache of its own, so that none can harm another's work. The final writer takes them in."""

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from synprobe.errors import SynprobeError
from synprobe.store.backends import backend_class
from synprobe.store.cache import UNFINISHED_SUFFIX, DamagedChunkError, read_checked
from synprobe.store.claims import claimants
from synprobe.store.listings import JOURNAL, read_listing
from synprobe.store.manifest import MANIFEST, ArrayInfo, Manifest
from synprobe.store.usage import locked
from synprobe.store.writer import CacheWriter

MAX_SHARDS = 1_000


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
        if match is None or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
            raise SynprobeError(
                f"cannot read the shard {text!r}; write 1/4 to 4/4 for four, up to {MAX_SHARDS:,}"
            )
        return cls(int(match[1]), int(match[2]))

    def path(self, cache: Path) -> Path:
        return cache.with_name(f"{cache.name}.shard-{self.number}-of-{self.count}")

    def due(self, held: Mapping[str, ArrayInfo], name: str, info: ArrayInfo) -> set[int]:
        """Its run of an array's chunks, less those that the cache already `held`."""
        there, chunks = held.get(name), len(info.hashes)
        if there and all(there.hashes):
            return set()
        own = range((self.number - 1) * chunks // self.count, self.number * chunks // self.count)
        return {c for c in own if not (there and there.dtype == info.dtype and there.hashes[c])}


def listed_arrays(cache: Path) -> dict[str, ArrayInfo]:
    """What a cache, finished or not, says that it holds."""
    arrays: dict[str, ArrayInfo] = {}
    for path in (Path(f"{cache}{UNFINISHED_SUFFIX}", JOURNAL), cache / JOURNAL, cache / MANIFEST):
        arrays |= listing.arrays if (listing := read_listing(path)) else {}
    return arrays


def all_finished(cache: Path, count: int, planned: Mapping[str, ArrayInfo]) -> bool:
    held = listed_arrays(cache)
    for shard in (Shard(number, count) for number in range(1, count + 1)):
        written = listed_arrays(shard.path(cache))
        for name in planned:
            info = written.get(name, planned[name])
            if not all(info.hashes[chunk] for chunk in shard.due(held, name, info)):
                return False
    return True


def take_in_shards(writer: CacheWriter) -> None:
    """Copy the sound chunks that the writer lacks. A shard goes once it has nothing else."""
    pattern = rf"{re.escape(writer.path.name)}\.shard-\d+-of-\d+{re.escape(UNFINISHED_SUFFIX)}"
    for folder in sorted(p for p in writer.path.parent.iterdir() if re.fullmatch(pattern, p.name)):
        with locked(folder.with_suffix("")):
            journal = read_listing(folder / JOURNAL)
            if journal is None or journal.identity != writer.manifest.identity:
                continue
            for feature_set, sample in journal.twins.items():
                writer.claim_twin(feature_set, sample)
            if not claimants(folder):
                writer.give_up_claim()
            _copy(journal, folder, writer)
            writer.write_journal()
            if journal.arrays.keys() <= writer.manifest.arrays.keys():
                shutil.rmtree(folder)


def _copy(journal: Manifest, folder: Path, writer: CacheWriter) -> None:
    source = backend_class(journal.backend)(folder, one_file=False)
    for name in journal.arrays.keys() & writer.manifest.arrays.keys():
        info, ours = journal.arrays[name], writer.manifest.arrays[name]
        if (info.dtype, ours.dtype) == ("float32", "float16") and writer.missing_chunks(name):
            writer.restart(name, info)  # this shard met values that float16 cannot hold
        elif (info.dtype, info.chunk_rows) != (ours.dtype, ours.chunk_rows):
            continue
        for chunk in sorted(c for c in writer.missing_chunks(name) if info.hashes[c]):
            with suppress(DamagedChunkError):  # then it is still missing, and is computed again
                writer.write_chunk(name, chunk, read_checked(source, name, info, chunk))
