"""A workspace's stored results, as records or as a DataFrame."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from synprobe.store.results import Record, ResultStore, as_record, read_result
from synprobe.store.workspace import Workspace, short_name

if TYPE_CHECKING:
    import pandas


def load_results(
    workspace: str | Path | None = None, *, model: str | None = None, treebank: str | None = None
) -> list[Record]:
    """Every stored result, or those of one model or treebank."""
    paths = ResultStore(Workspace(workspace).results_folder).paths()
    records = [
        record
        for record in (as_record(read_result(path), path) for path in paths)
        if model is None or short_name(model) == short_name(record["model"])
        if treebank is None or Path(treebank).name in (record["treebank"], record["test_treebank"])
    ]
    return sorted(records, key=_order)


def _order(record: Record) -> tuple[str | int, ...]:
    names = ("treebank", "test_treebank", "model", "probe", "encoding", "strategy", "score")
    return *(record[key] or "" for key in names), record["beam"] or 0, record["seed"]


def results_frame(records: Iterable[Record]) -> "pandas.DataFrame":
    """A row per run. Nested fields become columns such as `scores.UAS`."""
    import pandas

    rows = [
        {key: value for key, value in record.items() if key not in ("analyses", "ci")}
        | dict(zip(("ci_low", "ci_high"), record["ci"] or (None, None), strict=True))
        for record in records
    ]
    frame = pandas.json_normalize(rows, max_level=1)
    return frame.astype({"layer": "Int64", "beam": "Int64"}) if rows else frame
