"""Aligned plain text."""

import re
import unicodedata
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def visible(text: str) -> str:
    """Without the characters that XML forbids and that a terminal obeys."""
    return _CONTROL.sub("\ufffd", text)


def format_columns(rows: Sequence[Sequence[str]], *, left: int = 0) -> str:
    """The first `left` columns are set to the left, the others to the right."""
    rows = [[*map(visible, row)] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - _width(cell))
        return cell + padding if index < left else padding + cell

    return "\n".join("  ".join(padded(*x) for x in enumerate(row)).rstrip() for row in rows)


def _width(text: str) -> int:
    """In a terminal's cells: a Chinese character takes two, and a combining mark none."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)
