"""The two types that a kind of probe provides. Importing them needs no torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import msgspec

from synprobe.probe.measures import Measure
from synprobe.probe.settings import Request, Settings
from synprobe.specs.values import CACHED_SETUPS
from synprobe.syntax.trees import Sentence, TreeKind

if TYPE_CHECKING:
    from torch import Tensor

    from synprobe.probe.features import Data, FeatureSource, Text
    from synprobe.probe.training.resources import Resources

SettingsT = TypeVar("SettingsT", bound=Settings)


@dataclass(frozen=True)
class Prediction:
    """What a probe makes of some sentences, with figures on how that went."""

    trees: list[Any]  # one for each sentence, as the family's `Measure` scores them
    diagnostics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What can be said of a probe with the gold trees at hand, besides its headline score."""

    scores: dict[str, float] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    bits: list[float] | None = None  # per sentence: the code length of its gold labels
    coded_words: list[int] | None = None  # per sentence: those that `bits` cover, if not all


@dataclass(frozen=True, kw_only=True)
class TrainedProbe(ABC, Generic[SettingsT]):
    """A fitted probe. Its `settings`, `weights` and `labels` are all that is kept of it, so
    `predict` may rely on nothing else."""

    settings: SettingsT
    weights: dict[str, Tensor]
    labels: dict[str, Any] = field(default_factory=dict)  # JSON values
    diagnostics: dict[str, Any] = field(default_factory=dict)  # how the fit went
    resources: Resources

    @abstractmethod
    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        """From unscaled vectors, and sentences that hold no gold."""

    def assess(self, test: Data) -> Assessment:
        """Further scores and diagnostics, from the test split with its gold. By default none."""
        return Assessment()

    def decoding_as(self, values: Mapping[str, Any]) -> Self:
        """The same fit, with those of its settings that only `predict` reads from `values`."""
        chosen = {name: values[name] for name in self.settings.decoding if name in values}
        return replace(self, settings=msgspec.structs.replace(self.settings, **chosen))


class Problem(NamedTuple, Generic[SettingsT]):
    """The probes to fit on one layer."""

    settings: Sequence[SettingsT]
    train: Data
    dev: Data


class Family(ABC, Generic[SettingsT]):
    """A kind of probe: how to ask for it, and how to fit it. Planning, scoring, transfer,
    baselines, storage and the report are the same for all. CONTRIBUTING.md has an example."""

    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    version: ClassVar[int] = 1  # raise it when a change of code changes results
    tree_kind: ClassVar[TreeKind] = "dependencies"
    unit: ClassVar[Literal["word", "token"]] = "word"  # of its vectors, and of its trees' leaves
    directed: ClassVar[bool] = True  # whether the direction of its arcs means anything
    scores_trees: ClassVar[bool] = True  # otherwise its gold is not the test split's trees
    options: ClassVar[tuple[str, ...]] = ()  # the fields of ProbeSpec that it may read
    selected_by: ClassVar[str | None] = None  # one of those, whose use asks for this family
    evidence: ClassVar[tuple[str, ...]] = ()  # the options that `weigh` answers
    recipes: ClassVar[tuple[str, ...]] = ("standard",)
    setups: ClassVar[tuple[str, ...]] = CACHED_SETUPS
    gives_bits: ClassVar[bool] = False  # whether its assessments do, which --given needs
    # Then one layer is the default, each is a job of its own, and dev is decoded only to choose.
    is_slow: ClassVar[bool] = False

    @property
    def algorithm(self) -> dict[str, int]:
        """Its version, and those of the shared code that its numbers depend on."""
        return {self.name: self.version}

    @abstractmethod
    def settings(self, request: Request) -> Iterable[SettingsT]:
        """One for each probe that is asked for, with every default filled in but the seed."""

    @abstractmethod
    def fit(
        self, settings: Sequence[SettingsT], train: Data, dev: Data, resources: Resources
    ) -> Sequence[TrainedProbe[SettingsT]]:
        """A probe for each of `settings`. They come together so that they can share passes over
        the data, and none may depend on which others are there."""

    @abstractmethod
    def probe_type(self, settings: SettingsT) -> type[TrainedProbe[SettingsT]]:
        """The class that a kept probe is loaded into."""

    def fit_layers(
        self, problems: Sequence[Problem[SettingsT]], resources: Resources
    ) -> Iterable[Sequence[TrainedProbe[SettingsT]]]:
        """`fit` on several layers, all of which are in memory."""
        return (self.fit(*problem, resources) for problem in problems)

    def working_bytes(self, settings: SettingsT, texts: Mapping[str, Text], width: int) -> int:
        """What its fit or prediction holds at the least, beside the vectors, if that is more than
        some tens of megabytes. It is set aside before any vectors are kept."""
        return 0

    def title(self, settings: SettingsT) -> str:
        """What tables and figures call the probe."""
        return self.name

    def measure(self, settings: SettingsT, convention: str) -> Measure:
        """How its predictions are scored and written."""
        return Measure(self.tree_kind, convention)

    def trees_read(self, settings: SettingsT) -> TreeKind:
        """What the treebank must hold. It may differ from the trees that are predicted."""
        return self.measure(settings, "evalb").kind

    def gold(self, settings: SettingsT, text: Text) -> Mapping[int, Sentence]:
        """The sentences that are scored, by number, with the trees to score against."""
        return dict(enumerate(text.sentences))

    def weigh(
        self,
        evidence: str,
        probes: Sequence[TrainedProbe[SettingsT]],
        splits: Mapping[str, Data],
        seed: int,
    ) -> Sequence[Any]:
        """For each probe, the field of its result that is called `evidence`."""
        raise NotImplementedError
