"""Feature sources: what gives a probe the vectors of a split's sentences."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from synprobe.batching import batches
from synprobe.hardware import mean_of_rows, upload
from synprobe.probe.features.text import end_to_end, selected
from synprobe.specs.values import Pool
from synprobe.store.alignment import Alignment, Indices, joined_ranges, starts_of

# Sentence numbers, and their rows end to end: [rows, width]
Block = tuple[Indices, Tensor]
# One sentence's number, and its rows
Member = tuple[int, Tensor]

_ROWS_A_BLOCK = 4_096


@dataclass(frozen=True, kw_only=True)
class Pooling:
    pool: Pool
    skip_space_marker: bool

    def words(self, tokens: Tensor, alignment: Alignment, sentences: Indices) -> Tensor:
        ranges = alignment.pooled_tokens(
            sentences, self.pool, skip_space_marker=self.skip_space_marker
        )
        return mean_of_rows(tokens, *map(torch.from_numpy, ranges))


@dataclass(frozen=True)
class Moments:
    mean: Tensor
    deviation: Tensor

    def standardise(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        return rows.sub(self.mean).div_(self.deviation).to(dtype)


class FeatureSource(ABC):
    """Its rows may be shared with other readers, so they are never changed in place."""

    alignment: Alignment
    width: int
    row_counts: Indices  # per sentence: its words or its tokens
    spare_memory: int = 0  # bytes in which a selection may keep its rows

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Every sentence once, in an order that never changes."""

    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        """Every sentence once with its rows, in random order, in groups that fit in memory."""
        raise TypeError(f"{type(self).__name__} is for predicting, and not for training")

    def in_order(self) -> Iterator[list[Member]]:
        return map(self._members, self.blocks())

    def standardised(self, moments: Moments, dtype: torch.dtype) -> "FeatureSource":
        return _Standardised(self, moments, dtype)

    def select(self, sentences: Indices) -> "FeatureSource":
        """These sentences alone, numbered anew in this order."""
        return _Selection(self, sentences)

    def _members(self, block: Block) -> list[Member]:
        sentences, rows = block
        pieces = rows.split_with_sizes(self.row_counts[sentences].tolist())
        return list(zip(sentences.tolist(), pieces, strict=True))


class HeldFeatures(FeatureSource):
    """Rows that are already in memory, in the order of their sentences."""

    def __init__(self, rows: Tensor, alignment: Alignment, row_counts: Indices) -> None:
        self.alignment, self.width, self.row_counts = alignment, rows.shape[1], row_counts
        self._rows = rows

    def blocks(self) -> Iterator[Block]:
        order, starts = self.alignment.stored_order, starts_of(self.row_counts)
        for span in batches(self.row_counts[order].tolist(), _ROWS_A_BLOCK):
            rows = joined_ranges(starts[order[span]], self.row_counts[order[span]])
            yield order[span], self._rows[upload(rows, self._rows.device)]


class EndToEnd(FeatureSource):
    """Several splits as one."""

    def __init__(self, parts: Sequence[FeatureSource]) -> None:
        self.alignment = end_to_end([part.alignment for part in parts])
        self.width = parts[0].width
        self.row_counts = np.concatenate([part.row_counts for part in parts])
        self._parts = parts

    def blocks(self) -> Iterator[Block]:
        first = 0
        for part in self._parts:
            yield from ((first + sentences, rows) for sentences, rows in part.blocks())
            first += len(part.row_counts)


class _Standardised(FeatureSource):
    def __init__(self, raw: FeatureSource, moments: Moments, dtype: torch.dtype) -> None:
        self.alignment, self.width, self.row_counts = raw.alignment, raw.width, raw.row_counts
        self._raw, self._moments, self._dtype = raw, moments, dtype

    def blocks(self) -> Iterator[Block]:
        for sentences, rows in self._raw.blocks():
            yield sentences, self._moments.standardise(rows, self._dtype)

    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        for group in self._raw.shuffled(generator):
            yield [(n, self._moments.standardise(rows, self._dtype)) for n, rows in group]


class _Selection(FeatureSource):
    def __init__(self, whole: FeatureSource, sentences: Indices) -> None:
        self.alignment = selected(whole.alignment, sentences)
        self.width = whole.width
        self.row_counts = whole.row_counts[sentences]
        self.spare_memory = whole.spare_memory // 2
        self._whole, self._sentences = whole, sentences
        self._number = np.full(len(whole.row_counts), -1)
        self._number[sentences] = np.arange(len(sentences))

    def blocks(self) -> Iterator[Block]:
        return iter(self._resident or self._gathered())

    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        return map(self._kept, self._whole.shuffled(generator))

    def standardised(self, moments: Moments, dtype: torch.dtype) -> FeatureSource:
        vars(self).pop("_resident", None)
        return self._whole.standardised(moments, dtype).select(self._sentences)

    @cached_property
    def _resident(self) -> list[Block] | None:
        size = int(self.row_counts.sum()) * self.width * torch.float32.itemsize
        return list(self._gathered()) if size <= self.spare_memory else None

    def _kept(self, members: Sequence[Member]) -> list[Member]:
        return [(int(self._number[n]), rows) for n, rows in members if self._number[n] >= 0]

    def _gathered(self) -> Iterator[Block]:
        """Blocks about as large as the whole's: many small ones would be slow."""
        waiting: list[Member] = []
        for members in self._whole.in_order():
            # Copies, since a view would keep its whole block in memory.
            waiting += [(number, rows.clone()) for number, rows in self._kept(members)]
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
