"""Records as a DataFrame."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from synprobe.store.results import Record

if TYPE_CHECKING:
    import pandas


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
