"""CoNLL-U and CoNLL-X: validated on the way in, written back with every row in place."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELD_PARSERS, DEFAULT_FIELDS, parse_line

from synprobe.errors import FileError
from synprobe.syntax.text_files import NumberedLine, line_blocks, require_sentence_length
from synprobe.syntax.trees import DependencyTree, Sentence, cycle_entries

# The other columns stay text: parsing them would cost most of the reading time.
_FIELD_PARSERS = {name: DEFAULT_FIELD_PARSERS[name] for name in ("id", "head")}
_COLUMNS = len(DEFAULT_FIELDS)


def parse_conllu(text: str, path: Path) -> Iterator[tuple[int, Sentence]]:
    """Each sentence with the line where it starts."""
    for block in line_blocks(text):
        # Files joined with `cat` keep a byte order mark at each seam.
        lines = [(number, line.lstrip("\ufeff ")) for number, line in block]
        if not all(line.startswith("#") for _, line in lines):
            yield lines[0][0], _sentence(lines, path)


def _sentence(lines: list[NumberedLine], path: Path) -> Sentence:
    rows: list[dict[str, Any]] = []
    numbers = []
    glued = set()
    for number, line in lines:
        if line.startswith("#"):
            continue
        row = _row(line, path, number)
        no_space = "SpaceAfter=No" in row["misc"].split("|")
        if isinstance(row["id"], tuple):
            if no_space and row["id"][1] == "-":
                glued.add(row["id"][2])
            continue
        if row["id"] != len(rows) + 1:
            hint = "; is a blank line missing before it?" if row["id"] == 1 else ""
            raise FileError(path, number, f"word ID {row['id']}, expected {len(rows) + 1}{hint}")
        if no_space:
            glued.add(row["id"])
        rows.append(row)
        numbers.append(number)
    if not rows:
        raise FileError(path, lines[0][0], "a sentence with no words")
    words = tuple(row["form"] for row in rows)
    require_sentence_length(words, path, numbers[0])
    heads = tuple(row["head"] for row in rows)
    _require_tree(heads, path, numbers)
    return Sentence(
        words=words,
        space_after=tuple(row["id"] not in glued for row in rows),
        dependencies=DependencyTree(heads, tuple(row["deprel"] for row in rows)),
        conllu="\n".join(line for _, line in lines),
    )


def _row(line: str, path: Path, number: int) -> dict[str, Any]:
    columns = line.count("\t") + 1
    if columns != _COLUMNS:
        raise FileError(path, number, f"expected {_COLUMNS} tab-separated columns, found {columns}")
    try:
        row = parse_line(line, DEFAULT_FIELDS, _FIELD_PARSERS)
    except ParseException as error:
        raise FileError(path, number, str(error)) from None
    row["deprel"] = row["deprel"].strip()
    for name in ("id", "form", "deprel"):
        if row[name] in (None, ""):
            raise FileError(path, number, f"the {name.upper()} column is empty")
    return row


def _require_tree(heads: Sequence[Any], path: Path, numbers: Sequence[int]) -> None:
    for head, number in zip(heads, numbers, strict=True):
        if head is None:
            raise FileError(path, number, "this word has no head ('_'); a full tree is needed")
        if not 0 <= head <= len(heads):
            raise FileError(path, number, f"head {head} is outside the {len(heads)}-word sentence")
    for word in cycle_entries(heads):
        raise FileError(path, numbers[word - 1], f"the heads form a cycle through word {word}")
    roots = [number for head, number in zip(heads, numbers, strict=True) if head == 0]
    if len(roots) > 1:
        raise FileError(path, roots[1], f"a second root (the first is on line {roots[0]})")


def format_conllu(sentence: Sentence, tree: DependencyTree) -> str:
    """The sentence's rows with this tree in them, and the blank line that ends a sentence."""
    source = sentence.conllu or "\n".join(
        f"{index}\t{word}" + "\t_" * (_COLUMNS - 2) for index, word in enumerate(sentence.words, 1)
    )
    arcs = zip(tree.heads, tree.relations, strict=True)
    lines = []
    for line in source.split("\n"):
        columns = line.split("\t")
        if columns[0].isdigit():
            head, relation = next(arcs)
            # The enhanced graph is cleared: it would carry the gold arcs into a prediction.
            columns[6:9] = str(head), relation, "_"
        lines.append("\t".join(columns))
    return "\n".join(lines) + "\n\n"
