"""Vectors that a model computes on demand, so that it can be trained."""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor, nn

from synprobe.batching import batches
from synprobe.probe.features.source import Block, FeatureSource, Pooling
from synprobe.store.alignment import Alignment, Indices

_SMALL_UPDATE = 32  # sentences


class LiveFeatures(FeatureSource):
    def __init__(
        self,
        module: nn.Module,
        token_states: Callable[[Indices], Tensor],
        alignment: Alignment,
        *,
        width: int,
        pooling: Pooling,
        batch_tokens: int,
    ) -> None:
        """`token_states` runs `module` on the sentences of these numbers."""
        self.module = module
        self.alignment = alignment
        self.width = width
        self.row_counts = alignment.word_counts
        self._token_states = token_states
        self._pooling = pooling
        self._batch_tokens = batch_tokens

    def computed(self, sentences: Indices) -> Iterator[Block]:
        """These sentences in batches of like length, with gradients if they are enabled."""
        counts = self.alignment.token_counts
        ordered = sentences[np.argsort(-counts[sentences], kind="stable")]
        # Each batch costs a pass over the weights, which outweighs some padding in a small update.
        filled = 0.8 if len(sentences) > _SMALL_UPDATE else 0.5
        for span in batches(counts[ordered].tolist(), self._batch_tokens, least_filled=filled):
            tokens = self._token_states(ordered[span]).float()
            yield ordered[span], self._pooling.words(tokens, self.alignment, ordered[span])

    def blocks(self) -> Iterator[Block]:
        return self.computed(self.alignment.stored_order)
