"""A user's sentences, read as they are needed: a line each, or those of a treebank file."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from io import TextIOWrapper
from itertools import chain, count, islice
from pathlib import Path

from synprobe.errors import FileError, SynprobeError
from synprobe.progress import notice
from synprobe.specs.treebank import MAX_SENTENCE_CHARACTERS
from synprobe.syntax.bracket_files import parse_brackets
from synprobe.syntax.conll_columns import undeclared_columns
from synprobe.syntax.conllu_files import parse_conllu_lines
from synprobe.syntax.dialect_evidence import evident_dialect
from synprobe.syntax.dialects import named_dialect
from synprobe.syntax.text_files import FaultySentence
from synprobe.syntax.tree_files import KIND_OF_SUFFIX
from synprobe.syntax.trees import Sentence
from synprobe.syntax.words import from_text, from_words, without_gold

_FIRST_LINES = 100  # which tell what kind of file it is
_LONGEST_LINE = 3 * MAX_SENTENCE_CHARACTERS  # with its blanks, or its brackets
_CONLL = re.compile(r"(?m)^(1\t(?:[^\t\n]+\t){5}(?:\d+|_)\t|#\s*global\.columns\s*=)")
_BRACKETS = re.compile(r"\s*\(\s*(?:[A-Z][^\s()]*\s*)?\([A-Z][^\s()]*\s")
_UNDECODED = re.compile("[\0\udc80-\udcff]")


def read_sentences(
    file: str | Path,
    *,
    tokenised: bool = False,
    charset: str = "utf-8-sig",
    dialect: str | None = None,
    from_line: Callable[[str], Sentence] = from_text,
) -> Iterator[Sentence]:
    """The sentences of a file, or of standard input for `-`, with no gold in them.

    A line is raw text for `from_line`; or if `tokenised`, its words are separated by tabs, or by
    spaces where it has no tab. Blank lines hold no sentence. A treebank file gives its words; only
    a bracketed one is held whole, since all of it is evidence of its `dialect`.
    """
    name = Path("standard input" if str(file) == "-" else file)
    lines = _lines(file, name, charset)
    first = list(islice(lines, _FIRST_LINES))
    opening, lines = "\n".join(first), chain(first, lines)
    kind = KIND_OF_SUFFIX.get(name.suffix.lower())
    if kind == "dependencies" or (kind is None and _CONLL.search(opening)):
        rows = parse_conllu_lines(lines, undeclared_columns(opening), name, with_trees=False)
        sentences = _words_of(rows, name)
    elif kind == "constituents" or _BRACKETS.match(opening):
        text = "\n".join(lines)
        chosen = named_dialect(dialect) if dialect else evident_dialect({name: text})
        sentences = _words_of(parse_brackets(text, name, chosen, Counter()), name)
    else:
        sentences = _line_by_line(lines, name, _from_tokenised if tokenised else from_line)
    if (sentence := next(sentences, None)) is None:
        raise SynprobeError(f"{name} holds no sentences")
    return chain([sentence], sentences)


def _lines(file: str | Path, name: Path, charset: str) -> Iterator[str]:
    try:
        with sys.stdin.buffer if str(file) == "-" else name.open("rb") as source:
            # Bytes that are no text are let through, so that their line can be named.
            stream = TextIOWrapper(source, encoding=charset, errors="surrogateescape")
            for number in count(1):
                if not (line := stream.readline(_LONGEST_LINE + 1)):
                    return
                if _UNDECODED.search(line):
                    problem = f"not {charset.removesuffix('-sig')} text; name the file's character"
                    raise FileError(name, number, f"{problem} set with --charset")
                if len(line) > _LONGEST_LINE:
                    problem = f"this line is past the limit of {_LONGEST_LINE:,} characters"
                    raise FileError(name, number, f"{problem}; give a sentence a line")
                yield line.lstrip("\ufeff").removesuffix("\n")
    except (LookupError, UnicodeError) as error:
        raise SynprobeError(f"cannot read {name} with --charset {charset}: {error}") from None
    except OSError as error:
        raise SynprobeError(f"cannot read {name}: {error.strerror}") from None


def _line_by_line(
    lines: Iterable[str], name: Path, read: Callable[[str], Sentence]
) -> Iterator[Sentence]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            yield read(line)
        except SynprobeError as error:
            raise FileError(name, number, str(error)) from None


def _from_tokenised(line: str) -> Sentence:
    """A tab at either end is padding. Other spaces part words only where no plain one does."""
    line = line.strip(" \t")
    cells = line.split("\t" if "\t" in line else " " if " " in line else None)
    return from_words([word for cell in cells if (word := cell.strip(" "))])


def _words_of(
    entries: Iterable[tuple[int, Sentence | FaultySentence | None]], name: Path
) -> Iterator[Sentence]:
    wordless = 0
    for _, entry in entries:
        if isinstance(entry, FaultySentence):
            raise entry
        if entry is None:
            wordless += 1
        else:
            yield without_gold(entry)
    if wordless:
        notice(f"{wordless:,} trees of {name} have no word, and are left out.")
