"""Reading minimal pairs: BLiMP's files, MultiBLiMP's, SyntaxGym's suites and users' tables."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from synprobe.behaviour.items import BAD, GOOD, Item, PairSet, pair
from synprobe.behaviour.suites import suite_items
from synprobe.behaviour.tables import TABLE_SUFFIXES, Table, plain_name, read_table
from synprobe.errors import FileError, SynprobeError
from synprobe.progress import notice
from synprobe.store.files import printable
from synprobe.syntax.published import published_pairs
from synprobe.syntax.text_files import read_text

_JSON_SUFFIXES = (".jsonl", ".json")
_NAMES = {
    GOOD: re.compile(r"sen|(sentence_)?(good|grammatical|acceptable|correct|right)(_sentences?)?"),
    BAD: re.compile(
        r"wrong_sen|(sentence_)?(bad|ungrammatical|unacceptable|incorrect|wrong)(_sentences?)?"
    ),
}
_GROUP_NAMES = ("group", "uid", "paradigm", "phenomenon")
_SENTENCE_END = re.compile(r"[.?!…。？！؟।]\W*$")


def read_pairs(given: str | Path, *, columns: Sequence[str] = (), charset: str) -> PairSet:
    """A file, all such files in a folder, or a published set by its name."""
    path = published_pairs(given)
    files = [path]
    if path.is_dir():
        files = sorted(
            file
            for file in path.rglob("*")
            if file.suffix.lower() in (*_JSON_SUFFIXES, *TABLE_SUFFIXES)
            and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        )
        if not files:
            raise SynprobeError(f"{path} holds no .jsonl, .json, .csv or .tsv file")
    items: list[Item] = []
    seen: dict[str, Path] = {}
    for file in files:
        if file.suffix.lower() in _JSON_SUFFIXES:
            found = _json_items(file, charset)
        else:
            within = file.relative_to(path).with_suffix("").as_posix() if files[1:] else None
            found = _table_items(file, columns, charset, within)
        content = PairSet("", [replace(item, group="") for item in found]).digest
        if (twin := seen.setdefault(content, file)) != file:
            raise SynprobeError(f"{file} is a copy of {twin}; take one of them away")
        items += found
    # The folder of a published set has its release after an @.
    name = (
        Path(os.path.normpath(path.absolute())).name.split("@")[0] if path.is_dir() else path.stem
    )
    return PairSet(printable(name), items)


def _json_items(path: Path, charset: str) -> list[Item]:
    """A suite, or pairs as objects: in an array, or one after another."""
    values = list(_json_values(read_text(path, charset).replace("\ufeff", ""), path))
    if len(values) == 1:
        line, only = values[0]
        if isinstance(only, dict) and only.keys() & {"items", "predictions"}:
            return suite_items(only, path)
        values = [(line, value) for value in only] if isinstance(only, list) else values
    if not values:
        raise SynprobeError(f"{path} holds no pairs")
    items = []
    for line, value in values:
        fields = value if isinstance(value, dict) else {}
        good, bad = fields.get("sentence_good"), fields.get("sentence_bad")
        if not (isinstance(good, str) and isinstance(bad, str)):
            raise FileError(path, line, "a pair needs a sentence_good and a sentence_bad")
        item = _pair(path, line, str(fields.get("UID") or path.stem), good, bad)
        items.append(replace(item, name=str(fields["pairID"])) if "pairID" in fields else item)
    return items


def _json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    decoder, start, line, counted = json.JSONDecoder(), 0, 1, 0
    while found := re.compile(r"\S").search(text, start):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, start = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            raise FileError(path, error.lineno, f"not JSON ({error.msg})") from None
        except (RecursionError, ValueError):
            raise FileError(path, line, "a value is too large, or nested too deeply") from None
        yield line, value


def _table_items(
    path: Path, columns: Sequence[str], charset: str, within: str | None
) -> list[Item]:
    """`within` names the file among several, whose groups must then stay apart."""

    def is_header(cells: Sequence[str]) -> bool:
        if columns:
            return {*map(plain_name, columns[:2])} <= {*map(plain_name, cells)}
        return all(_named(cells, role) for role in _NAMES)

    table = read_table(path, charset, is_header)
    if columns and not table.names:
        raise SynprobeError(f"no row of {path} names the columns {columns[0]} and {columns[1]}")
    if not table.names:
        table, chosen = _two_columns(table), [0, 1]
    elif columns:
        chosen = [*map(table.column, columns)]
    else:
        names = [*map(plain_name, table.names)]
        chosen = [number for role in _NAMES for number in _named(table.names, role)]
        if len(chosen) > 2:
            raise SynprobeError(f"{path} has several columns of sentences; choose with --columns")
        chosen += [names.index(name) for name in _GROUP_NAMES if name in names][:1]
    items = []
    for line, cells in table.rows:
        good, bad, *group = (cells[column] for column in chosen)
        if group == [""]:
            raise FileError(path, line, f"its {table.names[chosen[2]]} is empty")
        if cells != table.names:  # tables that were joined repeat their header
            name = "/".join(filter(None, [within, *group])) or path.stem
            items.append(_pair(path, line, name, good, bad))
    return items


def _named(cells: Sequence[str], role: str) -> list[int]:
    return [n for n, cell in enumerate(cells) if _NAMES[role].fullmatch(plain_name(cell))]


def _two_columns(table: Table) -> Table:
    """Without its first row, if that is unlike the others in not being sentences."""
    first, *others = table.rows
    names = [*map(plain_name, first.cells)]
    if (
        len(names) != 2
        or _named(names[:1], BAD)
        or _named(names[1:], GOOD)
        or {*names} & {*_GROUP_NAMES}
    ):
        raise FileError(
            table.path,
            first.line,
            "no columns are named good and bad; give just two, the good sentence first, or name "
            "them with --columns",
        )
    for mark in (_SENTENCE_END, re.compile(" ")):
        marked = sum(bool(mark.search(row.cells[0])) for row in others)
        if 2 * marked > len(others) and not any(map(mark.search, first.cells)):
            good, bad = map(printable, first.cells)
            notice(f"{table.path}: the column {good!r} is taken as good, and {bad!r} as bad.")
            return Table(table.path, first.cells, others)
    return table


def _pair(path: Path, line: int, group: str, good: str, bad: str) -> Item:
    try:
        return pair(printable(normalize("NFC", group)), str(line), good, bad)
    except SynprobeError as error:
        raise FileError(path, line, str(error)) from None
