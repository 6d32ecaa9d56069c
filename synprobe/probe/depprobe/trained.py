"""A fitted DepProbe: the likeliest root starts the tree, and the nearest word joins it."""

from typing import Self

import numpy as np

from synprobe.probe.arcs.family import ArcProbe
from synprobe.probe.family import Prediction
from synprobe.probe.features import Data, FeatureSource, Text
from synprobe.probe.features.relations import relation_numbers, relations_of
from synprobe.probe.features.scaling import standardise
from synprobe.probe.linear.classifier import Classifier, log_probabilities
from synprobe.probe.structural.distance_trees import spanning_heads
from synprobe.probe.structural.family import MapSettings
from synprobe.probe.structural.fit import fitted_map
from synprobe.probe.structural.pairs import all_pairs
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.logistic import Head, fit_heads
from synprobe.probe.training.resources import Resources
from synprobe.syntax.trees import DependencyTree


class TrainedDepProbe(ArcProbe[MapSettings]):
    """Its weights are the `scaling`, the `map`, and `relation.weight` and `relation.bias`, with a
    row for each of `labels["relations"]`."""

    @classmethod
    def fitted(cls, settings: MapSettings, train: Data, dev: Data, resources: Resources) -> Self:
        classes = sorted({*relations_of(train.text)})

        def classifier() -> Classifier:
            """It is convex, so all seeds share it."""
            scaled = standardise(train, dev, resources.hardware.dtype)
            ours, held = (relation_numbers(data.text, classes) for data in (train, dev))
            head = Head(classes=len(classes), train=ours, dev=held)
            (fit,) = fit_heads([head], scaled.train, scaled.dev, scaled.spectrum, Convergence())
            return Classifier([fit.weights])

        weights, diagnostics = fitted_map(settings, train, dev, resources)
        return cls(
            settings=settings,
            weights=weights | train.shared("relation classifier", classifier).weights("relation"),
            labels={"relations": classes},
            diagnostics=diagnostics,
            resources=resources,
        )

    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        vectors = self.scaled(vectors)
        rootness, as_dependent, as_root = self._relations(vectors)
        names, trees = [name for _, name in self.labels["relations"]], {}
        for pairs in all_pairs(self.weights["map"], vectors):
            roots = pairs.padded([rootness[n] for n in pairs.numbers], -np.inf).argmax(1)
            for number, heads in zip(pairs.numbers, spanning_heads(pairs, roots), strict=True):
                classes = np.where(np.array(heads) == 0, as_root[number], as_dependent[number])
                trees[number] = DependencyTree(tuple(heads), tuple(names[int(c)] for c in classes))
        return Prediction([trees[number] for number in sorted(trees)])

    def _relations(self, vectors: FeatureSource) -> list[list[np.ndarray]]:
        """Per sentence: each word's log-probability of being the root, its best class as a
        dependent, and its best as the root."""
        is_root = np.array([root for root, _ in self.labels["relations"]])
        table = np.empty((3, len(vectors.alignment.words)))
        classifier = Classifier.kept(self.weights, "relation")
        for sentences, (scores,) in log_probabilities([classifier], vectors):
            table[:, vectors.alignment.words_of(sentences)] = (
                np.logaddexp.reduce(scores[:, is_root], axis=1),
                np.where(is_root, -np.inf, scores).argmax(1),
                np.where(is_root, scores, -np.inf).argmax(1),
            )
        return [np.split(row, vectors.alignment.first_words[1:]) for row in table]
