"""The polar family and its settings."""

from dataclasses import dataclass

from synprobe.probe.arcs.family import ArcFamily, ArcProbe, ArcSettings
from synprobe.probe.structural.family import MapTraining, Structural


@dataclass(frozen=True, kw_only=True)
class PolarTraining(MapTraining):
    plateau_factor: float = 0.5
    patience: int = 6
    angle_weight: float = 30.0  # of the angles' loss, beside the distances'


class PolarSettings(ArcSettings, frozen=True, kw_only=True):
    fit: PolarTraining | None = None


class Polar(ArcFamily[PolarSettings]):
    name = "polar"
    settings_type = PolarSettings
    usual = PolarTraining()

    @property
    def algorithm(self) -> dict[str, int]:
        return super().algorithm | {"structural": Structural.version}

    def trained_type(self) -> type[ArcProbe[PolarSettings]]:
        from synprobe.probe.polar.trained import PolarProbe

        return PolarProbe

    def title(self, settings: PolarSettings) -> str:
        return "polar probe"
