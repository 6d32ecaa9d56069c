"""One feature set of a cache, as the destination of a model's rows."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from synprobe.errors import ModelError
from synprobe.extract.passes import Job, batches_of
from synprobe.extract.tokens import TokenisedSplit
from synprobe.store.manifest import ArrayInfo, feature_array
from synprobe.store.row_sink import RowSink
from synprobe.store.writer import CacheWriter

# Outside this range a layer's largest value overflows float16, or its usual ones lose digits.
_FLOAT16_PEAKS = (1e-3, 65_504.0)


def suits_float16(peak: Tensor, what: str) -> bool:
    """For rows with this largest magnitude."""
    if not peak.isfinite():
        raise ModelError(f"the model gave values that are not finite for {what}")
    return bool(_FLOAT16_PEAKS[0] <= peak <= _FLOAT16_PEAKS[1])


class CacheDump:
    """Asks for just the batches that the missing chunks need. So one loop serves a fresh
    cache, added layers and mending, and each sees the same batches."""

    def __init__(
        self,
        writer: CacheWriter,
        feature_set: str,
        layers: Sequence[int],
        splits: Mapping[str, TokenisedSplit],
    ) -> None:
        self.name = feature_set
        self.pool = writer.manifest.pool
        self.batch_tokens = writer.manifest.batch_tokens.get(feature_set)
        self._writer = writer
        self._splits = splits
        self._arrays = {
            split: {layer: feature_array(feature_set, split, layer) for layer in layers}
            for split in splits
        }

    def unfinished_arrays(self) -> list[str]:
        names = (name for arrays in self._arrays.values() for name in arrays.values())
        return [name for name in names if self._writer.missing_chunks(name)]

    def jobs(self, batch_tokens: int) -> list[Job]:
        jobs = []
        for split, arrays in self._arrays.items():
            sinks = {layer: RowSink(self._writer, name) for layer, name in arrays.items()}
            for batch in batches_of(self._splits[split], batch_tokens, self.pool):
                dtypes = {
                    layer: getattr(torch, sink.info.dtype)
                    for layer, sink in sinks.items()
                    if sink.wants(batch.start, batch.stop)
                }
                if dtypes:
                    jobs.append(Job(batch, dtypes, partial(self._store, sinks, batch.start)))
        return jobs

    def cut_batches(self, batch_tokens: int) -> None:
        self.batch_tokens = self._writer.manifest.batch_tokens[self.name] = batch_tokens
        for name in self.unfinished_arrays():
            self._writer.restart(name, self._writer.manifest.arrays[name])

    def _store(
        self, sinks: Mapping[int, RowSink], start: int, layer: int, rows: Tensor, peak: Tensor
    ) -> None:
        sink = sinks[layer]
        is_held = suits_float16(peak, sink.name) or sink.info.dtype == "float32"
        if sink.info is not self._writer.manifest.arrays[sink.name]:
            return  # restarted as float32 earlier in this round
        if is_held:
            sink.add(start, rows.numpy())
        else:
            self._writer.restart(sink.name, ArrayInfo.planned(*sink.info.shape, "float32"))
