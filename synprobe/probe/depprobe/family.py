"""The DepProbe family."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from synprobe.probe import training
from synprobe.probe.family import TrainedProbe
from synprobe.probe.structural.family import MapFamily, MapSettings, Structural

if TYPE_CHECKING:
    from synprobe.probe.features import Data
    from synprobe.probe.training.resources import Resources


class DepProbe(MapFamily):
    name = "depprobe"

    @property
    def algorithm(self) -> dict[str, int]:
        shared = {"structural": Structural.version, "logistic": training.LOGISTIC_ALGORITHM}
        return super().algorithm | shared

    def fit(
        self, settings: Sequence[MapSettings], train: Data, dev: Data, resources: Resources
    ) -> list[TrainedProbe[MapSettings]]:
        from synprobe.probe.depprobe.trained import fit_depprobes

        return [*fit_depprobes(settings, train, dev, resources)]

    def probe_type(self, settings: MapSettings) -> type[TrainedProbe[MapSettings]]:
        from synprobe.probe.depprobe.trained import TrainedDepProbe

        return TrainedDepProbe

    def title(self, settings: MapSettings) -> str:
        return "DepProbe"
