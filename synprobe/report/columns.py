"""Aligned plain text."""

from collections.abc import Sequence

from synprobe.store.files import printable


def format_columns(rows: Sequence[Sequence[str]], *, left: int = 0) -> str:
    """The first `left` columns are set to the left, the others to the right."""
    rows = [[*map(printable, row)] for row in rows]  # a stranger's names must not steer a terminal
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
