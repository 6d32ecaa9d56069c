"""Strategies side by side: the verdict, each one's F1, and code length by layer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from synprobe.report.columns import format_columns
from synprobe.report.gaps import gap_cells
from synprobe.report.series import (
    BASELINES,
    Series,
    in_plain_words,
    note_on,
    series_of,
    with_variant,
)
from synprobe.report.table import NOTE, Row, Table, score_cells
from synprobe.report.verdicts import Estimate, Standing, Verdict, judge
from synprobe.store.files import printable
from synprobe.store.result_descriptions import conditions, grouped_by, variants
from synprobe.store.result_layers import at_best_layer
from synprobe.store.result_seeds import Seeds
from synprobe.store.results import Record, read_result

BITS = ("scores", "bits_per_token")
# What runs may differ in, and still code the same trees and tokens under the same training
_FREE = ("strategy", "own", "beam", "score", "shift_pool", "metric")


@dataclass
class Contest:
    """Labelled records of one cache and one recipe, by strategy."""

    strategies: dict[str, list[Record]]
    variant: str = ""  # what tells it from others of its name

    @property
    def records(self) -> list[Record]:
        return [record for records in self.strategies.values() for record in records]

    @property
    def name(self) -> str:
        first = self.records[0]
        parts = [
            f"{first['model_label']} on {first['treebank_label']}",
            "converted trees" if first["settings"].get("converted") else None,
            "non-incremental" if first["incremental"] is False else None,
            f"{first['recipe']} recipe",
        ]
        return with_variant(", ".join(filter(None, parts)), self.variant)

    @cached_property
    def _chosen(self) -> dict[str, dict[str, Seeds]]:
        """For each strategy that has `frz`, each setup at the layer that dev chose."""
        found = {
            name: {
                group[0]["setup"]: Seeds(group)
                for group in grouped_by(at_best_layer(records), lambda record: record["setup"])
            }
            for name, records in self.strategies.items()
        }
        return {name: setups for name, setups in found.items() if "frz" in setups}

    @property
    def has_rivals(self) -> bool:
        return len(self._chosen) > 1

    @cached_property
    def baseline(self) -> str | None:
        """Of those that every strategy has, the strongest on dev."""
        losses = {
            setup: sum(s[setup].mean("diagnostics", "dev_loss") or 0 for s in self._chosen.values())
            for setup in BASELINES
            if all(setup in setups for setups in self._chosen.values())
        }
        return min(losses, key=losses.__getitem__, default=None)

    @cached_property
    def standings(self) -> dict[str, Standing]:
        base = self.baseline
        return {
            name: Standing(_length(setups["frz"]), _length(setups[base]) if base else None)
            for name, setups in self._chosen.items()
        }

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.standings, self.baseline and in_plain_words(self.baseline))

    @property
    def caveats(self) -> list[str]:
        is_single = min(len(setups["frz"]) for setups in self._chosen.values()) == 1
        is_cut = any(
            record["diagnostics"].get("epochs", 0) == conditions(record).get("training.epochs")
            for setups in self._chosen.values()
            for setup in {"frz", self.baseline or "frz"}
            for record in setups[setup].records
        )
        return ["one seed, so intervals leave out the luck of training"] * is_single + [
            "--epochs cut training short, which favours the strategy that is quickest to learn"
        ] * is_cut

    def verdict_table(self) -> Table:
        leader = self.verdict.leader

        def row(name: str) -> Row:
            standing, seeds = self.standings[name], self._chosen[name]["frz"]
            behind = None if name == leader else standing.behind(self.standings[leader])
            return {
                "strategy": name,
                "layer": seeds.records[0]["layer"],
                "seeds": len(seeds) if len(seeds) > 1 else None,
                "bits a token": standing.length.value,
                f"{self.baseline} bits": standing.baseline and standing.baseline.value,
                **_cells("saved bits", standing.saved),
                **_cells("bits behind", behind),
                NOTE: "; ".join(filter(None, [note_on(seeds.records[0]), *self.caveats])),
            }

        return Table.of(f"Which strategy? {self.name}", map(row, self.standings))

    def by_layer(self, strategy: str, setup: str) -> dict[int | None, Seeds]:
        records = (record for record in self.strategies[strategy] if record["setup"] == setup)
        layers = sorted(grouped_by(records, lambda r: r["layer"]), key=lambda g: g[0]["layer"] or 0)
        return {group[0]["layer"]: Seeds(group) for group in layers}

    @property
    def layers(self) -> list[int]:
        return sorted({record["layer"] for record in self.records} - {None})

    def layer_table(self) -> Table:
        def row(strategy: str, layer: int | None) -> Row:
            at = {
                setup: found.get(layer) or found.get(None) or Seeds([])
                for setup in ("frz", *BASELINES)
                for found in [self.by_layer(strategy, setup)]
            }
            cells: Row = {"strategy": strategy, "layer": layer}
            cells["frz dev bits"] = at["frz"].mean("diagnostics", "dev_loss")
            cells |= {f"{setup} bits": seeds.mean(*BITS) for setup, seeds in at.items()}
            return cells | {NOTE: note_on(self.records[0])}

        layers: list[int | None] = [*self.layers]
        rows = (row(name, layer) for name in self.strategies for layer in layers or [None])
        return Table.of(f"Bits a token by layer: {self.name}", rows)


def contests_of(records: Iterable[Record]) -> list[Contest]:
    """Of labelled records. Those of the first release have no code length, and take no part."""

    def shared(record: Record) -> Record:
        settings = {key: value for key, value in record["settings"].items() if key not in _FREE}
        return record | dict.fromkeys(_FREE) | {"settings": settings}

    coded = (r for r in records if r["strategy"] and BITS[1] in r["scores"])
    groups = grouped_by(coded, lambda record: [conditions(shared(record)), record["test_digest"]])
    found = [Contest(_by_strategy(group)) for group in groups]
    for namesakes in grouped_by(found, lambda contest: contest.name):
        told = variants([shared(contest.records[0]) for contest in namesakes])
        for contest, variant in zip(namesakes, told, strict=True):
            contest.variant = variant
    return found


def _by_strategy(records: Sequence[Record]) -> dict[str, list[Record]]:
    """A user's own strategy may have changed under its name."""
    found = {}
    for namesakes in grouped_by(records, lambda record: record["strategy"]):
        ways = grouped_by(namesakes, lambda record: record["settings"].get("own"))
        for way in ways:
            fingerprint = str(way[0]["settings"].get("own"))[:8] * (len(ways) > 1)
            found[with_variant(way[0]["strategy"], fingerprint)] = way
    return found


def _length(seeds: Seeds) -> Estimate:
    results = [read_result(Path(record["result"])) for record in seeds.records]
    tokens = results[0].leaves or []
    if any(result.leaves != tokens or len(result.bits or ()) != len(tokens) for result in results):
        return Estimate(seeds.mean(*BITS) or 0, None)
    return Estimate.of_bits([result.bits or [] for result in results], tokens)


def _cells(name: str, estimate: Estimate | None) -> Row:
    value, interval = (estimate.value, estimate.ci) if estimate else (None, None)
    return {name: value, f"{name}|95% CI": interval}


def _f1_table(every: Sequence[Series]) -> Table:
    def row(series: Series) -> Row:
        cells: Row = {key: series.first[key] for key in ("strategy", "score", "beam")}
        cells |= {"variant": series.variant or None, "layer": series.best_layer}
        cells |= score_cells(series.lead, series.best)
        for arm in series.arms.keys() - {series.lead}:
            cells[arm] = series.at(arm, series.best_layer_of(arm)).mean("test")
        order = [key for key in cells if key not in BASELINES] + [*BASELINES]
        cells = {key: cells.get(key) for key in order}
        if baselines := series.baselines():
            gap = gap_cells(series.best, baselines[0].seeds)
            cells |= {key: gap[key] for key in ("gap", "gap|95% CI")}
        for key, name in (("failure_rate", "failed %"), ("repaired_tree_rate", "repaired %")):
            rate = series.best.mean("diagnostics", key)
            cells[name] = rate if any(s.best.mean("diagnostics", key) for s in every) else None
        return cells

    ordered = (s for alike in grouped_by(every, lambda s: s.first["score"]) for s in alike)
    title = f"Test {every[0].first['metric']}; the gap is to the baseline that is stronger on dev"
    return Table.of(title, map(row, ordered))


def strategy_text(records: Sequence[Record]) -> tuple[list[str], list[Record]]:
    """Of labelled records: what to print, and the records that this does not cover."""
    blocks, covered = [], set[str]()
    for contest in contests_of(records):
        if not contest.has_rivals:
            if any(record["test"] is None for record in contest.records):
                blocks.append(_text(contest.layer_table()))
            continue
        blocks.append(_text(contest.verdict_table(), contest.verdict.sentence))
        every = series_of(contest.records)
        if all(len(series.layers_of(series.lead)) == 1 for series in every):
            blocks += [_text(_f1_table(g)) for g in grouped_by(every, lambda s: s.measure)]
            covered |= {record["name"] for record in contest.records}
    return blocks, [record for record in records if record["name"] not in covered]


def _text(table: Table, *conclusion: str) -> str:
    rows = format_columns([table.headings, *table.formatted()], left=1)
    below = [*conclusion, *(f"Data: {note}." for note in table.notes)]
    return "\n".join([printable(table.title), rows, *map(printable, below)])
