"""A user's text as words, and as the passages within which the model keeps its context."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from synprobe.behaviour.tables import TABLE_SUFFIXES, Row, Table, plain_name, read_table
from synprobe.errors import FileError, SynprobeError
from synprobe.extract.text import build_text, is_unspaced
from synprobe.grouping import grouped
from synprobe.progress import notice
from synprobe.specs.behaviour import SurprisalSpec
from synprobe.syntax.sentence_files import read_sentences
from synprobe.syntax.trees import Sentence
from synprobe.syntax.words import as_sentence, require_sound

# A file; or sentences, each raw text, a list of words, or a treebank's
Source = str | Path | Iterable[str | Sequence[str] | Sentence]

_TEXT_COLUMNS = ("word", "sentence", "text")
_MOSTLY = 0.9


@dataclass(frozen=True, kw_only=True)
class Word:
    sentence: int
    position: int
    text: str
    space_after: bool
    is_written: bool  # as it stands between spaces, with its punctuation
    cells: dict[str, str] = field(default_factory=dict)  # of its row in a table


@dataclass(frozen=True)
class Passages:
    words: list[Word]  # in the order of the input
    members: list[list[int]]  # each passage's words, in the order of reading
    has_sentences: bool = True  # a table of words marks none


def read_passages(source: Source, spec: SurprisalSpec) -> Passages:
    is_file = isinstance(source, str | Path)
    suffix = Path(str(source)).suffix.lower() if is_file else ""
    if is_file and (spec.column or (suffix in TABLE_SUFFIXES and not spec.tokenised)):
        return _from_table(Path(str(source)), spec)
    if spec.column or spec.by or spec.order:
        raise SynprobeError("--by and --order name columns of a table; give one, with --column")
    if isinstance(source, str | Path):
        options: dict[str, Any] = {"charset": spec.charset, "dialect": spec.dialect}
        sentences = [
            *read_sentences(source, tokenised=spec.tokenised, from_line=_written, **options)
        ]
    else:
        sentences = [_written(one) if isinstance(one, str) else as_sentence(one) for one in source]
    if not sentences:
        raise SynprobeError("there are no sentences")
    unspaced = is_unspaced(sentences)
    words = [w for n, sentence in enumerate(sentences) for w in _words_of(sentence, n, unspaced)]
    return Passages(words, grouped(range(len(words)), lambda n: spec.running or words[n].sentence))


class _Written(Sentence):
    """Its words are whatever stands between spaces, as in reading-time experiments."""


def _written(line: str) -> Sentence:
    require_sound(words := tuple(line.split()))
    return _Written(words=words, space_after=(True,) * len(words))


def _words_of(
    sentence: Sentence, number: int, unspaced: bool, cells: dict[str, str] | None = None
) -> list[Word]:
    text = build_text(sentence, natural=True, unspaced=unspaced)
    spaces = [start > stop for start, stop in zip(text.starts[1:], text.stops, strict=False)]
    return [
        Word(
            sentence=number,
            position=position,
            text=word,
            space_after=space,
            is_written=isinstance(sentence, _Written),
            cells=cells or {},
        )
        for position, (word, space) in enumerate(
            zip(sentence.words, [*spaces, not unspaced], strict=True)
        )
    ]


def _from_table(path: Path, spec: SurprisalSpec) -> Passages:
    wanted = [plain_name(spec.column)] if spec.column else _TEXT_COLUMNS
    table = read_table(
        path, spec.charset, lambda cells: bool({*map(plain_name, cells)} & {*wanted})
    )
    if not table.names:
        raise SynprobeError(
            f"{path} has no column named {' or '.join(wanted)}; name the one that holds the text "
            f"with --column. Its first row is {', '.join(table.rows[0].cells)[:300]!r}"
        )
    if len({*table.names}) < len(table.names):
        raise SynprobeError(f"two columns of {path} have the same name; rename one")
    name = spec.column or next(n for n in wanted if n in map(plain_name, table.names))
    column = table.column(name)
    sentences = [_cell_of(table, row, column) for row in table.rows]
    texts = _texts(table, spec)
    unspaced = is_unspaced(sentences)
    single = sum(len(sentence.words) == 1 for sentence in sentences)
    has_words = plain_name(name) == "word" or (single >= _MOSTLY * len(sentences) and not unspaced)
    rows = [dict(zip(table.names, row.cells, strict=True)) for row in table.rows]
    if not has_words:
        found = [_words_of(s, n, unspaced, rows[n]) for n, s in enumerate(sentences)]
        words = [word for of_row in found for word in of_row]
        of_rows = grouped(range(len(words)), lambda n: words[n].sentence)
        return Passages(words, [[n for row in text for n in of_rows[row]] for text in texts])
    if not (spec.by or spec.running):
        raise SynprobeError(
            f"the column {name!r} of {path} holds single words, which would have no context; say "
            "which rows are one text with --by COLUMN, or that all are with --running"
        )
    placed = {
        row: Word(
            sentence=number,
            position=position,
            text=" ".join(sentences[row].words),
            space_after=not unspaced,
            is_written=not (unspaced or spec.tokenised),
            cells=rows[row],
        )
        for number, text in enumerate(texts)
        for position, row in enumerate(text)
    }
    return Passages([placed[row] for row in range(len(rows))], texts, has_sentences=False)


def _cell_of(table: Table, row: Row, column: int) -> Sentence:
    try:
        return _written(row.cells[column])
    except SynprobeError as error:
        raise FileError(table.path, row.line, f"in {table.names[column]}: {error}") from None


def _texts(table: Table, spec: SurprisalSpec) -> list[list[int]]:
    """The rows of each, in the order of reading."""
    rows, by = table.rows, [*map(table.column, spec.by)]
    numbers = range(len(rows))
    if not (by or spec.running):
        return [[number] for number in numbers]
    texts = grouped(numbers, lambda number: tuple(rows[number].cells[column] for column in by))
    if not spec.order:
        for text in texts:
            if apart := next((n for at, n in enumerate(text) if n != text[0] + at), None):
                problem = "this row is apart from the others of its text"
                advice = "name the column that orders them with --order"
                raise FileError(table.path, rows[apart].line, f"{problem}; {advice}")
        return texts
    column = table.column(spec.order)
    places = [_number(table, row, column) for row in rows]
    gaps = 0
    for text in texts:
        text.sort(key=places.__getitem__)
        steps = [places[b] - places[a] for a, b in pairwise(text)]
        if 0 in steps:
            problem = f"its text has this {spec.order} twice; give a row a word, or more to --by"
            raise FileError(table.path, rows[text[steps.index(0) + 1]].line, problem)
        gaps += sum(step > 1 for step in steps) * (1 in steps)
    if gaps:
        notice(f"{spec.order} skips a number {gaps:,} times. The model reads no missing word.")
    return texts


def _number(table: Table, row: Row, column: int) -> float:
    cell = row.cells[column]
    if not (re.fullmatch(r"[+-]?\d+(\.\d*)?", cell, re.ASCII) and math.isfinite(float(cell))):
        raise FileError(table.path, row.line, f"its {table.names[column]}, {cell!r}, is no number")
    return float(cell)
