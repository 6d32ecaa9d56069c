"""A fitted polar probe: the minimum spanning tree, labelled and rooted by its edges' directions."""

from collections.abc import Iterator, Sequence
from statistics import mode
from typing import Self

import numpy as np
import torch

from synprobe.hardware import upload
from synprobe.probe.arcs.family import ArcProbe
from synprobe.probe.arcs.gold_arcs import GoldArcs, among_all
from synprobe.probe.family import Assessment, Prediction
from synprobe.probe.features import Data, FeatureSource, Text
from synprobe.probe.features.relations import relations_of
from synprobe.probe.features.scaling import standardise
from synprobe.probe.polar.family import PolarSettings
from synprobe.probe.polar.fit import PolarObjective
from synprobe.probe.polar.orienting import Cosines, edges_right, rooted
from synprobe.probe.structural.distance_trees import spanning_heads
from synprobe.probe.structural.fit import fit_map
from synprobe.probe.structural.pairs import all_pairs, gold_distances
from synprobe.probe.training.resources import Resources


class PolarProbe(ArcProbe[PolarSettings]):
    """Its weights are the `scaling`, the `map`, and the `directions` from a word to its head: a
    unit row for each of `labels["relations"]`. `labels["root"]` is the root's relation."""

    @classmethod
    def fitted(cls, settings: PolarSettings, train: Data, dev: Data, resources: Resources) -> Self:
        assert settings.fit is not None
        scaled, seen = standardise(train, dev, resources.hardware.dtype), relations_of(train.text)
        # Sentences of one word give no edge at all.
        classes = sorted({relation for relation in seen if not relation[0]}) or [(False, "dep")]
        ours, held = (
            PolarObjective(gold_distances(text), GoldArcs(text, classes), settings.fit.angle_weight)
            for text in (train.text, dev.text)
        )
        weights, losses = fit_map(
            scaled.train,
            scaled.dev,
            (ours, held),
            settings.fit,
            resources.hardware,
            settings.seed,
            resources.checkpoint(train, settings),
        )
        directions = ours.directions(weights, scaled.train)
        return cls(
            settings=settings,
            weights=scaled.weights | {"map": weights, "directions": directions},
            labels={
                "relations": [name for _, name in classes],
                "root": mode(name for is_root, name in seen if is_root),
            },
            diagnostics={"epochs": len(losses), "dev_loss": min(losses)},
            resources=resources,
        )

    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        names = self.labels["relations"], self.labels["root"]
        trees = {number: rooted(*edges, *names) for number, edges in self._edges(vectors)}
        return Prediction([trees[number] for number in sorted(trees)])

    def assess(self, test: Data) -> Assessment:
        sentences, names = test.text.sentences, self.labels["relations"]
        right = sum(
            edges_right(*edges, names, sentences[number].tree("dependencies"))
            for number, edges in self._edges(test.vectors)
        )
        edges = len(test.text.alignment.words) - len(sentences)
        return Assessment(scores={"edge LAS": 100 * right / max(edges, 1)})

    def _edges(self, vectors: FeatureSource) -> Iterator[tuple[int, tuple[Sequence[int], Cosines]]]:
        """Each sentence's spanning tree, for now hung from its first word, with its cosines."""
        for pairs in all_pairs(self.weights["map"], self.scaled(vectors)):
            found = spanning_heads(pairs, torch.zeros_like(pairs.lengths))
            counts = np.array([len(heads) for heads in found])
            points, heads = pairs.word_points, among_all(np.concatenate(found), counts)
            edges = points[upload((heads - 1).clip(0), points.device)] - points
            cosines = torch.nn.functional.normalize(edges, dim=1) @ self.weights["directions"].T
            of_sentences = np.split(cosines.cpu().numpy(), counts.cumsum()[:-1])
            yield from zip(pairs.numbers, zip(found, of_sentences, strict=True), strict=True)
