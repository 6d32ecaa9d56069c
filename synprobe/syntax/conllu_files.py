"""CoNLL-U and its kin: validated on the way in, written back with every row in place."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from conllu.exceptions import ParseException
from conllu.parser import parse_id_value, parse_int_value

from synprobe.errors import FileError
from synprobe.syntax.conll_columns import (
    COLUMNS,
    CONLL_U,
    DECLARATION,
    DEPREL,
    FORM,
    HEAD,
    ID,
    MISC,
    Columns,
    declared_columns,
    undeclared_columns,
)
from synprobe.syntax.escapes import has_escapes, unescape
from synprobe.syntax.text_files import (
    FaultySentence,
    NumberedLine,
    line_blocks,
    require_sentence_length,
)
from synprobe.syntax.trees import DependencyTree, Sentence, cycle_entries

TEXT_COMMENT = re.compile(r"(?m)^#\s*text\s*=(.*)$")


def parse_conllu(text: str, path: Path) -> Iterator[tuple[int, Sentence | FaultySentence]]:
    """Each sentence, or what is wrong with it, with the line where it starts."""
    return parse_conllu_lines(text.split("\n"), undeclared_columns(text), path)


def parse_conllu_lines(
    source: Iterable[str], columns: Columns, path: Path, *, with_trees: bool = True
) -> Iterator[tuple[int, Sentence | FaultySentence]]:
    """As `parse_conllu`, a line at a time. Without trees, HEAD and DEPREL may hold anything."""
    for lines in line_blocks(source):
        block = [(number, line.lstrip(" ")) for number, line in lines]
        for number, line in [entry for entry in block if entry[1].startswith("#")]:
            if declared := DECLARATION.fullmatch(line):
                try:
                    columns = declared_columns(declared[1])
                except ValueError as error:
                    raise FileError(path, number, str(error)) from None
                if columns is not CONLL_U:
                    block.remove((number, line))  # the rows are kept in CoNLL-U's own order
        if not all(line.startswith("#") for _, line in block):
            try:
                yield block[0][0], _sentence(block, columns, path, with_trees)
            except FaultySentence as fault:
                yield block[0][0], fault


def _sentence(block: list[NumberedLine], columns: Columns, path: Path, with_tree: bool) -> Sentence:
    lines: list[str] = []
    forms: list[str] = []
    heads, relations, numbers = [], [], []
    glued = set()
    for number, line in block:
        if line.startswith("#"):
            lines.append(line)
            continue
        try:
            cells = columns.standard(line.split("\t"), len(forms) + 1)
            word = _id(cells[ID])
            head, relation = (
                (_head(cells[HEAD]), _relation(cells[DEPREL])) if with_tree else (0, "")
            )
            if not cells[FORM]:
                raise ValueError("the FORM column is empty")
        except ValueError as error:
            raise FaultySentence(path, number, str(error)) from None
        lines.append(line if columns is CONLL_U else "\t".join(cells))
        no_space = "SpaceAfter=No" in cells[MISC].split("|")
        if isinstance(word, tuple):
            if no_space and word[1] == "-":
                glued.add(word[2])
            continue
        if word != len(forms) + 1:
            hint = "; is a blank line missing before it?" if word == 1 else ""
            raise FaultySentence(path, number, f"word ID {word}, expected {len(forms) + 1}{hint}")
        if no_space:
            glued.add(word)
        forms.append(cells[FORM].strip(" ") or cells[FORM])
        heads.append(head)
        relations.append(relation)
        numbers.append(number)
    if not forms:
        raise FaultySentence(path, block[0][0], "a sentence with no words")
    require_sentence_length(forms, path, numbers[0])
    if with_tree:
        _require_tree(heads, path, numbers)
    source = "\n".join(lines)
    return Sentence(
        words=_words(forms, source),
        space_after=tuple(word not in glued for word in range(1, len(forms) + 1)),
        dependencies=DependencyTree(tuple(heads), tuple(relations)) if with_tree else None,
        conllu=source,
    )


def _words(forms: list[str], source: str) -> tuple[str, ...]:
    """Files converted from bracketed trees keep their escapes."""
    if not has_escapes(" ".join(forms)):
        return tuple(forms)
    text = TEXT_COMMENT.search(source)
    # A backslash that the sentence's own text has is a character: \/ is also an emoticon.
    return tuple(f if text and "\\" in f and f in text[1] else unescape(f) for f in forms)


# A column has few values, so each is parsed once, and equal relations share one string.
@lru_cache(maxsize=2**14)
def _id(cell: str) -> Any:
    try:
        if (parsed := parse_id_value(cell)) is None:
            raise ValueError("the ID column is empty")
    except ParseException:
        raise ValueError(f"the 'id' column holds {cell[:40]!r}, not a word's number") from None
    return parsed


@lru_cache(maxsize=2**14)
def _head(cell: str) -> Any:
    try:
        return parse_int_value(cell)
    except ParseException:
        raise ValueError(f"the 'head' column holds {cell[:40]!r}, not a word's number") from None


@lru_cache(maxsize=2**14)
def _relation(cell: str) -> str:
    relation = cell.strip()
    if not relation:
        raise ValueError("the DEPREL column is empty")
    if " " in relation or not relation.isprintable():
        raise ValueError(
            f"the relation {relation[:40]!r} holds a space or an unprintable character, which no "
            "label can; write a subtype as in obl:arg"
        )
    return relation


def _require_tree(heads: Sequence[Any], path: Path, numbers: Sequence[int]) -> None:
    for head, number in zip(heads, numbers, strict=True):
        if head is None:
            raise FaultySentence(path, number, "this word has no head ('_'); a full tree is needed")
        if not 0 <= head <= len(heads):
            problem = f"head {head} is outside the {len(heads)}-word sentence"
            problem += "; does a blank line cut it short?" * (head > 0)
            raise FaultySentence(path, number, problem)
    for word in cycle_entries(heads):
        raise FaultySentence(path, numbers[word - 1], f"the heads form a cycle through word {word}")
    roots = [number for head, number in zip(heads, numbers, strict=True) if head == 0]
    if len(roots) > 1:
        raise FaultySentence(path, roots[1], f"a second root (the first is on line {roots[0]})")


def conllu_rows(sentence: Sentence) -> list[list[str]]:
    """The cells of each line, comments included. A sentence from elsewhere gets plain rows."""
    if sentence.conllu:
        return [line.split("\t") for line in sentence.conllu.split("\n")]
    rows = [[str(i), word, *"_" * (COLUMNS - 2)] for i, word in enumerate(sentence.words, 1)]
    if arcs := sentence.dependencies:
        for row, head, relation in zip(rows, arcs.heads, arcs.relations, strict=True):
            row[HEAD], row[DEPREL] = str(head), relation
    return rows


def word_rows(rows: Iterable[list[str]]) -> list[list[str]]:
    """Those that are words: no comment, multiword range or empty node."""
    return [row for row in rows if row[ID].isdigit()]


def joined_rows(rows: Iterable[Sequence[str]]) -> str:
    """The reverse of `conllu_rows`."""
    return "\n".join(map("\t".join, rows))


def format_conllu(sentence: Sentence, tree: DependencyTree) -> str:
    """The sentence's rows with this tree in them, and the blank line that ends a sentence."""
    rows = conllu_rows(sentence)
    for row, head, relation in zip(word_rows(rows), tree.heads, tree.relations, strict=True):
        # The enhanced graph is cleared: it would carry the gold arcs into a prediction.
        row[HEAD:MISC] = str(head), relation, "_"
    return joined_rows(rows) + "\n\n"
