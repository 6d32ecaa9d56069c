"""Their options, and their `lookup` baseline."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from synprobe.probe.family import Family, TrainedProbe
from synprobe.probe.linear.family import Linear
from synprobe.probe.settings import Request, Settings

if TYPE_CHECKING:
    from synprobe.probe.features import Data, FeatureSource, Text
    from synprobe.probe.training.resources import Resources


class ArcSettings(Settings, frozen=True, kw_only=True):
    """A subclass gives `fit` its type. Without one, this is the lookup baseline."""

    fit: Any = None
    lookup: tuple[tuple[str, int], ...] | None = None  # the versions of the baseline's code

    @property
    def uses_seed(self) -> bool:
        return self.fit is not None


SettingsT = TypeVar("SettingsT", bound=ArcSettings)


class ArcFamily(Family[SettingsT]):
    """A random twin's vectors tell these probes less than a table of words does, so `rnd` alone
    would flatter the model."""

    settings_type: ClassVar[type[ArcSettings]]
    usual: ClassVar[Any]  # the default `fit`, a dataclass that has these options as fields
    pair_bytes: ClassVar[int] = 28  # held at once for each pair of a sentence's words
    options = ("rank", "epochs", "batch_sentences")
    setups = ("frz", "rnd", "lookup")

    def settings(self, request: Request) -> list[Any]:
        if request.setup == "lookup":
            return [self.settings_type(lookup=(*Linear().algorithm.items(),))]
        fit, altered = request.training(self.usual)
        rank = request.option("rank") or fit.rank
        return [self.settings_type(fit=replace(fit, rank=rank), altered=altered)]

    def fit(
        self, settings: Sequence[SettingsT], train: Data, dev: Data, resources: Resources
    ) -> list[TrainedProbe[SettingsT]]:
        return [self.probe_type(one).fitted(one, train, dev, resources) for one in settings]

    def probe_type(self, settings: SettingsT) -> type[ArcProbe[Any]]:
        from synprobe.probe.arcs.lookup import HeadLookup

        return self.trained_type() if settings.fit else HeadLookup

    def working_bytes(self, settings: SettingsT, texts: Mapping[str, Text], width: int) -> int:
        longest = max(int(text.alignment.word_counts.max()) for text in texts.values())
        return self.pair_bytes * longest**2 if settings.fit else 0

    @abstractmethod
    def trained_type(self) -> type[ArcProbe[SettingsT]]:
        """The class of its probes that read vectors."""


class ArcProbe(TrainedProbe[SettingsT]):
    @classmethod
    @abstractmethod
    def fitted(cls, settings: SettingsT, train: Data, dev: Data, resources: Resources) -> Self:
        """Whatever several seeds or families can share goes through `train.shared`."""

    def scaled(self, vectors: FeatureSource) -> FeatureSource:
        from synprobe.probe.features.scaling import scaled_by

        return scaled_by(self.weights, vectors, self.resources.hardware.dtype)
