"""The baseline with no model: how far, and by which relation, a form's head is in training."""

from typing import Self

from synprobe.probe.arcs.family import ArcProbe, ArcSettings
from synprobe.probe.family import Prediction
from synprobe.probe.features import Data, FeatureSource, Text
from synprobe.probe.linear.encoded import EncodingSettings
from synprobe.probe.linear.family import Linear
from synprobe.probe.linear.lookup import LookupProbe
from synprobe.probe.training.resources import Resources

_RELATIVE = EncodingSettings(
    encoding="relative", decoder="best", factored=True, label_splits=("train",)
)


class HeadLookup(ArcProbe[ArcSettings]):
    """The linear family's `lookup` for `relative`, whose best tree is a spanning arborescence."""

    @classmethod
    def fitted(cls, settings: ArcSettings, train: Data, dev: Data, resources: Resources) -> Self:
        (table,) = Linear().fit([_RELATIVE], train, dev, resources)
        return cls(
            settings=settings, weights=table.weights, labels=table.labels, resources=resources
        )

    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        table = LookupProbe(
            settings=_RELATIVE, weights=self.weights, labels=self.labels, resources=self.resources
        )
        return table.predict(vectors, words)
