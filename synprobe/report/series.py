"""Results that belong on one curve: they differ in setup, layer and seed, and in nothing else."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import mean, stdev
from typing import Any, TypeVar

from synprobe.specs.probing import SETUPS
from synprobe.store.files import identity_of
from synprobe.store.results import Record
from synprobe.syntax.metrics import error_reduction

BASELINES = ("rnd", "noise")
_CONDITIONS = ("cache", "probe", "encoding", "strategy", "recipe", "beam", "score", "metric")
# Fine-tuning has a fit of its own, and must agree with the frozen runs in the rest.
_SHARED_WITH_FINETUNING = ("algorithm", "pool", "precision", "test_cache", "own")
_PROBE_NAMES = {"structural": "structural probe", "depprobe": "DepProbe"}
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Seeds:
    """One setup at one layer. Every figure is a mean over seeds, or None where there is none."""

    records: Sequence[Record]

    def __bool__(self) -> bool:
        return bool(self.records)

    def values(self, *path: Any) -> list[float]:
        found: list[Any] = list(self.records)
        for key in path:
            found = [v[key] if isinstance(v, list) else v.get(key) for v in found if v is not None]
        return [value for value in found if value is not None]

    def mean(self, *path: Any) -> float | None:
        return float(mean(values)) if (values := self.values(*path)) else None

    def deviation(self, *path: Any) -> float | None:
        return stdev(values) if len(values := self.values(*path)) > 1 else None

    def interval(self, *path: Any) -> tuple[float, float] | None:
        low, high = (self.mean(*path, "ci", end) for end in (0, 1))
        return None if low is None or high is None else (low, high)

    def error_reduction(self, baseline: "Seeds") -> float | None:
        before, after = baseline.mean("test"), self.mean("test")
        return None if before is None or after is None else error_reduction(before, after)


@dataclass
class Series:
    records: list[Record]
    variant: str = field(default="", init=False)  # what tells it from others of its name

    @property
    def first(self) -> Record:
        return self.records[0]

    @property
    def setups(self) -> list[str]:
        return [s for s in SETUPS if any(record["setup"] == s for record in self.records)]

    @property
    def lead(self) -> str:
        return self.setups[0]

    @property
    def layers(self) -> list[Any]:
        return sorted({record["layer"] for record in self.records} - {None}) or [None]

    def at(self, setup: str, layer: int | None) -> Seeds:
        """Noise has no layer, and stands beside every one."""
        return Seeds(
            [r for r in self.records if r["setup"] == setup and r["layer"] in (layer, None)]
        )

    @property
    def has_dev(self) -> bool:
        return all(r["dev"] is not None for r in self.records if r["setup"] == self.lead)

    @property
    def best_layer(self) -> Any:
        """By the dev score; or by the dev loss, for NAP runs that did not parse dev."""

        def merit(layer: int | None) -> float:
            seeds = self.at(self.lead, layer)
            if self.has_dev:
                return seeds.mean("dev") or 0
            return -(seeds.mean("diagnostics", "dev_loss") or 0)

        return max((layer for layer in self.layers if self.at(self.lead, layer)), key=merit)

    @property
    def best(self) -> Seeds:
        return self.at(self.lead, self.best_layer)

    @property
    def treebank(self) -> str:
        first = self.first
        transfer = f" → {first['test_treebank']}" if first["test_treebank"] else ""
        return f"{first['treebank']}{transfer}{' (synthetic)' * first['synthetic']}"

    @property
    def probe(self) -> str:
        first = self.first
        if first["probe"] != "nap":
            return str(first["encoding"] or _PROBE_NAMES[first["probe"]])
        sight = "" if first["incremental"] else ", non-incremental"
        return f"NAP {first['strategy']}, {first['score']} score, beam {first['beam']}{sight}"

    @property
    def probe_and_variant(self) -> str:
        return f"{self.probe} ({self.variant})" if self.variant else self.probe

    @property
    def name(self) -> str:
        return f"{self.first['model']} on {self.treebank}, {self.probe_and_variant}"

    @property
    def measure(self) -> str:
        return f"{self.first['metric']}, {self.first['recipe']} recipe"


def series_of(records: Iterable[Record]) -> list[Series]:
    def shared(record: Record) -> list[Any]:
        settings = [record["settings"].get(key) for key in _SHARED_WITH_FINETUNING]
        return [*(record[key] for key in _CONDITIONS), *settings]

    groups = grouped_by(records, lambda record: [shared(record), record["settings"]])
    found = [Series(group) for group in groups if group[0]["setup"] != "ftd"]
    for tuned in (group for group in groups if group[0]["setup"] == "ftd"):
        fitting = [
            s for s in found if shared(s.first) == shared(tuned[0]) and "ftd" not in s.setups
        ]
        if fitting:
            fitting[0].records += tuned
        else:
            found.append(Series(tuned))
    for namesakes in grouped_by(found, lambda series: [series.name, series.measure]):
        for series, variant in zip(namesakes, differences(namesakes), strict=True):
            series.variant = variant
    return found


def grouped_by(items: Iterable[_Item], key: Callable[[_Item], Any]) -> list[list[_Item]]:
    groups: dict[str, list[_Item]] = {}
    for item in items:
        groups.setdefault(identity_of(key(item)), []).append(item)
    return list(groups.values())


def differences(several: Sequence[Series], identity: str = "cache") -> list[str]:
    """For each, the settings in which they do not all agree."""
    tables = [_flat(s.first["settings"]) | {identity: s.first[identity][:8]} for s in several]
    return [
        ", ".join(
            f"{key.replace('_', ' ')} {str(value)[:10]}"
            for key, value in table.items()
            if any(other.get(key, value) != value for other in tables)
        )
        for table in tables
    ]


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flat(value) if isinstance(value, dict) else {key: value}
    return flat
