"""What `probe` and `results` print."""

from collections.abc import Sequence
from pathlib import Path

from synprobe.report.columns import format_columns
from synprobe.report.gaps import headline_gap
from synprobe.report.series import Series, series_of, with_variant
from synprobe.report.strategy_tables import strategy_text
from synprobe.report.table import NOTE, Row, Table, format_cell, format_score
from synprobe.report.tables import diagnostics_of, layer_table
from synprobe.store.files import format_size, printable
from synprobe.store.result_descriptions import conditions, date_of, grouped_by, labelled, variants
from synprobe.store.results import Record


def format_records(records: Sequence[Record]) -> str:
    """A table for each series: a row per layer, with the baselines beside each score.
    Parsing strategies that compete share theirs."""
    verdicts, others = strategy_text(labelled(records))
    return "\n\n".join([*verdicts, *map(_format_series, series_of(others))])


def _format_series(series: Series) -> str:
    table, best = layer_table(series), series.best
    verdict = series.lead
    if len(series.layers_of(series.lead)) > 1:
        verdict = f"Best {series.lead} layer on dev: {series.best_layer}"
    diagnostics = ", ".join(
        f"{name.removesuffix(' %')} {format_cell(value, name)}{'%' * name.endswith('%')}"
        for name, value in diagnostics_of(best).items()
    )
    gap = headline_gap(series)
    sentences = [
        "; ".join(filter(None, [verdict, f"test {format_score(best)}", diagnostics])),
        gap and f"Gap {gap}",
        series.note and f"Data: {series.note}",
    ]
    rows = format_columns([table.headings, *table.formatted()])
    below = (f"{printable(sentence)}." for sentence in sentences if sentence)
    return "\n".join([printable(_title(series)), rows, *below])


def _title(series: Series) -> str:
    counts = {
        arm: max(len(series.at(arm, layer)) for layer in series.layers_of(arm))
        for arm in series.arms
    }
    seeds = " and ".join(
        f"{counts[arms[0]]} seeds ({', '.join(arms)})"
        for arms in grouped_by(counts, counts.get)
        if counts[arms[0]] > 1
    )
    parts = [
        f"{series.model} on {series.treebank}",
        series.probe_and_variant,
        f"{series.first['recipe']} recipe",
        f"test {series.first['metric']}",
        seeds and f"mean and standard deviation (SD) of {seeds}",
    ]
    return " | ".join(filter(None, parts))


def format_result_list(records: Sequence[Record]) -> str:
    """A row for each, with its own settings wherever two would look alike."""
    shown = labelled(records)
    names = ("model_label", "treebank_label", "probe_label", "recipe", "setup")
    for alike in grouped_by(shown, lambda record: [record[key] for key in names]):
        ways = grouped_by(alike, conditions)
        for way, variant in zip(ways, variants([way[0] for way in ways]), strict=True):
            for record in way:
                record["probe_label"] = with_variant(record["probe_label"], variant)
    table = Table.of("", map(_listed, shown))
    rows = format_columns([table.headings, *table.formatted()], left=6)
    return "\n".join([rows, *(f"Mind: {printable(note)}." for note in table.notes)])


def _listed(record: Record) -> Row:
    files = (Path(record[part]) for part in ("result", "predictions", "kept") if record[part])
    size = sum(file.stat().st_size for file in files if file.exists())
    is_borrowed = record["setup"] == "rnd" and record["feature_set"] != f"rnd-{record['seed']}"
    return {
        "name": record["name"],
        "model": record["model_label"],
        "treebank": record["treebank_label"],
        "probe": record["probe_label"],
        "recipe": record["recipe"],
        "setup": record["feature_set"] if is_borrowed else record["setup"],
        **{key: record[key] for key in ("layer", "seed", "dev", "test")},
        "sentences": record["sample"] and record["sample"]["sentences"].get("test"),
        "date (UTC)": date_of(record),
        "size": format_size(size) if size >= 1e6 else f"{size / 1e3:.0f} kB",
        NOTE: "; ".join(record["caveats"]),
    }
