"""The table that `probe` prints: a row per layer, with the baselines beside each score."""

from collections.abc import Sequence
from statistics import mean, stdev
from typing import Any

from synprobe.report.columns import format_columns
from synprobe.syntax.metrics import error_reduction

Record = dict[str, Any]

_SERIES = (
    "model",
    "treebank",
    "probe",
    "encoding",
    "strategy",
    "recipe",
    "beam",
    "score",
    "metric",
)
_REDUCTIONS = (("rnd", "frz"),)
_DIAGNOSTICS = {
    "ceiling": "ceiling {:.1f}",
    "unseen_label_rate": "unseen labels {:.1f}%",
    "repaired_tree_rate": "repaired trees {:.1f}%",
    "unknown_token_rate": "unknown tokens {:.1f}%",
}


def format_records(records: Sequence[Record]) -> str:
    series: dict[tuple[Any, ...], list[Record]] = {}
    for record in records:
        series.setdefault(tuple(record[field] for field in _SERIES), []).append(record)
    return "\n\n".join(map(_series_table, series.values()))


def _series_table(records: Sequence[Record]) -> str:
    setups = list(dict.fromkeys(record["setup"] for record in records))
    lead = setups[0]
    reductions = [pair for pair in _REDUCTIONS if set(pair) <= set(setups)]
    layers = sorted({record["layer"] for record in records})

    def seeds(setup: str, layer: int) -> list[Record]:
        return [r for r in records if r["setup"] == setup and r["layer"] == layer]

    header = ["layer", f"{lead} dev", *(text for setup in setups for text in (setup, "95% CI"))]
    rows = [header + [f"error reduction ({a}, {b})" for a, b in reductions]]
    for layer in layers:
        row = [str(layer), _spread(seeds(lead, layer), "dev")]
        for setup in setups:
            row += [_spread(seeds(setup, layer), "test"), _interval(seeds(setup, layer))]
        rows.append(row + [_reduction(seeds(a, layer), seeds(b, layer)) for a, b in reductions])
    best = max(layers, key=lambda layer: _mean(seeds(lead, layer), "dev"))
    chosen = seeds(lead, best)
    verdict = f"Best {lead} layer on dev: {best}" if len(layers) > 1 else f"Layer {best}, {lead}"
    diagnostics = ", ".join(
        text.format(mean(record["diagnostics"][key] for record in chosen))
        for key, text in _DIAGNOSTICS.items()
        if key in chosen[0]["diagnostics"]
    )
    summary = f"{verdict}; test {_spread(chosen, 'test')} {_interval(chosen)}; {diagnostics}."
    return "\n".join([_title(records), format_columns(rows), summary])


def _title(records: Sequence[Record]) -> str:
    first = records[0]
    seeds = len({record["seed"] for record in records})
    parts = [
        f"{first['model']} on {first['treebank']}{' (synthetic)' * first['synthetic']}",
        first["encoding"],
        f"{first['recipe']} recipe",
        f"test {first['metric']}",
        f"mean ± deviation of {seeds} seeds" if seeds > 1 else None,
    ]
    return " | ".join(filter(None, parts))


def _mean(records: Sequence[Record], field: str) -> float:
    return float(mean(record[field] for record in records))


def _spread(records: Sequence[Record], field: str) -> str:
    if not records:
        return "-"
    spread = f" ±{stdev(record[field] for record in records):.1f}" if len(records) > 1 else ""
    return f"{_mean(records, field):.1f}{spread}"


def _interval(records: Sequence[Record]) -> str:
    if not records:
        return "-"
    low, high = (mean(record["ci"][end] for record in records) for end in (0, 1))
    return f"[{low:.1f}, {high:.1f}]"


def _reduction(baseline: Sequence[Record], better: Sequence[Record]) -> str:
    if not baseline or not better:
        return "-"
    reduction = error_reduction(_mean(baseline, "test"), _mean(better, "test"))
    return "-" if reduction is None else f"{reduction:.1f}%"
