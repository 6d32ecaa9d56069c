"""A fitted structural probe: the minimum spanning tree of the predicted distances."""

import unicodedata
from collections import Counter
from typing import Self

import numpy as np

from synprobe.probe.arcs.family import ArcProbe
from synprobe.probe.arcs.parts import reading_parts
from synprobe.probe.family import Assessment, Prediction
from synprobe.probe.features import Data, FeatureSource, Text
from synprobe.probe.structural.distance_trees import (
    CORRELATED_LENGTHS,
    distance_correlation,
    rank_correlations,
    spanning_heads,
)
from synprobe.probe.structural.family import MapSettings
from synprobe.probe.structural.fit import fitted_map
from synprobe.probe.structural.pairs import all_pairs, gold_distances, paired
from synprobe.probe.training.resources import Resources
from synprobe.syntax.metrics import is_punctuation, undirected_counts
from synprobe.syntax.trees import DependencyTree


class StructuralProbe(ArcProbe[MapSettings]):
    """Its weights are the `scaling` and the `map`, [rank, width]. Punctuation joins a tree last,
    so that it links no two words; it is told by its form, as in training."""

    @classmethod
    def fitted(cls, settings: MapSettings, train: Data, dev: Data, resources: Resources) -> Self:
        weights, diagnostics = fitted_map(settings, train, dev, resources)
        exceptions = train.text.shared("punctuation", lambda: _punctuation_exceptions(train.text))
        return cls(
            settings=settings,
            weights=weights,
            labels={"punctuation_exceptions": exceptions},
            diagnostics=diagnostics,
            resources=resources,
        )

    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        exceptions, trees = {*self.labels["punctuation_exceptions"]}, {}
        for pairs in all_pairs(self.weights["map"], self.scaled(vectors)):
            marks = [
                [_looks_like_punctuation(word) != (word in exceptions) for word in sentence.words]
                for sentence in (words.sentences[number] for number in pairs.numbers)
            ]
            leaves = pairs.padded(marks, 1.0) > 0
            found = spanning_heads(pairs, leaves.int().argmin(1), leaves)
            for number, heads in zip(pairs.numbers, found, strict=True):
                relations = tuple("dep" if head else "root" for head in heads)
                trees[number] = DependencyTree(tuple(heads), relations)
        return Prediction([trees[number] for number in sorted(trees)])

    def assess(self, test: Data) -> Assessment:
        text, correlations = test.text, np.empty(len(test.text.sentences))
        for members in reading_parts(self.scaled(test.vectors)):
            # No other sentence counts, and ranking a long one's distances takes a gigabyte.
            counted = [member for member in members if len(member[1]) in CORRELATED_LENGTHS]
            for pairs in paired(self.weights["map"], counted, gold_distances(text)):
                correlations[pairs.numbers] = rank_correlations(pairs)
        correlation = distance_correlation(
            correlations.tolist(), text.alignment.word_counts.tolist()
        )
        gold = [sentence.tree("dependencies") for sentence in text.sentences]
        return Assessment(
            scores={} if correlation is None else {"DSpr": correlation},
            diagnostics={
                "chain_uuas": text.shared("chain", lambda: undirected_counts(gold, None).f1)
            },
        )


def _looks_like_punctuation(word: str) -> bool:
    return all(unicodedata.category(character)[0] == "P" for character in word)


def _punctuation_exceptions(train: Text) -> list[str]:
    """The forms that are mostly not what they look like, such as % and ``."""
    votes: Counter[str] = Counter()
    for sentence in train.sentences:
        for word, name in zip(sentence.words, sentence.tree("dependencies").relations, strict=True):
            votes[word] += 1 if is_punctuation(name) else -1
    return sorted(
        word for word, vote in votes.items() if (vote > 0) != _looks_like_punctuation(word)
    )
