"""A user's CSV or TSV file, as a program or a spreadsheet saved it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from synprobe.errors import FileError, SynprobeError
from synprobe.progress import notice
from synprobe.syntax.text_files import read_text

TABLE_SUFFIXES = (".csv", ".tsv")
_DELIMITERS = "\t;,|"  # a sentence is likelier to hold the later ones
_FIRST_ROWS = 50
_HINT = re.compile(r"\Asep=(.)[,;\t]*$", re.M)  # Excel's
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Its rows are equally wide. Without a header, `names` is empty."""

    path: Path
    names: list[str]
    rows: list[Row]

    def column(self, name: str) -> int:
        """Its number. Case matters only where two names differ in nothing else."""
        found = [n for n, own in enumerate(self.names) if own == name] or [
            n for n, own in enumerate(self.names) if plain_name(own) == plain_name(name)
        ]
        if len(found) != 1:
            raise SynprobeError(
                f"{self.path} has {len(found) or 'no'} columns named {name!r}; its columns are "
                + ", ".join(map(repr, self.names))
            )
        return found[0]


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_table(path: Path, charset: str, is_header: Callable[[Sequence[str]], bool]) -> Table:
    """The header is the first row that `is_header`, and tells the delimiter. If there is none, the
    table begins at the first row with two cells. Titles above either are counted."""
    text = read_text(path, charset).replace("\ufeff", "")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise FileError(path, line, "not text; save it as CSV, or name its --charset")
    hint = _HINT.match(text)
    text = text[hint.end() :] if hint else text
    openings = {d: _opening(text, d, path) for d in (hint[1] if hint else _DELIMITERS)}
    headed = [d for d, rows in openings.items() if any(is_header(row.cells) for row in rows)]
    # One column is read best with the delimiter that its suffix promises.
    usual = "," if path.suffix.lower() == ".csv" else "\t"
    delimiter = max(headed or openings, key=lambda d: (_evenness(openings[d]), d == usual))
    rows = list(_rows(text, delimiter, path))
    starts = (
        number
        for number, row in enumerate(rows)
        if (is_header(row.cells) if headed else sum(map(bool, row.cells)) > 1)
    )
    first = next(starts, 0)
    if first:
        notice(f"{path}: the table begins at line {rows[first].line}, below {first} other line(s).")
    if len(rows) <= first + bool(headed):
        raise SynprobeError(f"{path} holds no rows")
    return _squared(path, rows[first:], has_header=bool(headed))


def _opening(text: str, delimiter: str, path: Path) -> list[Row]:
    rows: list[Row] = []
    try:
        rows.extend(islice(_rows(text, delimiter, path), _FIRST_ROWS))
    except FileError:  # it is reported if this delimiter is chosen all the same
        return rows
    return rows


def _evenness(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows have the commonest width, if that is over one."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.values(), default=0), len(rows)


def _rows(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    """Those that hold anything, without the blanks around their cells."""
    is_literal = delimiter == "\t" and not _has_quoting(text)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        problem = f"cannot read this row ({error}); within quotes, write a quote twice"
        raise FileError(path, line, problem) from None


def _has_quoting(text: str) -> bool:
    """In many TSV files a quote is just a character. A writer that quotes does so to all cells
    of text, or else only to those that need it."""
    cells = [cell.strip() for cell in re.split("[\t\n]", text) if '"' in cell]
    inner = [match[1] for cell in cells if (match := _QUOTED.fullmatch(cell))]
    if text.lstrip().startswith('"') and re.match(r'\s*"[^\n]*"\t"', text):
        return True
    return len(inner) == len(cells) and all(re.search('[",;]', cell) for cell in inner)


def _squared(path: Path, rows: Sequence[Row], *, has_header: bool) -> Table:
    """Without the columns that hold nothing at all."""
    width = len(rows[0].cells)
    for line, cells in rows:
        if any(cells[width:]):
            problem = f"{len(cells)} cells where the first row has {width}"
            raise FileError(path, line, f"{problem}; quote a cell that holds the delimiter")
        cells.extend([""] * (width - len(cells)))
    kept = [column for column in range(width) if any(row.cells[column] for row in rows)]
    rows = [Row(line, [cells[column] for column in kept]) for line, cells in rows]
    return Table(path, rows[0].cells if has_header else [], rows[has_header:])
