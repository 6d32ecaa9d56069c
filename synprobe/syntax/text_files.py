"""Users' text files, read with errors that name the line."""

import codecs
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from synprobe.errors import FileError, SynprobeError
from synprobe.specs.treebank import MAX_SENTENCE_CHARACTERS, MAX_SENTENCE_WORDS

NumberedLine = tuple[int, str]


class FaultySentence(FileError):
    """A fault within one sentence, which can be left out while the rest of the file is read."""

    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(path, line, problem)
        self.path, self.line, self.problem = path, line, problem


def read_text(path: Path, charset: str) -> str:
    try:
        return path.read_text(encoding=charset)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"not {error.encoding} text; name the file's character set with --charset"
        raise FileError(path, line, problem) from None
    except (LookupError, UnicodeError) as error:
        raise SynprobeError(f"cannot read {path} with --charset {charset}: {error}") from None
    except OSError as error:
        raise SynprobeError(f"cannot read {path}: {error.strerror}") from None


def content_digest(path: Path) -> str:
    """Of a file's lines, whatever its line endings, byte order mark and blank lines."""
    try:
        lines = path.read_bytes().replace(codecs.BOM_UTF8, b"").splitlines()
    except OSError as error:
        raise SynprobeError(f"cannot read {path}: {error.strerror}") from None
    return hashlib.sha256(b"\n".join(filter(None, map(bytes.strip, lines)))).hexdigest()


def line_blocks(text: str | Iterable[str]) -> Iterator[list[NumberedLine]]:
    """Runs of non-blank lines. Only ASCII blanks are trimmed: other spaces can be words."""
    block: list[NumberedLine] = []
    for number, raw in enumerate(text.split("\n") if isinstance(text, str) else text, start=1):
        # Files joined with `cat` keep a byte order mark at each seam.
        if line := raw.lstrip("\ufeff").rstrip(" \t"):
            block.append((number, line))
        elif block:
            yield block
            block = []
    if block:
        yield block


def require_sentence_length(words: Sequence[str], path: Path, line: int) -> None:
    for size, unit, limit in (
        (len(words), "words", MAX_SENTENCE_WORDS),
        (sum(map(len, words)), "characters", MAX_SENTENCE_CHARACTERS),
    ):
        if size > limit:
            problem = f"a sentence of {size:,} {unit} is past the limit of {limit:,}"
            raise FaultySentence(path, line, problem)
