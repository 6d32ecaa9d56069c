"""Bracketed trees: validated and normalised on the way in, written one to a line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from synprobe.errors import FileError
from synprobe.specs.treebank import MAX_TREE_DEPTH
from synprobe.syntax.dialects import SGML_LINE, Dialect
from synprobe.syntax.text_files import require_sentence_length
from synprobe.syntax.trees import TOP, Bracket, ConstituentTree, Sentence

FAILED_PARSE = "(())"
_WRAPPERS = ("ROOT", TOP)
_SYMBOL = r"[^ \t\n\r()]+"  # nltk's own pattern would split at NBSP and drop U+3000
_UNESCAPED = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
    "\\/": "/",
    "\\*": "*",
}
_ESCAPE = re.compile("|".join(map(re.escape, _UNESCAPED)))
_ESCAPED = str.maketrans({"(": "-LRB-", ")": "-RRB-"} | dict.fromkeys(" \t\n\r", "_"))


def parse_brackets(
    text: str, path: Path, dialect: Dialect, removed: Counter[str]
) -> Iterator[tuple[int, Sentence | None]]:
    """Each tree with the line where it starts; None for a tree that holds no word."""
    from nltk import Tree  # over a second to import

    if dialect.has_sgml:
        text, removed["SGML lines"] = SGML_LINE.subn("", text)
    for line, source in _tree_sources(text, path):
        parsed = Tree.fromstring(source, node_pattern=_SYMBOL, leaf_pattern=_SYMBOL)
        try:
            tree = _normalise(parsed, dialect, removed) if parsed.leaves() else None
        except ValueError as error:
            raise FileError(path, line, f"in the tree that starts here, {error}") from None
        if tree is None:
            yield line, None
            continue
        sentence = _sentence(tree, dialect)
        require_sentence_length(sentence.words, path, line)
        yield line, sentence


def _sentence(tree: ConstituentTree, dialect: Dialect) -> Sentence:
    words = [_ESCAPE.sub(lambda match: _UNESCAPED[match[0]], dialect.form(x)) for x in tree.leaves]
    if not dialect.marks_split_words:
        return Sentence(words=tuple(words), constituents=tree)
    return Sentence(
        words=tuple(word.strip("$") or word for word in words),
        space_after=tuple(word == "$" or not word.endswith("$") for word in words),
        constituents=tree,
    )


def _tree_sources(text: str, path: Path) -> Iterator[tuple[int, str]]:
    """Cut a file at its top-level brackets, since nltk reads one tree and knows no lines."""
    depth = start = end = 0
    line = 1
    for match in re.finditer(r"[()]|\Z", text):
        if depth == 0:
            _require_blank(text[end : match.start()], path, line + text.count("\n", start, end))
            line += text.count("\n", start, match.start())
            start = match.start()
        if match[0] == "(":
            depth += 1
            if depth > MAX_TREE_DEPTH:
                problem = f"this tree is nested past the limit of {MAX_TREE_DEPTH} levels"
                raise FileError(path, line, problem)
        elif match[0] == ")":
            depth -= 1
            if depth < 0:
                raise FileError(path, line, "a ')' that closes nothing")
            if depth == 0:
                end = match.end()
                yield line, text[start:end]
        elif depth:
            raise FileError(path, line, f"the tree that starts here lacks {depth} closing ')'")


def _require_blank(between_trees: str, path: Path, first_line: int) -> None:
    for number, line in enumerate(between_trees.split("\n"), start=first_line):
        if stray := line.strip("\ufeff \t"):
            raise FileError(path, number, f"text outside any tree: {stray[:40]!r}")


def _normalise(top: Any, dialect: Dialect, removed: Counter[str]) -> ConstituentTree | None:
    leaves: list[str] = []
    tags: list[str] = []
    brackets: list[Bracket] = []

    def visit(node: Any) -> None:
        label, start = dialect.bare_label(node.label()), len(leaves)
        if label in dialect.dropped_nodes:
            removed[f"{label} nodes"] += 1
        elif any(isinstance(child, str) for child in node):
            if len(node) > 1:
                raise ValueError(f"({label} ...) mixes words and phrases; write (TAG word)")
            if dialect.is_empty_leaf(node[0]):
                removed["empty elements"] += 1
            else:
                leaves.append(node[0])
                tags.append(label)
        elif not len(node):
            raise ValueError(f"({label}) has no word or phrase in it")
        elif not label and node is not top:
            raise ValueError("an inner bracket has no label; is a ')' missing before it?")
        else:
            slot = len(brackets)
            for child in node:
                visit(child)
            if len(leaves) > start:
                brackets.insert(slot, Bracket(dialect.category(label), start, len(leaves)))
            else:
                removed["phrases left empty"] += 1

    visit(top)
    if not leaves:
        return None
    for wrappers in (("",), _WRAPPERS):
        if _is_wrapped(brackets, wrappers):
            del brackets[0]
    if brackets and not brackets[0].label:
        brackets[0] = brackets[0]._replace(label=TOP)
    return ConstituentTree(tuple(leaves), tuple(tags), tuple(brackets))


def _is_wrapped(brackets: Sequence[Bracket], wrappers: Sequence[str]) -> bool:
    """Whether the top node is one of these, over a single child."""
    if not brackets or brackets[0].label not in wrappers:
        return False
    return brackets[0].stop == 1 or (len(brackets) > 1 and brackets[1][1:] == brackets[0][1:])


def escape_leaf(word: str) -> str:
    return word.translate(_ESCAPED)


def format_brackets(tree: ConstituentTree) -> str:
    if not tree.brackets and len(tree.leaves) > 1:
        return FAILED_PARSE + "\n"
    pieces = [f"({tag} {leaf})" for tag, leaf in zip(tree.tags, tree.leaves, strict=True)]
    # Reading takes one wrapper off, so a top node that looks like one is given another.
    protection = tree.brackets[:1] if _is_wrapped(tree.brackets, _WRAPPERS) else ()
    for label, start, stop in reversed(protection + tree.brackets):
        pieces[start] = f"({label} {pieces[start]}"
        pieces[stop - 1] += ")"
    return " ".join(pieces) + "\n"
