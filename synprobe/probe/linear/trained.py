"""A fitted classifier of words."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from synprobe.probe.family import Assessment, Prediction, TrainedProbe
from synprobe.probe.features import Data, FeatureSource, Text
from synprobe.probe.features.scaling import scaled_by
from synprobe.probe.linear.classes import Classes
from synprobe.probe.linear.classifier import Classifier, gold_log_probabilities, log_probabilities
from synprobe.probe.linear.settings import LabelSettings
from synprobe.store.alignment import Indices
from synprobe.syntax.decoding import Decoded

ScoreBlocks = Iterator[tuple[Indices, list[np.ndarray]]]


class LabelProbe(TrainedProbe[LabelSettings]):
    @cached_property
    def classes(self) -> Classes:
        return Classes.kept(self.settings, self.labels)

    @abstractmethod
    def log_probabilities(self, vectors: FeatureSource, words: Text) -> ScoreBlocks:
        """Per block: its sentences, and each head's [words, classes]."""

    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        trees: list[Any] = [None] * len(words.sentences)
        known, repaired = list(self.classes.of_heads.values()), 0

        def decode(block: tuple[Indices, list[np.ndarray]]) -> tuple[Indices, Decoded]:
            numbers, scores = block
            sentences = [words.sentences[number] for number in numbers]
            return numbers, self.classes.labelling.decode(known, scores, sentences)

        # The compiled searches run side by side. A user's own code is not made to.
        blocks, in_turn = self.log_probabilities(vectors, words), self.settings.own is not None
        with closing(self.resources.hardware.map(decode, blocks, in_turn=in_turn)) as found:
            for numbers, decoded in found:
                repaired += decoded.repaired
                for number, tree in zip(numbers, decoded.trees, strict=True):
                    trees[number] = tree
        if "decoder" not in self.settings.decoding:  # its labels need not form a tree
            return Prediction(trees)
        return Prediction(trees, {"repaired_tree_rate": 100 * repaired / len(trees)})

    def assess(self, test: Data) -> Assessment:
        text, labelling = test.text, self.classes.labelling
        blocks = self.log_probabilities(test.vectors, text)
        nats = gold_log_probabilities(blocks, test.vectors, self.classes.targets(text))
        labelled = self.classes.labels(text).labelled
        unseen = np.isnan(nats).any(0)[labelled].sum() / max(labelled.sum(), 1)
        ceiling = text.shared(("ceiling", labelling.key), lambda: labelling.ceiling(text.sentences))
        bits = np.add.reduceat(np.nansum(nats, 0), text.alignment.first_words) / -math.log(2)
        rates = {"ceiling": ceiling, "unseen_label_rate": float(100 * unseen)}
        return Assessment(
            diagnostics={name: rate for name, rate in rates.items() if rate is not None},
            bits=bits.round(3).tolist(),
            coded_words=np.add.reduceat(labelled, text.alignment.first_words, dtype=int).tolist(),
        )


class LinearProbe(LabelProbe):
    """Its weights are `PART.weight` and `PART.bias` for each part of a label, with a row for each
    of `labels["classes"][PART]`; and the `scaling` that comes before them."""

    @cached_property
    def classifiers(self) -> list[Classifier]:
        return [Classifier.kept(self.weights, head) for head in self.classes.of_heads]

    def scaled(self, vectors: FeatureSource) -> FeatureSource:
        return scaled_by(self.weights, vectors, self.resources.hardware.dtype)

    def log_probabilities(self, vectors: FeatureSource, words: Text) -> ScoreBlocks:
        return log_probabilities(self.classifiers, self.scaled(vectors))
