"""Vectors streamed from a cache, and kept in memory as far as they fit."""

import copy
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from synprobe.hardware import Hardware, ready_for_padding, upload
from synprobe.probe.features.source import Block, FeatureSource, Member, Moments, Pooling
from synprobe.store.alignment import Alignment, Indices, joined_ranges, starts_of
from synprobe.store.cache import Cache
from synprobe.store.row_reader import RowReader

# Training shuffles blocks, then the sentences within this many blocks. It is a constant so
# that no result depends on the memory at hand.
_SHUFFLE_BLOCKS = 48
# Those are handed out in groups as large as this many. What is not kept is read again for each.
_GROUP_BLOCKS = 8
_GPU_CHUNKS_A_BLOCK = 16
_CHUNK_VALUES = 2**21


@dataclass
class _Kept:
    """The blocks in memory. The raw and the standardised views of a layer share it, and it holds
    the form that was last read."""

    budget: int
    form: tuple[Moments, torch.dtype] | None = None
    blocks: dict[int, Tensor] = field(default_factory=dict)
    size: int = 0

    def add(self, block: int, rows: Tensor) -> None:
        if self.size + rows.nbytes <= self.budget:
            self.blocks[block] = ready_for_padding(rows)
            self.size += rows.nbytes

    def turn_to(self, form: tuple[Moments, torch.dtype] | None) -> None:
        if form is self.form:
            return
        raw = self.blocks if self.form is None else {}
        self.form, self.blocks, self.size = form, {}, 0
        while raw and form:
            block, rows = raw.popitem()
            self.add(block, form[0].standardise(rows, form[1]))


class CachedFeatures(FeatureSource):
    """One split's `arrays`, side by side. What fits in `memory` is read once, the rest on
    every pass."""

    def __init__(
        self,
        cache: Cache,
        arrays: Sequence[str],
        alignment: Alignment,
        *,
        pooling: Pooling | None,
        hardware: Hardware,
        memory: int,
    ) -> None:
        self.alignment = alignment
        # A sentence can run on into the next chunk, which the next block then starts with.
        self._readers = [RowReader(cache, array, alignment, kept_chunks=1) for array in arrays]
        self.width = sum(reader.info.shape[1] for reader in self._readers)
        self._pooling = None if cache.manifest.pool else pooling
        self.row_counts = alignment.word_counts if pooling else alignment.token_counts
        self._stored_counts = (
            alignment.word_counts if cache.manifest.pool else alignment.token_counts
        )
        whole = int(self.row_counts.sum()) * self.width * torch.float32.itemsize
        # A small selection takes the room of a shuffled group, and spares reading all the rest.
        self.spare_memory = max(memory - whole, streaming_bytes(hardware) // 2)
        self._hardware = hardware
        self._kept = _Kept(memory)
        self._form: tuple[Moments, torch.dtype] | None = None
        order, chunk_rows = alignment.stored_order, self._readers[0].info.chunk_rows
        block_rows = chunk_rows * (1 if hardware.is_cpu else _GPU_CHUNKS_A_BLOCK)
        block_of = alignment.first_rows[order] // block_rows
        self._sentences = np.split(order, np.flatnonzero(np.diff(block_of)) + 1)

    def standardised(self, moments: Moments, dtype: torch.dtype) -> FeatureSource:
        view, held = copy.copy(self), self._kept.form
        is_held = held and held[0].mean is moments.mean and held[1] == dtype
        view._form = held if is_held else (moments, dtype)
        self._kept.turn_to(view._form)
        return view

    def blocks(self) -> Iterator[Block]:
        return self._stream(range(len(self._sentences)))

    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        order = generator.permutation(len(self._sentences))
        for group in np.array_split(order, -(-len(order) // _SHUFFLE_BLOCKS)):
            sentences = np.concatenate([self._sentences[block] for block in group])
            drawn = sentences[generator.permutation(len(sentences))]
            absent, kept = group.tolist(), dict[int, Tensor]()
            for wanted in np.array_split(drawn, -(-len(group) // _GROUP_BLOCKS)):
                passing: dict[int, Tensor] = {}
                for block, found in zip(absent, self._stream(absent, wanted), strict=True):
                    (kept if block in self._kept.blocks else passing).update(self._members(found))
                absent = [block for block in absent if block not in self._kept.blocks]
                yield [(n, kept[n] if n in kept else passing[n]) for n in wanted.tolist()]

    def _stream(self, blocks: Sequence[int], wanted: Indices | None = None) -> Iterator[Block]:
        """Of a block that is not kept, the `wanted` sentences are enough."""
        self._kept.turn_to(self._form)
        held = dict(self._kept.blocks)
        with ThreadPoolExecutor(1) as reader:
            reads = (reader.submit(self._read, block) for block in blocks if block not in held)
            ahead = next(reads, None)
            for block in blocks:
                if block in held:
                    yield self._sentences[block], held[block]
                else:
                    assert ahead is not None
                    current, ahead = ahead, next(reads, None)
                    yield self._prepare(block, current.result(), wanted)

    def _read(self, block: int) -> NDArray[Any]:
        parts = [reader.rows(self._sentences[block]) for reader in self._readers]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _prepare(self, block: int, stored: NDArray[Any], wanted: Indices | None) -> Block:
        sentences, dtype = self._sentences[block], self._form[1] if self._form else torch.float32
        size = int(self.row_counts[sentences].sum()) * self.width * dtype.itemsize
        is_kept = self._kept.form is self._form and self._kept.size + size <= self._kept.budget
        if wanted is not None and not is_kept:
            counts, chosen = self._stored_counts[sentences], np.isin(sentences, wanted)
            sentences = sentences[chosen]
            stored = stored[joined_ranges(starts_of(counts)[chosen], counts[chosen])]
        rows = upload(stored, self._hardware.device)
        if self._pooling and len(sentences):
            rows = self._pooling.words(rows, self.alignment, sentences)
        rows = rows.float()
        if self._form:
            rows = self._form[0].standardise(rows, dtype)
        if is_kept:
            self._kept.add(block, rows)
        return sentences, rows


def block_values(hardware: Hardware) -> int:
    """About how many numbers a block holds."""
    return _CHUNK_VALUES * (1 if hardware.is_cpu else _GPU_CHUNKS_A_BLOCK)


def streaming_bytes(hardware: Hardware) -> int:
    """What is held of vectors that are not kept: a shuffled group, the one before it, and the
    blocks that are being read."""
    block = 4 * block_values(hardware)
    return (2 * _GROUP_BLOCKS + 3) * block
