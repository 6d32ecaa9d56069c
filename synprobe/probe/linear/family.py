"""The linear family, and what it shares with every classifier of words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from synprobe.grouping import grouped
from synprobe.probe import training
from synprobe.probe.family import Family, Problem, TrainedProbe
from synprobe.probe.linear.encoded import EncodingSettings
from synprobe.probe.linear.settings import LabelSettings, fitting_asked
from synprobe.probe.measures import Measure
from synprobe.probe.settings import Own, Request
from synprobe.store.files import identity_of
from synprobe.syntax import decoding
from synprobe.syntax.encodings import DEFAULT_ENCODINGS, get_encoding, require_kind

if TYPE_CHECKING:
    from synprobe.probe.features import Data
    from synprobe.probe.training.resources import Resources

LABEL_OPTIONS: tuple[str, ...] = (
    "control",
    "mdl",
    "hidden",
    "epochs",
    "batch_sentences",
    "keep_tuned",
)


class LabelFamily(Family[Any]):
    evidence = ("control", "mdl")
    setups = ("frz", "rnd", "lookup", "ftd")
    gives_bits = True

    @property
    def algorithm(self) -> dict[str, int]:
        return {
            "linear": Linear.version,
            "logistic": training.LOGISTIC_ALGORITHM,
        } | super().algorithm

    def fit(
        self, settings: Sequence[LabelSettings], train: Data, dev: Data, resources: Resources
    ) -> Sequence[TrainedProbe[LabelSettings]]:
        return self.fit_layers([Problem(settings, train, dev)], resources)[0]

    def fit_layers(
        self, problems: Sequence[Problem[LabelSettings]], resources: Resources
    ) -> Sequence[Sequence[TrainedProbe[LabelSettings]]]:
        from synprobe.probe.linear.fit import fit_labellings

        return fit_labellings(problems, resources)

    def probe_type(self, settings: LabelSettings) -> type[TrainedProbe[LabelSettings]]:
        from synprobe.probe.linear.lookup import LookupProbe
        from synprobe.probe.linear.trained import LinearProbe

        return LookupProbe if settings.is_lookup else LinearProbe

    def weigh(
        self, evidence: str, probes: Sequence[Any], splits: Mapping[str, Data], seed: int
    ) -> Sequence[Any]:
        from synprobe.probe.linear.controls import controls
        from synprobe.probe.linear.online_code import description_lengths

        weigh = controls if evidence == "control" else description_lengths
        found: dict[int, Any] = {}
        for alike in grouped(probes, lambda probe: probe.settings.method):
            found |= dict(zip(map(id, alike), weigh(alike, splits, seed), strict=True))
        return [found[id(probe)] for probe in probes]

    def title(self, settings: LabelSettings) -> str:
        """What follows the labels' name."""
        return f", hidden layer of {settings.hidden}" if settings.hidden else ""


class Linear(LabelFamily):
    name = "linear"
    settings_type = EncodingSettings
    options = ("encodings", "decoder", *LABEL_OPTIONS)
    selected_by = "encodings"
    recipes = ("standard", "paper")

    @property
    def algorithm(self) -> dict[str, int]:
        return super().algorithm | {"decoding": decoding.ALGORITHM}

    def settings(self, request: Request) -> Iterator[EncodingSettings]:
        usual = "best" if request.spec.recipe == "standard" else "greedy"
        decoder = request.option("decoder") or usual
        for choice in request.option("encodings") or [DEFAULT_ENCODINGS[k] for k in request.kinds]:
            encoding, own = get_encoding(choice), None
            require_kind(encoding, request.kinds, request.treebank)
            if not isinstance(choice, str):
                trees = (sentence.tree(encoding.kind) for sentence in request.sentences())
                own = Own(encoding, identity_of([*map(encoding.labels_from_tree, trees)]))
            yield EncodingSettings(
                encoding=encoding.name,
                decoder=decoding.decoder_of(encoding, decoder),
                own=own,
                **fitting_asked(request, encoding.name),
            )

    def measure(self, settings: EncodingSettings, convention: str) -> Measure:
        return Measure(settings.unadapted.kind, convention)

    def title(self, settings: Any) -> str:
        return f"{settings.encoding}{super().title(settings)}"
