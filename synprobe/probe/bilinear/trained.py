"""A fitted bilinear probe: the best spanning arborescence, and then each arc's best relation."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from synprobe.probe.arcs.family import ArcProbe
from synprobe.probe.arcs.gold_arcs import GoldArcs, among_all
from synprobe.probe.arcs.parts import reading_parts
from synprobe.probe.bilinear.family import BilinearSettings
from synprobe.probe.bilinear.fit import fit_maps
from synprobe.probe.bilinear.scores import Maps, scored, sentence_nats
from synprobe.probe.family import Assessment, Prediction
from synprobe.probe.features import Data, FeatureSource, Member, Text
from synprobe.probe.features.relations import relations_of
from synprobe.probe.features.scaling import standardise
from synprobe.probe.training.resources import Resources
from synprobe.syntax.decoding.arborescence import best_heads
from synprobe.syntax.trees import DependencyTree


class BilinearProbe(ArcProbe[BilinearSettings]):
    """Its weights are the `scaling` and the fields of `Maps`, whose relations are
    `labels["relations"]`."""

    @classmethod
    def fitted(
        cls, settings: BilinearSettings, train: Data, dev: Data, resources: Resources
    ) -> Self:
        assert settings.fit is not None
        scaled = standardise(train, dev, resources.hardware.dtype)
        classes = sorted({*relations_of(train.text)})
        maps, losses = fit_maps(
            scaled.train,
            scaled.dev,
            (GoldArcs(train.text, classes), GoldArcs(dev.text, classes)),
            settings.fit,
            resources.hardware,
            settings.seed,
            resources.checkpoint(train, settings),
        )
        return cls(
            settings=settings,
            weights=scaled.weights | maps._asdict(),
            labels={"relations": classes},
            diagnostics={"epochs": len(losses), "dev_loss": losses[-1]},
            resources=resources,
        )

    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        trees = dict(t for part in reading_parts(self.scaled(vectors)) for t in self._trees(part))
        return Prediction([trees[number] for number in sorted(trees)])

    def assess(self, test: Data) -> Assessment:
        gold = GoldArcs(test.text, self.labels["relations"])
        nats = sentence_nats(self._maps, self.scaled(test.vectors), gold)
        return Assessment(bits=(nats / math.log(2)).round(3).tolist())

    @property
    def _maps(self) -> Maps:
        return Maps(*(self.weights[name] for name in Maps._fields))

    def _trees(self, members: Sequence[Member]) -> Iterator[tuple[int, DependencyTree]]:
        is_root, names = zip(*self.labels["relations"], strict=True)
        scores = scored(self._maps, len(self._maps.root) - len(names), members)
        counts = np.array([len(rows) for _, rows in members])
        tables = zip(scores.arcs.cpu().numpy(), counts + 1, strict=True)
        found = [best_heads(table[1:size, :size]) for table, size in tables]
        heads = np.concatenate(found)
        relations = scores.relations(among_all(heads, counts)).cpu().numpy()
        classes = np.where((heads[:, None] == 0) == is_root, relations, -np.inf).argmax(1)
        for (number, _), tree, best in zip(
            members, found, np.split(classes, counts.cumsum()[:-1]), strict=True
        ):
            yield number, DependencyTree(tuple(tree), tuple(names[c] for c in best))
