"""Files of either kind of tree."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from synprobe.errors import FileError, SynprobeError
from synprobe.syntax.bracket_files import format_brackets, parse_brackets
from synprobe.syntax.conllu_files import format_conllu, parse_conllu
from synprobe.syntax.dialect_evidence import evident_dialect
from synprobe.syntax.dialects import named_dialect
from synprobe.syntax.text_files import FaultySentence, read_text
from synprobe.syntax.trees import DependencyTree, Sentence, Tree, TreeKind

_CTB_SUFFIXES = (".fid", ".nw", ".mz", ".bn", ".bc", ".wb", ".df", ".sc", ".cs")
SUFFIXES: dict[TreeKind, tuple[str, ...]] = {
    "dependencies": (".conllu", ".conllup", ".conll", ".conllx", ".conll06", ".conll09"),
    "constituents": (".trees", ".tree", ".mrg", ".ptb", ".penn", ".psd", *_CTB_SUFFIXES),
}
KIND_OF_SUFFIX = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}


@dataclass(frozen=True, kw_only=True)
class TreeFile:
    path: Path
    kind: TreeKind
    dialect: str | None
    entries: Sequence[tuple[int, Sentence | None]]  # by starting line; None: no word, or a fault
    faults: Mapping[int, FaultySentence]  # by position among the entries
    removed: Counter[str]

    @property
    def sentences(self) -> list[Sentence]:
        return [sentence for _, sentence in self.entries if sentence is not None]


def read_tree_files(
    paths: Iterable[Path], *, dialect: str | None, charset: str, skip_faulty: bool = False
) -> list[TreeFile]:
    """The files of one treebank, all in one dialect."""
    texts = {path: read_text(path, charset) for path in paths}
    kinds = {path: _kind(path, text) for path, text in texts.items()}
    bracketed = {path: text for path, text in texts.items() if kinds[path] == "constituents"}
    chosen = evident_dialect(bracketed) if dialect is None else named_dialect(dialect)
    files = []
    for path, text in texts.items():
        removed: Counter[str] = Counter()
        parsed: list[tuple[int, Sentence | FaultySentence | None]] = list(
            parse_brackets(text, path, chosen, removed)
            if path in bracketed
            else parse_conllu(text, path)
        )
        faults = {n: item for n, (_, item) in enumerate(parsed) if isinstance(item, FaultySentence)}
        removed["trees with no word"] = sum(item is None for _, item in parsed)
        files.append(
            TreeFile(
                path=path,
                kind=kinds[path],
                dialect=chosen.name if path in bracketed else None,
                entries=[(line, s if isinstance(s, Sentence) else None) for line, s in parsed],
                faults=faults,
                removed=+removed,
            )
        )
    _require_sound(files, skip_faulty=skip_faulty)
    return files


def _require_sound(files: Sequence[TreeFile], *, skip_faulty: bool) -> None:
    faults = [fault for file in files for fault in file.faults.values()]
    if not faults:
        return
    if not any(file.sentences for file in files):
        raise faults[0]  # the format is wrong, and no option helps
    if not skip_faulty:
        total = sum(len(file.entries) for file in files)
        way_on = f"--skip-faulty leaves out the faulty sentences ({len(faults):,} of {total:,})"
        raise FileError(faults[0].path, faults[0].line, f"{faults[0].problem}. {way_on}")


def read_tree_file(
    path: Path, *, dialect: str | None, charset: str, skip_faulty: bool = False
) -> TreeFile:
    """One file that holds at least one tree."""
    (file,) = read_tree_files([path], dialect=dialect, charset=charset, skip_faulty=skip_faulty)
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
