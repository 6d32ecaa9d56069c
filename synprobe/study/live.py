"""The encoder that a cache was made with, as a feature source that can be trained."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from torch import Tensor

from synprobe.errors import ModelError
from synprobe.extract.loading import LoadedModel
from synprobe.extract.tokens import sentence_ids
from synprobe.extract.trainable import make_trainable
from synprobe.hardware import Hardware
from synprobe.probe.features import Features, Text
from synprobe.probe.features.live import LiveFeatures
from synprobe.probe.features.splits import pooling_of
from synprobe.store.alignment import Indices
from synprobe.store.manifest import ModelInfo


def live_features(
    model: LoadedModel,
    wanted: ModelInfo,
    hardware: Hardware,
    features: Features,
    texts: Mapping[str, Text],
) -> dict[str, LiveFeatures]:
    """A fresh copy of the pretrained model, shared by the splits."""
    encoder, pooling, budget = model.encoder(), pooling_of(features), features.batch_tokens
    assert pooling is not None and budget is not None
    if model.info != wanted:
        raise ModelError(f"{wanted.name} no longer behaves as the cache records; extract again")
    make_trainable(encoder, np.concatenate([text.tokens.ids for text in texts.values()]), hardware)

    def token_states(text: Text, sentences: Indices) -> Tensor:
        ids = sentence_ids(text.tokens.ids, text.alignment, sentences)
        return encoder.token_states(ids, features.layers, hardware, budget)[0]

    return {
        split: LiveFeatures(
            encoder.model,
            partial(token_states, text),
            text.alignment,
            width=wanted.layers[features.layers[0]].width,
            pooling=pooling,
            batch_tokens=budget,
        )
        for split, text in texts.items()
    }
