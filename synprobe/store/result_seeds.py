"""The seeds of one measurement. A copy is no seed, and test scores choose nothing."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import mean, stdev
from typing import Any, TypeVar

from synprobe.store.results import Record

# These draw on the seed even where the probe's own fit does not.
_SEEDED_APART = ("control", "mdl")
_Key = TypeVar("_Key")


class Seeds:
    """One setup at one layer. Every figure is a mean over seeds, or None where there is none."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._draws = _each_twin_once(sorted(records, key=lambda record: record["seed"]))
        self.records = _first_of_each(self._draws, "fit")  # one for each independent fit

    def __len__(self) -> int:
        return len(self.records)

    def values(self, *path: Any) -> list[float]:
        """The numbers that these keys and indices lead to, in each seed's record."""
        records = self.records
        if path[0] in _SEEDED_APART:
            records = _first_of_each([r for r in self._draws if r[path[0]]], "fit", "seed")
        return [value for record in records if (value := number_at(record, path)) is not None]

    def mean(self, *path: Any) -> float | None:
        return float(mean(values)) if (values := self.values(*path)) else None

    def deviation(self, *path: Any) -> float | None:
        return stdev(values) if len(values := self.values(*path)) > 1 else None

    def interval(self, *path: Any) -> tuple[float, float] | None:
        low, high = (self.mean(*path, "ci", end) for end in (0, 1))
        return None if low is None or high is None else (low, high)


def number_at(record: Record, path: Sequence[Any]) -> float | None:
    value: Any = record
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        else:
            value = value[key] if isinstance(value, list) and isinstance(key, int) else None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def best_on_dev(candidates: Mapping[_Key, Seeds]) -> _Key:
    """By the dev score; or by the dev loss, where not all of them parsed dev. A tie goes to the
    first, as does a choice with nothing to go by."""
    scores = {key: seeds.mean("dev") for key, seeds in candidates.items()}
    losses = {key: seeds.mean("diagnostics", "dev_loss") for key, seeds in candidates.items()}
    by_score = {key: score for key, score in scores.items() if score is not None}
    by_loss = {key: -loss for key, loss in losses.items() if loss is not None}
    merits = by_score if len(by_score) >= len(by_loss) else by_loss
    return max(merits, key=merits.__getitem__) if merits else next(iter(candidates))


def _each_twin_once(records: list[Record]) -> list[Record]:
    """A seed that had no random model of its own once borrowed another's. Beside several models,
    such runs would weigh that one many times."""
    if len({(record["feature_set"], record["twin"]) for record in records}) < 2:
        return records
    own_first = sorted(records, key=lambda r: r["feature_set"] != f"rnd-{r['seed']}")
    return _first_of_each(own_first, "feature_set", "twin")


def _first_of_each(records: Iterable[Record], *keys: str) -> list[Record]:
    firsts: dict[tuple[Any, ...], Record] = {}
    for record in records:
        known = record | {"fit": record["fit"] or record["name"]}
        firsts.setdefault(tuple(known[key] for key in keys), record)
    return list(firsts.values())
