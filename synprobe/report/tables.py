"""Tables as values, for the terminal, the page, CSV and LaTeX alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from synprobe.report.comparison import paired_difference
from synprobe.report.series import BASELINES, Seeds, Series, grouped_by

Cell = str | int | float | tuple[float, float] | None
# A cell's key is its column's heading. In "frz|95% CI", people see only what follows the bar.
Row = dict[str, Cell]

DIAGNOSTICS = {
    "ceiling": "ceiling",
    "chain_uuas": "left-to-right chain",
    "unseen_label_rate": "unseen labels %",
    "failure_rate": "failed parses %",
    "action_loss": "action loss",
    "token_loss": "token loss",
    "lost_bracket_rate": "brackets lost to tokens %",
    "repaired_tree_rate": "repaired trees %",
    "unknown_token_rate": "unknown tokens %",
}
_DIGITS = {"loss": 3, "p": 4, "compression": 2}  # by a heading's last word
_REDUCTIONS = (("rnd", "frz"), ("noise", "frz"), ("frz", "ftd"))
_COMMONEST_LABELS = 15


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]

    @classmethod
    def of(cls, title: str, rows: Iterable[Row]) -> Self:
        """Columns that hold nothing are left out."""
        rows = list(rows)
        keys = dict.fromkeys(key for row in rows for key in row)
        columns = [key for key in keys if any(row.get(key) is not None for row in rows)]
        return cls(title, columns, [[row.get(key) for key in columns] for row in rows])

    @property
    def headings(self) -> list[str]:
        return [column.rpartition("|")[2] for column in self.columns]

    @property
    def is_text(self) -> list[bool]:
        return [any(isinstance(c, str) for c in cells) for cells in zip(*self.rows, strict=True)]

    def formatted(self) -> list[list[str]]:
        return [list(map(format_cell, row, self.headings)) for row in self.rows]


def format_cell(cell: Cell, heading: str = "") -> str:
    if isinstance(cell, tuple):
        return f"[{cell[0]:.1f}, {cell[1]:.1f}]"
    if isinstance(cell, float):
        return f"{cell:z.{_DIGITS.get(heading.rpartition(' ')[2], 1)}f}"
    return "-" if cell is None else str(cell)


def _score(name: str, seeds: Seeds) -> Row:
    return {
        name: seeds.mean("test"),
        f"{name}|SD": seeds.deviation("test"),
        f"{name}|95% CI": seeds.interval(),
    }


def _subject(series: Series) -> Row:
    return {
        "treebank": series.treebank,
        "model": series.first["model"],
        "probe": series.probe_and_variant,
    }


def layer_table(series: Series) -> Table:
    can_fail = series.first["settings"].get("masked") is False

    def row(layer: int | None) -> Row:
        at = {setup: series.at(setup, layer) for setup in series.setups}
        cells: Row = {"layer": layer, f"{series.lead} dev": at[series.lead].mean("dev")}
        for setup, seeds in at.items():
            cells |= _score(setup, seeds)
            cells[f"{setup}|DSpr"] = seeds.mean("scores", "DSpr")
            if can_fail:
                cells[f"{setup}|failed %"] = seeds.mean("diagnostics", "failure_rate")
        for a, b in _REDUCTIONS:
            if a in at and b in at:
                cells[f"error reduction ({a}, {b}) %"] = at[b].error_reduction(at[a])
        for name, path in (("selectivity", "control"), ("compression", "mdl")):
            cells |= {f"{setup} {name}": seeds.mean(path, name) for setup, seeds in at.items()}
        return cells

    return Table.of(f"{series.name}: {series.measure}", map(row, series.layers))


def comparable(every: Iterable[Series]) -> list[list[Series]]:
    """One recipe and metric to a group. Scores over tokens also need the same tokens."""
    return grouped_by(
        every, lambda s: [s.measure, s.first["probe"] == "nap" and s.first["test_digest"]]
    )


def score_tables(every: Iterable[Series]) -> Iterator[Table]:
    """Each series at its best layer, beside each baseline there."""

    def rows(series: Series) -> Iterator[Row]:
        layer, best = series.best_layer, series.best
        lead = _subject(series) | {"setup": series.lead, "layer": layer} | _score("score", best)
        baselines = [s for s in BASELINES if s != series.lead and series.at(s, layer)]
        for setup in baselines:
            baseline = series.at(setup, layer)
            gap = paired_difference(best.records, baseline.records)
            yield lead | {
                "baseline": setup,
                "baseline|its score": baseline.mean("test"),
                "gap": gap.difference,
                "gap|95% CI": gap.ci,
                "p": gap.p,
                "error reduction %": best.error_reduction(baseline),
            }
        if not baselines:
            yield lead

    for group in comparable(every):
        yield Table.of(f"Best layers: {group[0].measure}", (r for s in group for r in rows(s)))


def finetuning_tables(every: Iterable[Series]) -> Iterator[Table]:
    for group in comparable(series for series in every if "ftd" in series.setups):
        rows = (
            _subject(series)
            | {"layer": layer}
            | _score("frz", series.at("frz", layer))
            | _score("ftd", tuned)
            | {"error reduction %": tuned.error_reduction(series.at("frz", layer))}
            for series in group
            for layer in series.layers
            if (tuned := series.at("ftd", layer))
        )
        yield Table.of(f"Frozen and fine-tuned: {group[0].measure}", rows)


def evidence_tables(every: Iterable[Series]) -> Iterator[Table]:
    rows = [
        (series, setup, seeds)
        for series in every
        for setup in series.setups
        if (seeds := series.at(setup, series.best_layer)).values("control") or seeds.values("mdl")
    ]
    for group in grouped_by(rows, lambda row: row[0].first["recipe"]):
        yield Table.of(
            f"Control tasks and description length: {group[0][0].first['recipe']} recipe",
            (
                _subject(series)
                | {
                    "setup": setup,
                    "layer": series.best_layer,
                    "accuracy": seeds.mean("control", "accuracy"),
                    "control accuracy": seeds.mean("control", "control_accuracy"),
                    "selectivity": seeds.mean("control", "selectivity"),
                    "selectivity|95% CI": seeds.interval("control"),
                    "kbits": seeds.mean("mdl", "kbits"),
                    "compression": seeds.mean("mdl", "compression"),
                }
                for series, setup, seeds in group
            ),
        )


def failure_table(group: Sequence[Series], title: str) -> Table:
    """For NAP series that differ in strategy and beam: over all their layers and seeds."""

    def row(series: Series) -> Row:
        runs = Seeds([record for record in series.records if record["setup"] == series.lead])
        return {
            "strategy": series.first["strategy"],
            "beam": series.first["beam"],
            "failed parses %": runs.mean("diagnostics", "failure_rate"),
            "failed|SD": runs.deviation("diagnostics", "failure_rate"),
            "closed by rule %": runs.mean("diagnostics", "repaired_tree_rate"),
        }

    return Table.of(f"Failure rates: {title}", map(row, group))


def label_table(group: Sequence[Series], names: Sequence[str], analysis: str) -> Table:
    """F1 by relation or category, for series on the same test sentences."""
    counts = group[0].best.records[0]["analyses"][analysis]
    commonest = sorted(counts, key=lambda label: -counts[label]["gold"])[:_COMMONEST_LABELS]
    rows: Iterable[Row] = (
        {analysis: label, "gold": counts[label]["gold"]}
        | {
            name.replace("|", "/"): series.best.mean("analyses", analysis, label, "F1")
            for name, series in zip(names, group, strict=True)
        }
        for label in commonest
        if counts[label]["gold"]
    )
    subject = f"{group[0].treebank}, {group[0].probe}, {group[0].first['recipe']} recipe"
    return Table.of(f"F1 by {analysis}, the {_COMMONEST_LABELS} commonest: {subject}", rows)


def diagnostic_tables(every: Iterable[Series]) -> Iterator[Table]:
    for group in comparable(every):
        rows = (
            _subject(series)
            | {"layer": series.best_layer}
            | {name: series.best.mean("diagnostics", key) for key, name in DIAGNOSTICS.items()}
            for series in group
        )
        yield Table.of(f"Diagnostics: {group[0].measure}", rows)
