"""The structural family: its settings, and its undirected score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from synprobe.probe.arcs.family import ArcFamily, ArcProbe, ArcSettings
from synprobe.probe.measures import Measure
from synprobe.syntax.metrics import UUAS, Evaluation, undirected_counts
from synprobe.syntax.trees import Sentence


@dataclass(frozen=True, kw_only=True)
class MapTraining:
    """Adam on standardised features. The rate falls each time that dev loss stalls."""

    rank: int = 128
    rate: float = 1e-3
    batch_sentences: int = 20
    epochs: int = 40
    initial_distance: float = 4.0
    tolerance: float = 1e-3
    plateau_factor: float = 0.1
    patience: int = 3  # stalls in all


class MapSettings(ArcSettings, frozen=True, kw_only=True):
    fit: MapTraining | None = None


class Undirected(Measure):
    @property
    def name(self) -> str:
        return UUAS

    def evaluate(self, gold: Sequence[Sentence], predicted: Sequence[Any]) -> Evaluation:
        counts = undirected_counts(self.wanted(gold), predicted)
        return Evaluation(headline=counts, scores={"UUAS": counts.f1})

    def analyse(self, gold: Sequence[Sentence], predicted: Sequence[Any]) -> dict[str, Any]:
        return {}


class Structural(ArcFamily[MapSettings]):
    name = "structural"
    settings_type = MapSettings
    usual = MapTraining()
    directed = False

    def trained_type(self) -> type[ArcProbe[MapSettings]]:
        from synprobe.probe.structural.trained import StructuralProbe

        return StructuralProbe

    def title(self, settings: MapSettings) -> str:
        return "structural probe"

    def measure(self, settings: MapSettings, convention: str) -> Measure:
        return Undirected("dependencies")
