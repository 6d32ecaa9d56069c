"""The DepProbe family."""

from synprobe.probe import training
from synprobe.probe.arcs.family import ArcFamily, ArcProbe
from synprobe.probe.structural.family import MapSettings, Structural


class DepProbe(ArcFamily[MapSettings]):
    name = "depprobe"
    settings_type = MapSettings
    usual = Structural.usual

    @property
    def algorithm(self) -> dict[str, int]:
        shared = {"structural": Structural.version, "logistic": training.LOGISTIC_ALGORITHM}
        return super().algorithm | shared

    def trained_type(self) -> type[ArcProbe[MapSettings]]:
        from synprobe.probe.depprobe.trained import TrainedDepProbe

        return TrainedDepProbe

    def title(self, settings: MapSettings) -> str:
        return "DepProbe"
