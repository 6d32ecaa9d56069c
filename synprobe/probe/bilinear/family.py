"""The bilinear family and its settings."""

from dataclasses import dataclass

from synprobe.probe.arcs.family import ArcFamily, ArcProbe, ArcSettings
from synprobe.syntax import decoding


@dataclass(frozen=True, kw_only=True)
class BilinearTraining:
    """AdamW on standardised features, with the rate falling to zero."""

    rank: int = 128
    rate: float = 1e-3
    weight_decay: float = 1.0
    dropout: float = 0.5
    batch_sentences: int = 16
    epochs: int = 20
    fewest_updates: int = 30  # in an epoch
    initial_deviation: float = 0.1  # of the arcs' scores


class BilinearSettings(ArcSettings, frozen=True, kw_only=True):
    fit: BilinearTraining | None = None


class Bilinear(ArcFamily[BilinearSettings]):
    name = "bilinear"
    settings_type = BilinearSettings
    usual = BilinearTraining()
    pair_bytes = 14
    gives_bits = True

    @property
    def algorithm(self) -> dict[str, int]:
        return super().algorithm | {"decoding": decoding.ALGORITHM}

    def trained_type(self) -> type[ArcProbe[BilinearSettings]]:
        from synprobe.probe.bilinear.trained import BilinearProbe

        return BilinearProbe

    def title(self, settings: BilinearSettings) -> str:
        return "bilinear probe"
