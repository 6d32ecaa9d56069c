"""A cache's splits as a probe receives them: this is where `Features` become vectors."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch

from synprobe.errors import SynprobeError
from synprobe.hardware import Hardware
from synprobe.probe.features.cached import CachedFeatures, streaming_bytes
from synprobe.probe.features.live import LiveFeatures
from synprobe.probe.features.naming import Features
from synprobe.probe.features.noise import NoiseFeatures
from synprobe.probe.features.source import EndToEnd, FeatureSource, HeldFeatures, Pooling
from synprobe.probe.features.text import Data, Text, Tokens
from synprobe.specs.treebank import SPLITS
from synprobe.specs.values import CPU_MEMORY, parse_size
from synprobe.store.cache import Cache
from synprobe.store.files import format_size
from synprobe.store.manifest import feature_array

# Of the memory budget, once the libraries, the treebank and the batches have had theirs
_VECTOR_SHARES = {"train": 0.75, "dev": 0.125, "test": 0.125}
_BATCH_SHARE = 0.2
_LIBRARY_BYTES = 500_000_000  # with the compiled decoders, and what the heap keeps for reuse
_BYTES_A_WORD = 300
_COPIES_IN_TUNING = 6  # weights, gradients, two moments, the best epoch, and casts
_NEGLIGIBLE_BYTES = 50_000_000

LiveSources = Callable[[Features, Mapping[str, Text]], Mapping[str, FeatureSource]]


class Splits:
    """Train and dev come from `cache`, and test from `tested`. If that is another cache, whose
    own splits were all drawn, its every sentence is test data."""

    def __init__(
        self,
        cache: Cache,
        tested: Cache,
        hardware: Hardware,
        *,
        memory: str | None,
        live: LiveSources,
    ) -> None:
        self.cache, self.tested, self.hardware = cache, tested, hardware
        self._live = live
        self.is_transfer = tested.manifest.identity != cache.manifest.identity
        drawn = tested.manifest.treebank.origins.get("train", "").startswith("the rest of all")
        self.test_parts = SPLITS if self.is_transfer and drawn else ("test",)
        self._parts = {
            "train": [(cache, "train")],
            "dev": [(cache, "dev")],
            "test": [(tested, part) for part in self.test_parts],
        }
        self._texts = {s: [text_of(*part) for part in parts] for s, parts in self._parts.items()}
        self.texts = {split: Text.end_to_end(texts) for split, texts in self._texts.items()}
        budget = min(
            parse_size(memory) if memory else hardware.free_memory(), hardware.free_memory()
        )
        if hardware.is_cpu:
            words = sum(len(text.alignment.words) for text in self.texts.values())
            budget = budget if memory else min(budget, parse_size(CPU_MEMORY))
            budget = max(budget - _LIBRARY_BYTES - _BYTES_A_WORD * words, 0)
        self._budget, self._is_limited = budget, memory is not None
        self.set_aside(0)

    def set_aside(self, working_bytes: int) -> int:
        """For batches, before vectors get the rest. Returns the bytes that the budget lacks."""
        self.batch_memory = max(int(_BATCH_SHARE * self._budget), working_bytes)
        left = self._budget - self.batch_memory - streaming_bytes(self.hardware)
        self._memory = max(left, 0)
        return max(working_bytes - self._budget, 0)

    def layers_that_fit(self, features: Features) -> int:
        """How many such layers can be held whole."""
        layers = self.cache.manifest.model.layers
        row = torch.float32.itemsize * sum(layers[layer].width for layer in features.layers)
        rows = {split: len(text.alignment.words) for split, text in self.texts.items()}
        return int(min(self._memory * _VECTOR_SHARES[s] // max(rows[s] * row, 1) for s in SPLITS))

    def open(self, features: Features, *, among: int = 1) -> dict[str, Data]:
        """With an equal share of the memory, if it is one `among` several."""
        sources: Mapping[str, FeatureSource]
        if features.setup == "ftd":
            texts = self.texts | {"train": self._training_text(features)}
            sources = self._live(features, texts)
            self._require_room_to_tune(sources["train"])
            return {split: Data(texts[split], sources[split], features) for split in SPLITS}
        sources = {split: self._source(features, split, among) for split in SPLITS}
        opened = {split: Data(self.texts[split], sources[split], features) for split in SPLITS}
        return opened | {"train": opened["train"].select(self._training_part(features))}

    def _require_room_to_tune(self, source: FeatureSource) -> None:
        """A model under training cannot be streamed."""
        assert isinstance(source, LiveFeatures)
        weights = sum(parameter.nbytes for parameter in source.module.parameters())
        room = self._budget if self._is_limited else self.hardware.free_memory() + weights
        if (needed := _COPIES_IN_TUNING * weights) > max(room, _NEGLIGIBLE_BYTES):
            raise SynprobeError(
                f"fine-tuning this model takes about {format_size(needed)}, and there is room for "
                f"{format_size(room)}; give it more --memory, or a larger device"
            )

    def _training_part(self, features: Features) -> np.ndarray:
        """For one seed, a smaller part lies within each larger one."""
        order = np.random.default_rng(features.seed or 0).permutation(
            len(self.texts["train"].sentences)
        )
        return np.sort(order[: features.train_sentences])

    def _training_text(self, features: Features) -> Text:
        return self.texts["train"].select(self._training_part(features))

    def _source(self, features: Features, split: str, among: int) -> FeatureSource:
        alignment = self.texts[split].alignment
        if features.setup == "lookup":
            return no_vectors(self.texts[split])
        if features.feature_set is None:
            layers, seed = (
                self.cache.manifest.model.layers,
                (features.seed or 0, SPLITS.index(split)),
            )
            return NoiseFeatures(
                alignment, layers[len(layers) // 2].width, seed=seed, hardware=self.hardware
            )
        memory = int(self._memory * _VECTOR_SHARES[split] / among / len(self._parts[split]))
        parts = [
            cached_vectors(features, *part, text, self.hardware, memory)
            for part, text in zip(self._parts[split], self._texts[split], strict=True)
        ]
        return parts[0] if len(parts) == 1 else EndToEnd(parts)


def text_of(cache: Cache, split: str) -> Text:
    return Text(cache.sentences(split), cache.alignment(split), partial(_tokens, cache, split))


def cached_vectors(
    features: Features, cache: Cache, split: str, text: Text, hardware: Hardware, memory: int
) -> CachedFeatures:
    arrays = [feature_array(str(features.feature_set), split, layer) for layer in features.layers]
    return CachedFeatures(
        cache,
        arrays,
        text.alignment,
        pooling=pooling_of(features),
        hardware=hardware,
        memory=memory,
    )


def no_vectors(text: Text) -> FeatureSource:
    alignment = text.alignment
    return HeldFeatures(torch.empty(len(alignment.words), 0), alignment, alignment.word_counts)


def pooling_of(features: Features) -> Pooling | None:
    if features.pool is None:
        return None
    return Pooling(pool=features.pool, skip_space_marker=bool(features.skip_space_marker))


def _tokens(cache: Cache, split: str) -> Tokens:
    return Tokens(cache.token_ids(split), cache.pieces(split))
