"""A bracketed file, cut into the text of each tree with its line; and that text as nodes.

nltk's reader knows no lines, takes a second to import, and is several times slower.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synprobe.errors import FileError
from synprobe.specs.treebank import MAX_TREE_DEPTH
from synprobe.syntax.text_files import FaultySentence

Node = tuple[str, list[Any]]  # a label, and children that are nodes or words

_SYMBOL, _BLANK = r"([^ \t\n\r()]++)", r"[ \t\n\r]"  # NBSP and U+3000 can be words
_TOKEN = re.compile(rf"(\()\s*+{_SYMBOL}?(?:{_BLANK}++{_SYMBOL}{_BLANK}*+\))?|{_SYMBOL}|\)")
_MARK = re.compile(r"\((?:[^()]*+\))?|\)|\Z")  # a tagged word is one match, for speed
_AT_THE_MARGIN = re.compile(r"(?m)^(?=\()")
_UNINDENTED_CHILD = re.compile(r"(?m)^\([^()\n]*\n\(")
_BRACKET_AS_WORD = re.compile(r"\([^\s()]+ [()]\)")


def tree_sources(text: str, path: Path) -> list[tuple[int, str | FaultySentence]]:
    """Each tree's text with its first line, or its fault where its brackets do not balance."""
    try:
        return list(_balanced(text, path, 1))
    except FaultySentence as fault:
        # Brackets no longer tell where a tree ends. The margin does, if only trees start there.
        pieces = _AT_THE_MARGIN.split(text)
        unbalanced = sum(piece.count("(") != piece.count(")") for piece in pieces)
        if 2 * unbalanced > len(pieces) or _UNINDENTED_CHILD.search(text):
            raise FileError(path, fault.line, fault.problem + bracket_hint(text)) from None
    sources: list[tuple[int, str | FaultySentence]] = []
    line = 1
    for piece in pieces:
        try:
            sources += list(_balanced(piece, path, line))
        except FaultySentence as fault:
            problem = fault.problem + bracket_hint(piece)
            sources.append((line, FaultySentence(path, fault.line, problem)))
        line += piece.count("\n")
    return sources


def top_node(source: str) -> Node:
    """Of one tree's text, whose brackets balance."""
    children: list[Any] = []
    above = []
    for opens, label, tagged_word, bare_word in _TOKEN.findall(source):
        if tagged_word:
            children.append((label, [tagged_word]))
        elif opens:
            above.append(children)
            children = []
            above[-1].append((label, children))
        elif bare_word:
            children.append(bare_word)
        else:
            children = above.pop()
    top: Node = children[0]
    return top


def bracket_hint(source: str) -> str:
    """The likelier cause of a fault in a tree that has a bracket as a word, or else nothing."""
    found = _BRACKET_AS_WORD.search(source)
    return f"; if {found[0][-40:]} has a bracket as its word, write -LRB- or -RRB-" if found else ""


def _balanced(text: str, path: Path, line: int) -> Iterator[tuple[int, str]]:
    depth = start = end = 0
    for match in _MARK.finditer(text):
        if depth == 0:
            _require_blank(text[end : match.start()], path, line + text.count("\n", start, end))
            line += text.count("\n", start, match.start())
            start = match.start()
        mark = match[0]
        if mark[:1] == "(":
            depth += 1
            if depth > MAX_TREE_DEPTH:
                problem = f"this tree is nested past the limit of {MAX_TREE_DEPTH} levels"
                raise FaultySentence(path, line, problem)
        if mark[-1:] == ")":
            depth -= 1
            if depth < 0:
                raise FaultySentence(path, line, "a ')' that closes nothing")
            if depth == 0:
                end = match.end()
                yield line, text[start:end]
        elif depth and not mark:
            raise FaultySentence(path, line, f"the tree that starts here lacks {depth} closing ')'")


def _require_blank(between_trees: str, path: Path, first_line: int) -> None:
    for number, line in enumerate(between_trees.split("\n"), start=first_line):
        if stray := line.strip("\ufeff \t"):
            raise FileError(path, number, f"text outside any tree: {stray[:40]!r}")
