"""Feature sources: what gives a probe the vectors of a split's sentences."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import Hardware, mean_of_rows
from synprobe.specs.values import Pool
from synprobe.store.alignment import Alignment, Indices
from synprobe.store.cache import Cache
from synprobe.store.row_reader import RowReader

# Sentence numbers, and their rows end to end: [rows, width]
Block = tuple[Indices, Tensor]
# One sentence's number, and its rows
Member = tuple[int, Tensor]

# Training shuffles blocks, then the sentences within this many blocks. It is a constant so
# that no result depends on the memory at hand.
_SHUFFLE_BLOCKS = 48
_GPU_CHUNKS_A_BLOCK = 16


@dataclass(frozen=True, kw_only=True)
class Pooling:
    pool: Pool
    skip_space_marker: bool

    def words(self, tokens: Tensor, alignment: Alignment, sentences: Indices) -> Tensor:
        ranges = alignment.pooled_tokens(
            sentences, self.pool, skip_space_marker=self.skip_space_marker
        )
        return mean_of_rows(tokens, *(torch.from_numpy(r).to(tokens.device) for r in ranges))


@dataclass(frozen=True)
class Moments:
    mean: Tensor
    deviation: Tensor

    def standardise(self, rows: Tensor) -> Tensor:
        return rows.sub_(self.mean).div_(self.deviation)


class FeatureSource(ABC):
    alignment: Alignment
    width: int
    row_counts: Indices  # per sentence: its words or its tokens

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Every sentence once, in an order that never changes."""

    @abstractmethod
    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        """Every sentence once with its rows, in random order, in groups that fit in memory."""

    def in_order(self) -> Iterator[list[Member]]:
        return map(self._members, self.blocks())

    def _members(self, block: Block) -> list[Member]:
        sentences, rows = block
        pieces = rows.split(self.row_counts[sentences].tolist())
        return list(zip(sentences.tolist(), pieces, strict=True))


class CachedFeatures(FeatureSource):
    """One layer of one split. What fits in `memory` is read once, the rest on every pass."""

    def __init__(
        self,
        cache: Cache,
        array: str,
        alignment: Alignment,
        *,
        pooling: Pooling | None,
        hardware: Hardware,
        memory: int,
    ) -> None:
        self.alignment = alignment
        # A sentence can run on into the next chunk, which the next block then starts with.
        self._reader = RowReader(cache, array, alignment, kept_chunks=1)
        self.width = self._reader.info.shape[1]
        self._pooling = None if cache.manifest.pool else pooling
        self.row_counts = alignment.word_counts if pooling else alignment.token_counts
        self._hardware = hardware
        self._memory_left = memory
        self._resident: dict[int, Tensor] = {}
        self._moments: Moments | None = None
        self._dtype = torch.float32
        order = alignment.stored_order
        block_rows = self._reader.info.chunk_rows * (1 if hardware.is_cpu else _GPU_CHUNKS_A_BLOCK)
        block_of = alignment.first_rows[order] // block_rows
        self._sentences = np.split(order, np.flatnonzero(np.diff(block_of)) + 1)

    def standardise(self, moments: Moments, dtype: torch.dtype = torch.float32) -> None:
        self._moments, self._dtype = moments, dtype
        for block, rows in self._resident.items():
            self._resident[block] = moments.standardise(rows).to(dtype)

    def blocks(self) -> Iterator[Block]:
        return self._stream(range(len(self._sentences)))

    def select(self, sentences: Indices) -> "FeatureSource":
        """These sentences alone, numbered anew in this order."""
        return _Selection(self, sentences, self._memory_left // 2)

    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        order = generator.permutation(len(self._sentences))
        for group in np.array_split(order, -(-len(order) // _SHUFFLE_BLOCKS)):
            members = [m for block in self._stream(group.tolist()) for m in self._members(block)]
            yield [members[index] for index in generator.permutation(len(members))]

    def _stream(self, blocks: Sequence[int]) -> Iterator[Block]:
        absent = iter([block for block in blocks if block not in self._resident])
        with ThreadPoolExecutor(1) as reader:
            reads = (reader.submit(self._reader.rows, self._sentences[block]) for block in absent)
            ahead = next(reads, None)
            for block in blocks:
                rows = self._resident.get(block)
                if rows is None:
                    assert ahead is not None
                    current, ahead = ahead, next(reads, None)
                    rows = self._prepare(block, torch.from_numpy(current.result()))
                yield self._sentences[block], rows

    def _prepare(self, block: int, rows: Tensor) -> Tensor:
        rows = rows.to(self._hardware.device)
        if self._pooling:
            rows = self._pooling.words(rows, self.alignment, self._sentences[block])
        rows = rows.float()
        if self._moments:
            rows = self._moments.standardise(rows).to(self._dtype)
        if rows.nbytes <= self._memory_left:
            self._memory_left -= rows.nbytes
            self._resident[block] = rows
        return rows


class _Selection(FeatureSource):
    def __init__(self, whole: FeatureSource, sentences: Indices, memory: int) -> None:
        alignment = whole.alignment
        self.alignment = Alignment(
            alignment.sentences[sentences], alignment.words[alignment.words_of(sentences)]
        )
        self.width = whole.width
        self.row_counts = whole.row_counts[sentences]
        self._whole = whole
        self._number = np.full(len(whole.row_counts), -1)
        self._number[sentences] = np.arange(len(sentences))
        fits = int(self.row_counts.sum()) * self.width * torch.float32.itemsize <= memory
        self._resident = list(self._gathered()) if fits else None

    def blocks(self) -> Iterator[Block]:
        return iter(self._resident or self._gathered())

    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        return map(self._kept, self._whole.shuffled(generator))

    def _kept(self, members: Sequence[Member]) -> list[Member]:
        return [(int(self._number[n]), rows) for n, rows in members if self._number[n] >= 0]

    def _gathered(self) -> Iterator[Block]:
        """Blocks about as large as the whole's: many small ones would be slow."""
        waiting: list[Member] = []
        for members in self._whole.in_order():
            waiting += self._kept(members)
            if len(waiting) >= len(members):
                yield joined(waiting)
                waiting = []
        if waiting:
            yield joined(waiting)


def joined(members: Sequence[Member]) -> Block:
    sentences, rows = zip(*members, strict=True)
    return np.array(sentences), torch.cat(rows)


def member_batches(groups: Iterable[list[Member]], size: int) -> Iterator[list[Member]]:
    members = chain.from_iterable(groups)
    while batch := list(islice(members, size)):
        yield batch


def measure(source: FeatureSource, *, correlation: bool) -> tuple[Moments, Tensor]:
    """Mean and deviation in one pass; and the correlation matrix, or else its diagonal."""
    count = 0
    shift: Tensor | None = None
    total = products = torch.zeros((), dtype=torch.float64)
    for _, rows in source.blocks():
        # Centring on a first estimate keeps float32 sums exact enough for outlier dimensions.
        shift = rows.mean(0) if shift is None else shift
        centred = rows - shift
        squares = centred.T @ centred if correlation else centred.square().sum(0)
        count += len(rows)
        total = total + centred.sum(0).cpu().double()
        products = products + squares.cpu().double()
    assert shift is not None
    offset = total / count
    covariance = products / count - (offset.outer(offset) if correlation else offset.square())
    deviation = (covariance.diagonal() if correlation else covariance).clamp(min=0).sqrt()
    mean = shift.cpu() + offset
    deviation[deviation <= 1e-6 * mean.abs() + 1e-12] = 1  # a constant feature becomes zero
    scaled = covariance / (deviation.outer(deviation) if correlation else deviation.square())
    mean, deviation, scaled = (t.float().to(shift.device) for t in (mean, deviation, scaled))
    return Moments(mean, deviation), scaled
