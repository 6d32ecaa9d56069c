"""Results on minimal pairs as tables, for the terminal and the page alike."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from synprobe.report.columns import format_columns
from synprobe.report.table import NOTE, Row, Table, format_cell
from synprobe.store.files import printable
from synprobe.store.given_names import labels
from synprobe.store.pair_results import is_of_pairs
from synprobe.store.result_descriptions import date_of, grouped_by, labelled, model_of
from synprobe.store.results import Record
from synprobe.store.workspace import Workspace
from synprobe.syntax.metrics import FEWEST_SENTENCES

ERASURE_KEYS = ("cache", "erase", "among", "pool", "seed")
RUN_KEYS = ("revision", "base", "head", "pairs_digest", "precision", "algorithm")


def labelled_pairs(records: Iterable[Record]) -> list[Record]:
    """Copies with a `model_label` and a `pairs_label`, which no namesake shares."""
    records = list(records)
    roots = sorted({Path(record["result"]).absolute().parents[2] for record in records})
    given = [entry for root in roots for entry in Workspace(root).names.of("model")]
    models = labels({(model_of(r).full_name, r["revision"]) for r in records}, given)
    sets = labels({(r["pair_set"], r["pairs_digest"]) for r in records}, [])
    has_several = len({record["precision"] for record in records}) > 1
    return [
        r
        | {"model_label": models[model_of(r).full_name, r["revision"]]}
        | {"pairs_label": sets[r["pair_set"], r["pairs_digest"]]}
        | {
            "variant": f", {r['precision']}" * has_several
            + ", no start token" * (not r["start_token"])
        }
        for r in records
    ]


def labelled_apart(
    records: Collection[Record], names: Mapping[str, str]
) -> tuple[list[Record], list[Record]]:
    """Those of probes and those on pairs, with one label for a model. `names` replaces labels."""
    of_probes = [record for record in records if not is_of_pairs(record)]
    on_pairs = labelled_pairs(filter(is_of_pairs, records))
    probed = {record["revision"] for record in of_probes}
    own = {record["pairs_label"] for record in on_pairs}
    own |= {record["model_label"] for record in on_pairs if record["revision"] not in probed}
    of_probes = labelled(of_probes, {old: new for old, new in names.items() if old not in own})
    shown = {record["revision"]: record["model_label"] for record in of_probes}
    for record in on_pairs:
        record |= {
            key: names.get(record[key], record[key]) for key in ("model_label", "pairs_label")
        }
        record["model_label"] = shown.get(record["revision"], record["model_label"])
    return of_probes, on_pairs


def subject_of(record: Record) -> str:
    return f"{record['model_label']} on {record['pairs_label']}{record['variant']}"


def erasure_of(record: Record) -> str:
    among = f" of {'/'.join(record['among'])}" if record["among"] else ""
    seed = f", seed {record['seed']}" if record["seed"] else ""
    return f"{record['erase']}{among} erased ({record['treebank']}, {record['pool']} token{seed})"


def erasures(records: Iterable[Record]) -> list[list[Record]]:
    """Those that differ in their layer alone."""
    erased = sorted((r for r in records if r["erase"]), key=lambda record: record["layer"])
    return grouped_by(erased, lambda r: [r[key] for key in (*RUN_KEYS, *ERASURE_KEYS)])


def intact_table(record: Record) -> Table:
    scores = [*record["groups"], *record["overall"][: len(record["groups"]) > 1]]
    rows = (
        {"group": s["group"], "pairs": s["pairs"], "ties": s["ties"] or None}
        | _with_interval("accuracy", s["accuracy"], s["ci"])
        | {"loss": s["loss"], NOTE: _note_on(s)}
        for s in scores
    )
    return Table.of(f"{subject_of(record)}: accuracy by group", rows)


def erasure_table(record: Record) -> Table:
    """Of one layer, by group."""
    scores = record["groups"] + record["overall"] * (len(record["groups"]) > 2)
    rows = (
        {"group": erased["group"]} | _changes(erased, control)
        for erased, control in zip(scores[::2], scores[1::2], strict=True)
    )
    return Table.of(f"{subject_of(record)}: {erasure_of(record)} at layer {record['layer']}", rows)


def layer_table(layers: Sequence[Record]) -> Table:
    """Of all pairs, by layer."""
    rows = (
        {"layer": record["layer"]}
        | {f"probe {when}": record["readable"][when] for when in ("before", "after")}
        | {"majority": record["readable"]["majority"]}
        | _changes(*record["overall"])
        | {NOTE: "; ".join(caveats_of(record))}
        for record in layers
    )
    return Table.of(f"{subject_of(layers[0])}: {erasure_of(layers[0])}, by layer", rows)


def caveats_of(record: Record) -> Iterator[str]:
    """What weakens an erasure."""
    read = record["readable"]
    if read["before"] <= read["majority"]:
        yield "a linear probe could not read it even before"
    elif read["after"] - read["majority"] > (read["before"] - read["majority"]) / 2:
        yield "a linear probe still reads most of it on held-out words, so train is too small"


def _changes(erased: Record, control: Record) -> Row:
    cells: Row = {"intact": erased["accuracy"] - erased["change"], "erased": erased["accuracy"]}
    cells |= _with_interval("change", erased["change"], erased["change_ci"])
    cells |= _with_interval("control's change", control["change"], control["change_ci"])
    cells |= _with_interval("added loss", erased["loss_change"], erased["loss_change_ci"])
    return cells | {"control's added loss": control["loss_change"]}


def _with_interval(name: str, value: float, ci: Any) -> Row:
    return {name: value, f"{name}|95% CI": ci and tuple(ci)}


def _note_on(score: Record) -> str:
    further = ", ".join(f"{format_cell(value)}%" for value in score["further"])
    notes = [
        score["pairs"] < FEWEST_SENTENCES and f"under {FEWEST_SENTENCES} pairs give no interval",
        score["group"] != "all" and further and f"its further predictions hold for {further}",
    ]
    return "; ".join(filter(None, notes))


def format_pairs(records: Sequence[Record]) -> str:
    """What `pairs` prints."""
    shown = labelled_pairs(records)
    tables = [(erasure_table if r["erase"] else intact_table)(r) for r in shown]
    return "\n\n".join(map(_formatted, [*tables, *map(layer_table, erasures(shown))]))


def format_pair_list(records: Sequence[Record]) -> str:
    """What `results` prints."""
    rows = (
        {"name": r["name"], "model": r["model_label"], "pairs": r["pairs_label"]}
        | {"run": r["precision"] + ", no start token" * (not r["start_token"])}
        | {"erasure": r["erase"] and erasure_of(r)}
        | {"layer": r["layer"], **{key: r["overall"][0][key] for key in ("accuracy", "change")}}
        | {"date (UTC)": date_of(r)}
        for r in labelled_pairs(records)
    )
    return _formatted(Table.of("", rows)).lstrip("\n")


def _formatted(table: Table) -> str:
    left = table.is_text.index(False) if False in table.is_text else 0
    rows = format_columns([table.headings, *table.formatted()], left=left)
    return "\n".join([printable(table.title), rows, *map(printable, table.notes)])
