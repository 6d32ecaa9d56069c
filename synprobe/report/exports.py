"""Tables as CSV and LaTeX. A name or a label stays text in both."""

import csv
import io

from synprobe.report.table import NOTE, Bound, Cell, Table

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        character: f"\\{name}{{}}"
        for character, name in {
            "\\": "textbackslash",
            "~": "textasciitilde",
            "^": "textasciicircum",
            "<": "textless",
            ">": "textgreater",
            "|": "textbar",
            "→": "textrightarrow",
            "†": "dag",
        }.items()
    }
    | {"\n": " ", "\r": " "}
)


def as_csv(table: Table) -> str:
    """Unrounded, with an interval in two columns, and each row's note in the last."""
    wide = [any(isinstance(c, tuple) for c in cells) for cells in zip(*table.rows, strict=True)]
    names = [column.replace("|", " ") for column in table.columns]
    header: list[Cell] = []
    for name, is_wide in zip(names, wide, strict=True):
        header += [f"{name} low", f"{name} high"] if is_wide else [name]
    lines: list[list[Cell]] = [[*header, NOTE]]
    for row, note in zip(table.rows, table.row_notes, strict=True):
        lines.append([])
        for cell, is_wide in zip(row, wide, strict=True):
            lines[-1] += cell if isinstance(cell, tuple) else [cell] * (1 + is_wide)
        lines[-1].append(note)
    text = io.StringIO()
    csv.writer(text).writerows(map(inert, line) for line in lines)
    return text.getvalue()


def inert(cell: Cell) -> Cell:
    """A spreadsheet runs text that starts like a formula, unless a quote comes first."""
    if isinstance(cell, Bound):
        return f"<{cell:g}"
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def latex_text(text: str) -> str:
    # The braces keep a leading [ or * from being read as part of the line break before it.
    return "{" + text.translate(_LATEX).replace("--", "-{}-") + "}"
