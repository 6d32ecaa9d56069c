"""One pass of an encoder over a split, into a cache."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from synprobe.batching import batches
from synprobe.errors import ModelError
from synprobe.extract.encoder import Encoder
from synprobe.extract.tokens import TokenisedSplit, sentence_ids
from synprobe.hardware import Hardware, mean_of_rows
from synprobe.specs.values import Pool
from synprobe.store.alignment import Indices
from synprobe.store.manifest import ArrayInfo
from synprobe.store.row_sink import RowSink
from synprobe.store.writer import CacheWriter

# A CPU is at full rate once a batch's activations fill its cache; a GPU needs far more.
_CPU_BATCH_TOKENS = 512
_GPU_BATCH_TOKENS = 16_384
# Outside this range a layer's largest value overflows float16, or its usual ones lose digits.
_FLOAT16_PEAKS = (1e-3, 65_504.0)


@dataclass(frozen=True)
class _Batch:
    sentences: Indices
    start: int  # its rows
    stop: int
    tokens: int


class SplitDump:
    """Computes just the batches that the missing chunks need. So one loop serves a fresh
    cache, added layers and mending, and each sees the same batches."""

    def __init__(
        self,
        writer: CacheWriter,
        arrays: dict[int, str],
        split: TokenisedSplit,
        *,
        hardware: Hardware,
        batch_tokens: int | None,
    ) -> None:
        self._writer = writer
        self._arrays = arrays
        self._split = split
        self._hardware = hardware
        self._pool: Pool | None = writer.manifest.pool
        default = _CPU_BATCH_TOKENS if hardware.is_cpu else _GPU_BATCH_TOKENS
        if writer.manifest.model.unit == "character":
            default *= 4  # most of its layers have a state for every fourth character
        self._budget = batch_tokens or default
        self._cut = 1  # doubles each time the device runs out of memory
        self._batches = list(self._plan())

    def tokens_to_do(self) -> int:
        return sum(batch.tokens for batch in self._wanted(self._sinks()))

    def run(self, encoder: Encoder, advance: Callable[[int], Any], *, in_turn: bool) -> None:
        # A second round happens only for layers that turned out to need float32.
        while sinks := self._sinks():
            computed = self._hardware.map(
                partial(self._compute, encoder, sinks), self._wanted(sinks), in_turn=in_turn
            )
            with closing(computed):
                for batch, layers in computed:
                    for sink, rows, peak in layers:
                        self._store(sink, batch.start, rows, peak)
                    advance(batch.tokens)

    def _plan(self) -> Iterator[_Batch]:
        alignment = self._split.alignment
        order = alignment.stored_order
        rows = alignment.word_counts if self._pool else alignment.token_counts
        for span in batches(alignment.token_counts[order].tolist(), self._budget):
            sentences = order[span]
            start = int(alignment.first_rows[sentences[0]])
            tokens = int(alignment.token_counts[sentences].sum())
            yield _Batch(sentences, start, start + int(rows[sentences].sum()), tokens)

    def _sinks(self) -> dict[int, RowSink]:
        return {
            layer: RowSink(self._writer, name)
            for layer, name in self._arrays.items()
            if self._writer.missing_chunks(name)
        }

    def _wanted(self, sinks: dict[int, RowSink]) -> list[_Batch]:
        return [b for b in self._batches if any(s.wants(b.start, b.stop) for s in sinks.values())]

    @torch.inference_mode()
    def _compute(
        self, encoder: Encoder, sinks: dict[int, RowSink], batch: _Batch
    ) -> tuple[_Batch, list[tuple[RowSink, Tensor, Tensor]]]:
        """For each layer that wants this batch: its sink, its rows and their largest magnitude."""
        wanting = {n: sink for n, sink in sinks.items() if sink.wants(batch.start, batch.stop)}
        states = self._rows(encoder, batch.sentences, list(wanting))
        copies = []
        for sink, rows in zip(wanting.values(), states, strict=True):
            peak = torch.maximum(rows.max(), -rows.min()).float()
            narrowed = rows.to(getattr(torch, sink.info.dtype))
            # A non-blocking copy from CUDA lands in pinned memory.
            copy = narrowed.to("cpu", non_blocking=rows.is_cuda)
            copies.append((sink, copy, peak.to("cpu", non_blocking=rows.is_cuda)))
        for device in {rows.device for rows in states if rows.is_cuda}:
            torch.cuda.synchronize(device)
        return batch, copies

    def _rows(self, encoder: Encoder, sentences: Indices, layers: Sequence[int]) -> list[Tensor]:
        alignment = self._split.alignment
        ids = sentence_ids(self._split.ids, alignment, sentences)
        budget = self._budget + len(ids) * len(encoder.info.prefix_ids + encoder.info.suffix_ids)
        while True:
            try:
                states = encoder.token_states(ids, layers, self._hardware, budget // self._cut)
                break
            except torch.OutOfMemoryError:
                if self._cut >= budget:
                    raise ModelError(
                        "the device has no memory for one sentence; free some, or use --device-map"
                    ) from None
                self._cut *= 2
        if self._pool is None:
            return states
        ranges = [torch.from_numpy(r) for r in alignment.pooled_tokens(sentences, self._pool)]
        return [mean_of_rows(rows, *(r.to(rows.device) for r in ranges)) for rows in states]

    def _store(self, sink: RowSink, start: int, rows: Tensor, peak: Tensor) -> None:
        if not peak.isfinite():
            raise ModelError(f"the model gave values that are not finite for {sink.name}")
        if sink.info is not self._writer.manifest.arrays[sink.name]:
            return  # restarted as float32 earlier in this round
        if sink.info.dtype == "float32" or _FLOAT16_PEAKS[0] <= peak <= _FLOAT16_PEAKS[1]:
            sink.add(start, rows.numpy())
        else:
            self._writer.restart(sink.name, ArrayInfo.planned(*sink.info.shape, "float32"))
