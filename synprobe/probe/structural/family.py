"""The structural family: its settings, and its undirected score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from synprobe.probe.family import Family, TrainedProbe
from synprobe.probe.measures import Measure
from synprobe.probe.settings import Request, Settings
from synprobe.syntax.metrics import UUAS, Evaluation, undirected_counts
from synprobe.syntax.trees import Sentence

if TYPE_CHECKING:
    from synprobe.probe.features import Data
    from synprobe.probe.training.resources import Resources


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


class MapSettings(Settings, frozen=True, kw_only=True):
    fit: MapTraining


class Undirected(Measure):
    @property
    def name(self) -> str:
        return UUAS

    def evaluate(self, gold: Sequence[Sentence], predicted: Sequence[Any]) -> Evaluation:
        counts = undirected_counts(self.wanted(gold), predicted)
        return Evaluation(headline=counts, scores={"UUAS": counts.f1})

    def analyse(self, gold: Sequence[Sentence], predicted: Sequence[Any]) -> dict[str, Any]:
        return {}


class MapFamily(Family[MapSettings]):
    """One that reads its trees off the distances under a linear map."""

    settings_type = MapSettings
    options = ("rank", "epochs", "batch_sentences")

    def settings(self, request: Request) -> list[MapSettings]:
        fit, altered = request.training(MapTraining())
        rank = request.option("rank") or fit.rank
        return [MapSettings(fit=replace(fit, rank=rank), altered=altered)]


class Structural(MapFamily):
    name = "structural"
    directed = False

    def fit(
        self, settings: Sequence[MapSettings], train: Data, dev: Data, resources: Resources
    ) -> list[TrainedProbe[MapSettings]]:
        from synprobe.probe.structural.trained import fit_structural

        return [fit_structural(one, train, dev, resources) for one in settings]

    def probe_type(self, settings: MapSettings) -> type[TrainedProbe[MapSettings]]:
        from synprobe.probe.structural.trained import StructuralProbe

        return StructuralProbe

    def title(self, settings: MapSettings) -> str:
        return "structural probe"

    def measure(self, settings: MapSettings, convention: str) -> Measure:
        return Undirected("dependencies")
