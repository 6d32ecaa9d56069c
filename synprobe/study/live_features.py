"""The encoder that a cache was made with, as a feature source that can be trained."""

from collections.abc import Iterator

import msgspec
import numpy as np

from synprobe.batching import batches
from synprobe.errors import ModelError
from synprobe.extract.encoder import Encoder
from synprobe.extract.loading import LoadedModel
from synprobe.extract.tokens import sentence_ids
from synprobe.extract.trainable import make_trainable
from synprobe.hardware import Hardware
from synprobe.probe.features import Block, Member, Pooling
from synprobe.probe.finetune import TrainableFeatures
from synprobe.specs.extraction import ModelObject
from synprobe.specs.treebank import SPLITS
from synprobe.store.alignment import Alignment, Indices
from synprobe.study.session import Session

_CPU_BATCH_TOKENS = 1_024
_GPU_BATCH_TOKENS = 8_192


class LiveFeatures(TrainableFeatures):
    def __init__(
        self,
        encoder: Encoder,
        ids: Indices,
        alignment: Alignment,
        *,
        layer: int,
        pooling: Pooling,
        hardware: Hardware,
        batch_tokens: int | None,
    ) -> None:
        self.module = encoder.model
        self.alignment = alignment
        self.width = encoder.info.layers[layer].width
        self.row_counts = alignment.word_counts
        self._encoder = encoder
        self._ids = ids
        self._layer = layer
        self._pooling = pooling
        self._hardware = hardware
        self._budget = batch_tokens or (_CPU_BATCH_TOKENS if hardware.is_cpu else _GPU_BATCH_TOKENS)

    def computed(self, sentences: Indices) -> Iterator[Block]:
        counts = self.alignment.token_counts
        ordered = sentences[np.argsort(-counts[sentences], kind="stable")]
        for span in batches(counts[ordered].tolist(), self._budget, least_filled=0.8):
            ids = sentence_ids(self._ids, self.alignment, ordered[span])
            (tokens,) = self._encoder.token_states(ids, [self._layer], self._hardware, self._budget)
            yield ordered[span], self._pooling.words(tokens.float(), self.alignment, ordered[span])

    def blocks(self) -> Iterator[Block]:
        return self.computed(self.alignment.stored_order)

    def shuffled(self, generator: np.random.Generator) -> Iterator[list[Member]]:
        raise TypeError("a trained encoder's vectors go stale with each step; use `computed`")


def live_features(
    session: Session, model: str | ModelObject | None, layer: int, pooling: Pooling
) -> dict[str, LiveFeatures]:
    """A fresh copy of the pretrained model, shared by the three splits."""
    wanted = session.cache.manifest.model
    trusted = session.spec.trust_remote_code
    encoder = LoadedModel.recorded(wanted, model, trust_remote_code=trusted).encoder()
    if msgspec.structs.replace(encoder.info, name=wanted.name) != wanted:
        raise ModelError(f"{wanted.name} no longer behaves as the cache records; extract again")
    ids = {split: cache.token_ids(split) for split, cache in session.caches.items()}
    make_trainable(encoder, np.concatenate(list(ids.values())), session.hardware)
    return {
        split: LiveFeatures(
            encoder,
            ids[split],
            session.alignments[split],
            layer=layer,
            pooling=pooling,
            hardware=session.hardware,
            batch_tokens=session.spec.batch_tokens,
        )
        for split in SPLITS
    }
