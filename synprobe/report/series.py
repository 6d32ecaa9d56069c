"""Results that belong on one curve: they differ in setup, layer and seed, and in nothing else."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from synprobe.specs.values import CACHED_SETUPS
from synprobe.store.caveats import sizes_in_words
from synprobe.store.result_descriptions import conditions, grouped_by, labelled, variants
from synprobe.store.result_seeds import Seeds, best_on_dev, number_at
from synprobe.store.results import Record
from synprobe.syntax.metrics import error_reduction

BASELINES = ("rnd", "noise", "lookup")
_ORDER = ("frz", "rnd", "ftd", "noise", "lookup")


_WORDS = {
    "frz": "frozen",
    "rnd": "random weights",
    "ftd": "fine-tuned",
    "noise": "noise",
    "lookup": "word lookup",
}


class Baseline(NamedTuple):
    name: str
    seeds: Seeds

    @property
    def words(self) -> str:
        return "embeddings" if self.name == at_layer("frz", 0) else in_plain_words(self.name)


@dataclass
class Series:
    """`arms` holds the records of each setup. Where one setup was run in several ways, such as
    fine-tuning for 1 and for 8 epochs, each way is an arm, and its name says which."""

    arms: dict[str, list[Record]]
    variant: str = ""  # what tells it from others of its name

    @property
    def records(self) -> list[Record]:
        return [record for records in self.arms.values() for record in records]

    @property
    def setups(self) -> list[str]:
        return list(self.arms)

    def setup_of(self, arm: str) -> str:
        return str(self.arms[arm][0]["setup"])

    @property
    def lead(self) -> str:
        """The arm that the others are there for."""
        return min(self.arms, key=lambda arm: self.setup_of(arm) in BASELINES)

    @property
    def first(self) -> Record:
        return self.arms[self.lead][0]

    @property
    def layers(self) -> list[Any]:
        return sorted({record["layer"] for record in self.records} - {None}) or [None]

    def at(self, arm: str, layer: int | None) -> Seeds:
        """An arm without layers stands beside every one."""
        return Seeds(r for r in self.arms.get(arm, ()) if r["layer"] in (layer, None))

    def layers_of(self, arm: str) -> list[Any]:
        return sorted({record["layer"] for record in self.arms[arm]} - {None}) or [None]

    def best_layer_of(self, arm: str) -> Any:
        return best_on_dev({layer: self.at(arm, layer) for layer in self.layers_of(arm)})

    @cached_property
    def best_layer(self) -> Any:
        return self.best_layer_of(self.lead)

    @cached_property
    def best(self) -> Seeds:
        return self.at(self.lead, self.best_layer)

    def baselines(self, against: Record | None = None) -> list[Baseline]:
        """For the best result, or for this one: each baseline at its own best layer, and the
        model's layer 0. The strongest on dev comes first."""
        record = against or self.best.records[0]
        found = {}
        for arm in self.arms:
            if self.setup_of(arm) in BASELINES and self.setup_of(arm) != record["setup"]:
                layer = self.best_layer_of(arm)
                found[at_layer(arm, layer)] = self.at(arm, layer)
        is_above = record["layer"] != 0 and record["setup"] not in BASELINES
        if is_above and (embeddings := self.at("frz", 0)):
            found[at_layer("frz", 0)] = embeddings
        strongest = best_on_dev(found) if found else None
        return [Baseline(name, found[name]) for name in sorted(found, key=lambda n: n != strongest)]

    @property
    def model(self) -> str:
        return str(self.first["model_label"])

    @property
    def treebank(self) -> str:
        return str(self.first["treebank_label"])

    @property
    def probe(self) -> str:
        return str(self.first["probe_label"])

    @property
    def probe_and_variant(self) -> str:
        return with_variant(self.probe, self.variant)

    @property
    def name(self) -> str:
        return f"{self.model} on {self.treebank}, {self.probe_and_variant}"

    @property
    def measure(self) -> str:
        return f"{self.first['metric']}, {self.first['recipe']} recipe"

    @property
    def is_on_all_of_train(self) -> bool:
        return not self.first["settings"].get("train_sentences")

    @property
    def note(self) -> str:
        return note_on(self.first)


def note_on(record: Record) -> str:
    """The sizes of the splits, and all that weakens the score."""
    return "; ".join(filter(None, [sizes_in_words(record), *record["caveats"]]))


def in_plain_words(arm: str) -> str:
    """`rnd layer 3` as `random weights at layer 3`."""
    setup, space, rest = arm.partition(" ")
    return _WORDS.get(setup, setup) + " at" * rest.startswith("layer") + space + rest


def at_layer(name: str, layer: int | None) -> str:
    return name if layer is None else f"{name} layer {layer}"


def with_variant(name: str, variant: str) -> str:
    return f"{name} ({variant})" if variant else name


def reduction(baseline: Seeds, seeds: Seeds) -> float | None:
    before, after = baseline.mean("test"), seeds.mean("test")
    return None if before is None or after is None else error_reduction(before, after)


def series_of(records: Iterable[Record]) -> list[Series]:
    """Runs on a cache's vectors make a series for each set of conditions. Other runs lack some of
    those settings, and join every series with which they agree in all that both have."""

    def kind(record: Record) -> int:
        return 0 if record["setup"] in CACHED_SETUPS else _rank(record["setup"])

    scored = (record for record in labelled(records) if record["test"] is not None)
    groups = grouped_by(scored, lambda record: [conditions(record), kind(record)])
    hosts: list[tuple[dict[str, Any], list[Record], list[Record]]] = []
    for group in sorted(groups, key=lambda group: kind(group[0])):
        own = conditions(group[0])
        fitting = [
            members
            for theirs, founders, members in hosts
            if kind(founders[0]) < kind(group[0]) and agree(own, theirs)
        ]
        for members in fitting:
            members += group
        if not fitting:
            hosts.append((own, group, [*group]))
    found = [Series(_arms(members)) for _, _, members in hosts]
    for namesakes in grouped_by(found, lambda series: [series.name, series.measure]):
        for series, variant in zip(namesakes, variants([s.first for s in namesakes]), strict=True):
            series.variant = variant
    return found


def agree(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return all(first[key] == second[key] for key in first.keys() & second.keys())


def _rank(setup: str) -> int:
    return (*_ORDER, setup).index(setup)


def _arms(records: Sequence[Record]) -> dict[str, list[Record]]:
    arms = {}
    ordered = sorted(records, key=lambda record: _rank(record["setup"]))
    for of_setup in grouped_by(ordered, lambda record: record["setup"]):
        ways = grouped_by(of_setup, conditions)
        for way, variant in zip(ways, variants([way[0] for way in ways]), strict=True):
            arms[with_variant(way[0]["setup"], variant)] = way
    return arms


def on_the_same_test(every: Iterable[Series]) -> list[list[Series]]:
    """Groups with one probe and measure, whose scores can be paired."""
    return grouped_by(every, lambda s: [s.treebank, s.first["test_digest"], s.probe, s.measure])


def by_size(every: Iterable[Series]) -> list[Series]:
    """From the smallest training split to the largest."""
    return sorted(every, key=lambda s: number_at(s.first, ("sample", "sentences", "train")) or 0)


def told_apart(several: Sequence[Series]) -> list[str]:
    """The model of each, and whatever else it takes."""
    names = {}
    for namesakes in grouped_by(several, lambda series: series.model):
        for series, variant in zip(namesakes, variants([s.first for s in namesakes]), strict=True):
            names[id(series)] = with_variant(series.model, variant or series.variant)
    return [names[id(series)] for series in several]


def is_mixed(several: Sequence[Series]) -> bool:
    """Whether a causal model meets a bidirectional one."""
    return {True, False} <= {series.first["causal"] for series in several}


def model_names(several: Sequence[Series], mark: str = " (causal)") -> list[str]:
    """Told apart, with a mark on each causal model if there are others too."""
    marks = (mark * bool(series.first["causal"] and is_mixed(several)) for series in several)
    return [name + mark for name, mark in zip(told_apart(several), marks, strict=True)]


def apart_from(series: Series, *settings: str) -> dict[str, Any]:
    """Its conditions without these, to gather the series that differ in them alone."""
    every = conditions(series.first).items()
    return {key: value for key, value in every if key.rpartition(".")[2] not in settings}
