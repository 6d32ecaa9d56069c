"""The vectors of new sentences, just as one cache's extraction would have made them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from synprobe.errors import ModelError
from synprobe.extract.cache_design import EXTRACTION
from synprobe.extract.loading import LoadedModel
from synprobe.extract.memory_dump import MemoryDump
from synprobe.extract.passes import Passes
from synprobe.extract.placement import Limits
from synprobe.extract.text import is_unspaced
from synprobe.extract.tokenising import tokenise_sentences
from synprobe.hardware import Hardware
from synprobe.specs.extraction import ModelObject
from synprobe.store.alignment import Alignment, Indices
from synprobe.store.manifest import Manifest, feature_array, is_same_twin
from synprobe.syntax.trees import Sentence


@dataclass(frozen=True)
class SentenceVectors:
    ids: Indices  # [tokens], in the sentences' order
    alignment: Alignment
    # By layer, [rows, width] as in a cache: `alignment` says where a sentence's rows are, and
    # they are words if the cache pools, else tokens. float16, or float32 where the cache has that.
    rows: dict[int, NDArray[np.floating]]
    pieces: dict[int, str]  # how the tokenizer spells each id


def sentence_vectors(
    manifest: Manifest,
    sentences: Sequence[Sentence],
    layers: Sequence[int],
    *,
    feature_set: str = "frz",
    model: str | ModelObject | LoadedModel | None = None,
    device: str = "auto",
    memory: str | None = None,
    trust_remote_code: bool = False,
) -> SentenceVectors:
    """Run the model of the cache with this manifest, whose arrays need not be listed.

    `feature_set` is `frz`, or a twin such as `rnd-0`. `model` is needed if the cache's is local;
    to run one model several times, give `LoadedModel.recorded(manifest.model, ...)`.
    """
    if not isinstance(model, LoadedModel):
        model = LoadedModel.recorded(manifest.model, model, trust_remote_code=trust_remote_code)
    if model.info != manifest.model:
        raise ModelError(f"{manifest.model.name} no longer behaves as it did; extract again")
    seed = None if feature_set == "frz" else int(feature_set.removeprefix("rnd-"))
    encoder = model.unloaded(random_seed=seed)
    if seed is not None:
        sample = encoder.weight_sample()
        is_same = is_same_twin(manifest.twins.get(feature_set, sample), sample)
        if manifest.extraction != EXTRACTION or not is_same:
            raise ModelError(
                f"the twin {feature_set} was drawn under other versions of synprobe or torch, "
                "and cannot be drawn again here; extract and probe again"
            )
    split = tokenise_sentences(
        sentences,
        model.aligner,
        natural=manifest.spacing == "natural",
        unspaced=is_unspaced(sentences),
        word_rows=manifest.pool is not None,
        surface=manifest.extraction > 1,
    )
    dump = MemoryDump(feature_set, split, layers, manifest.pool)
    dump.batch_tokens = manifest.batch_tokens.get(feature_set)
    Passes(encoder, dump, Hardware.choose(device, manifest.precision), Limits(memory=memory)).run()

    def as_stored(layer: int) -> NDArray[np.floating]:
        stored = manifest.arrays.get(feature_array(feature_set, "test", layer))
        is_wide = layer in dump.too_wide or (stored is not None and stored.dtype == "float32")
        return dump.rows.pop(layer).astype(np.float32 if is_wide else np.float16, copy=False)

    pieces = {id_: model.aligner.piece(id_) for id_ in np.unique(split.ids).tolist()}
    rows = {layer: as_stored(layer) for layer in dict.fromkeys(layers)}
    return SentenceVectors(split.ids, split.alignment, rows, pieces)
