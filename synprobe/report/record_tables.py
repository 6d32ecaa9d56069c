"""Flat records as CSV or TSV, a row each."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

from synprobe.report.exports import inert

# No spreadsheet runs these, and a mark before them would spoil a join or a sum.
_HARMLESS = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?|[-+=@]+")
_DIGITS = 6


def format_delimited(records: Iterable[Mapping[str, Any]], delimiter: str) -> str:
    """A field that holds a list is left out."""
    rows = [{k: v for k, v in record.items() if not isinstance(v, list)} for record in records]
    names = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value if _HARMLESS.fullmatch(value) else inert(value)
    return round(value, _DIGITS) if isinstance(value, float) else value
