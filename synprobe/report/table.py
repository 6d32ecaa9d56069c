"""A table as a value, for the terminal, the page, CSV and LaTeX alike."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from synprobe.store.result_seeds import Seeds

Cell = str | int | float | tuple[float, float] | None
# A cell's key is its column's heading. In "frz|95% CI", people see only what follows the bar.
Row = dict[str, Cell]

NOTE = "note"  # the key of what a reader must know of a row's data
_SUBJECTS = ("treebank", "model", "probe", "setup")
# By a heading's last word
_DIGITS = {"loss": 3, "p": 4, "compression": 2, "gained": 3, "token": 3, "bits": 3, "behind": 3}


class Bound(float):
    """A value that is only known to lie below this one."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    row_notes: list[str]

    @classmethod
    def of(cls, title: str, rows: Iterable[Row]) -> Self:
        """Columns that hold nothing are left out."""
        rows = list(rows)
        keys = dict.fromkeys(key for row in rows for key in row if key != NOTE)
        columns = [key for key in keys if any(row.get(key) is not None for row in rows)]
        cells = [[row.get(key) for key in columns] for row in rows]
        return cls(title, columns, cells, [str(row.get(NOTE) or "") for row in rows])

    @property
    def _marks(self) -> dict[str, str]:
        """A note that all rows share needs no mark."""
        if len({*self.row_notes}) < 2:
            return {}
        notes = dict.fromkeys(filter(None, self.row_notes))
        return {note: f"({number})" for number, note in enumerate(notes, start=1)}

    @property
    def notes(self) -> list[str]:
        """What stands under the table."""
        marked = [f"{mark} {note}" for note, mark in self._marks.items()]
        return marked or [*filter(None, self.row_notes[:1])]

    @property
    def headings(self) -> list[str]:
        return [column.rpartition("|")[2] for column in self.columns] + [NOTE] * bool(self._marks)

    @property
    def is_text(self) -> list[bool]:
        texts = [any(isinstance(c, str) for c in cells) for cells in zip(*self.rows, strict=True)]
        return texts + [True] * bool(self._marks)

    @property
    def width(self) -> int:
        """In characters, with nothing wrapped."""
        columns = zip(self.headings, *self.formatted(), strict=True)
        return sum(max(map(len, column)) + 2 for column in columns)

    def narrowed(self) -> tuple[Self, list[str]]:
        """Without the columns that name the same subject in every row; and those subjects."""
        same = [
            place
            for place, column in enumerate(self.columns)
            if column in _SUBJECTS and len({row[place] for row in self.rows}) == 1
        ]
        kept = [place for place in range(len(self.columns)) if place not in same]
        rows = [[row[place] for place in kept] for row in self.rows]
        subjects = [str(self.rows[0][place]) for place in same]
        return replace(self, columns=[self.columns[place] for place in kept], rows=rows), subjects

    def formatted(self) -> list[list[str]]:
        marks, headings = self._marks, self.headings
        names = [_measured(column) for column in self.columns]
        return [
            [*map(format_cell, row, names), marks.get(note, "")][: len(headings)]
            for row, note in zip(self.rows, self.row_notes, strict=True)
        ]


def _measured(column: str) -> str:
    """An interval has the digits of what it is around."""
    return column.removesuffix("|95% CI").rpartition("|")[2]


def format_cell(cell: Cell, heading: str = "") -> str:
    if isinstance(cell, tuple):
        return f"[{format_cell(cell[0], heading)}, {format_cell(cell[1], heading)}]"
    if isinstance(cell, float):
        digits = _DIGITS.get(heading.rpartition(" ")[2], 1)
        return f"{'<' * isinstance(cell, Bound)}{cell:z.{digits}f}"
    return "-" if cell is None else str(cell)


def format_score(seeds: Seeds) -> str:
    """The test score, with its interval if it has one."""
    return " ".join(format_cell(c) for c in (seeds.mean("test"), seeds.interval()) if c is not None)


def score_cells(name: str, seeds: Seeds) -> Row:
    return {
        name: seeds.mean("test"),
        f"{name}|SD": seeds.deviation("test"),
        f"{name}|seeds": len(seeds) if len(seeds) > 1 else None,
        f"{name}|95% CI": seeds.interval(),
    }
