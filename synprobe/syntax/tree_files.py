"""Files of either kind of tree."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.syntax.bracket_files import format_brackets, parse_brackets
from synprobe.syntax.conllu_files import format_conllu, parse_conllu
from synprobe.syntax.dialects import choose_dialect
from synprobe.syntax.text_files import read_text
from synprobe.syntax.trees import DependencyTree, Sentence, Tree, TreeKind

_CTB_SUFFIXES = (".fid", ".nw", ".mz", ".bn", ".bc", ".wb", ".df", ".sc", ".cs")
_SUFFIXES: dict[TreeKind, tuple[str, ...]] = {
    "dependencies": (".conllu", ".conll", ".conllx"),
    "constituents": (".trees", ".tree", ".mrg", ".ptb", ".penn", ".psd", *_CTB_SUFFIXES),
}
KIND_OF_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}


@dataclass(frozen=True, kw_only=True)
class TreeFile:
    path: Path
    kind: TreeKind
    dialect: str | None
    entries: Sequence[tuple[int, Sentence | None]]  # by starting line; None has no word
    removed: Counter[str]

    @property
    def sentences(self) -> list[Sentence]:
        return [sentence for _, sentence in self.entries if sentence is not None]


def read_tree_files(paths: Iterable[Path], *, dialect: str | None, charset: str) -> list[TreeFile]:
    texts = {path: read_text(path, charset) for path in paths}
    kinds = {path: _kind(path, text) for path, text in texts.items()}
    chosen = choose_dialect(dialect, (texts[p] for p in texts if kinds[p] == "constituents"))
    files = []
    for path, text in texts.items():
        removed: Counter[str] = Counter()
        bracketed = kinds[path] == "constituents"
        entries = list(
            parse_brackets(text, path, chosen, removed) if bracketed else parse_conllu(text, path)
        )
        removed["trees with no word"] = sum(sentence is None for _, sentence in entries)
        name = chosen.name if bracketed else None
        files.append(
            TreeFile(path=path, kind=kinds[path], dialect=name, entries=entries, removed=+removed)
        )
    return files


def read_tree_file(path: Path, *, dialect: str | None, charset: str) -> TreeFile:
    (file,) = read_tree_files([path], dialect=dialect, charset=charset)
    if not file.entries:
        raise SynprobeError(f"{path} holds no trees")
    return file


def _kind(path: Path, text: str) -> TreeKind:
    if kind := KIND_OF_SUFFIX.get(path.suffix.lower()):
        return kind
    return "constituents" if re.search(r"(?m)^[ \t]*\(", text) else "dependencies"


def format_trees(sentences: Iterable[Sentence], trees: Iterable[Tree]) -> str:
    return "".join(
        format_conllu(sentence, tree) if isinstance(tree, DependencyTree) else format_brackets(tree)
        for sentence, tree in zip(sentences, trees, strict=True)
    )
