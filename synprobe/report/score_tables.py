"""The table that `probe` prints: a row per layer, with the baselines beside each score."""

from collections.abc import Sequence

from synprobe.report.columns import format_columns
from synprobe.report.series import Series, series_of
from synprobe.report.tables import DIAGNOSTICS, format_cell, layer_table
from synprobe.store.results import Record


def format_records(records: Sequence[Record]) -> str:
    return "\n\n".join(map(_format_series, series_of(records)))


def _format_series(series: Series) -> str:
    table, best = layer_table(series), series.best
    verdict = series.lead
    if len(series.layers) > 1:
        verdict = f"Best {series.lead} layer on dev: {series.best_layer}"
    score = f"test {format_cell(best.mean('test'))} {format_cell(best.interval())}"
    diagnostics = ", ".join(
        f"{name.removesuffix(' %')} {format_cell(value, name)}{'%' * name.endswith('%')}"
        for key, name in DIAGNOSTICS.items()
        if (value := best.mean("diagnostics", key)) is not None
    )
    rows = format_columns([table.headings, *table.formatted()])
    return "\n".join([_title(series), rows, f"{verdict}; {score}; {diagnostics}."])


def _title(series: Series) -> str:
    first = series.first
    seeds = len({record["seed"] for record in series.records})
    parts = [
        f"{first['model']} on {series.treebank}",
        series.probe,
        f"{first['recipe']} recipe",
        f"test {first['metric']}",
        f"mean and standard deviation (SD) of {seeds} seeds" if seeds > 1 else None,
    ]
    return " | ".join(filter(None, parts))


def format_result_list(records: Sequence[Record]) -> str:
    rows = [["name", "model", "treebank", "probe", "recipe", "seed", "dev", "test"]]
    for series in series_of(records):
        for record in sorted(series.records, key=lambda r: (r["setup"], r["layer"], r["seed"])):
            names = record["name"], record["model"], series.treebank, series.probe_and_variant
            figures = (format_cell(record[key]) for key in ("seed", "dev", "test"))
            rows.append([*names, record["recipe"], *figures])
    return format_columns(rows, left=5)
