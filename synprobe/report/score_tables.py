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
_REDUCTIONS = (("rnd", "frz"), ("noise", "frz"), ("frz", "ftd"))
_DIAGNOSTICS = {
    "ceiling": "ceiling {:.1f}",
    "unseen_label_rate": "unseen labels {:.1f}%",
    "failure_rate": "failed parses {:.1f}%",
    "action_loss": "action loss {:.3f}",
    "token_loss": "token loss {:.3f}",
    "lost_bracket_rate": "brackets lost to tokens {:.1f}%",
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
    layers = sorted({record["layer"] for record in records} - {None}) or [None]
    has_dev = all(record["dev"] is not None for record in records if record["setup"] == lead)
    can_fail = any(record["settings"].get("masked") is False for record in records)

    def seeds(setup: str, layer: int | None) -> list[Record]:
        """Noise has no layer, and stands beside every one."""
        return [r for r in records if r["setup"] == setup and r["layer"] in (layer, None)]

    rows = []
    for layer in layers:
        cells = [("layer", "-" if layer is None else str(layer))]
        if has_dev:
            cells.append((f"{lead} dev", _spread(seeds(lead, layer), "dev")))
        for setup in setups:
            group = seeds(setup, layer)
            cells += [(setup, _spread(group, "test")), ("95% CI", _interval(group))]
            if can_fail:
                cells.append(
                    ("failed %", _spread([r["diagnostics"] for r in group], "failure_rate"))
                )
        for a, b in reductions:
            cells.append(
                (f"error reduction ({a}, {b})", _reduction(seeds(a, layer), seeds(b, layer)))
            )
        rows.append([text for _, text in cells])
    rows.insert(0, [heading for heading, _ in cells])
    probed = [layer for layer in layers if seeds(lead, layer)]
    best = max(probed, key=lambda layer: _mean(seeds(lead, layer), "dev") if has_dev else 0)
    chosen = seeds(lead, best)
    verdict = f"Best {lead} layer on dev: {best}" if len(layers) > 1 else lead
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
        first["encoding"] or f"NAP {first['strategy']}",
        "non-incremental: the model sees the whole sentence"
        if first["incremental"] is False
        else None,
        first["score"] and f"{first['score']} score, beam {first['beam']}",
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
