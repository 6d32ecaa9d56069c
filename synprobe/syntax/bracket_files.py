"""Bracketed trees: validated and normalised on the way in, written one to a line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from synprobe.errors import FileError
from synprobe.syntax.bracket_sources import Node, bracket_hint, top_node, tree_sources
from synprobe.syntax.dialects import SGML_LINE, SPLIT_MARKS, Dialect
from synprobe.syntax.escapes import escape_leaf, has_escapes, unescape, unescape_historical
from synprobe.syntax.text_files import FaultySentence, require_sentence_length
from synprobe.syntax.trees import TOP, Bracket, ConstituentTree, Sentence

__all__ = ["FAILED_PARSE", "escape_leaf", "format_brackets", "parse_brackets"]

FAILED_PARSE = "(())"
_WRAPPERS = ("ROOT", TOP)
# Parsers write a failure as (()) or (ROOT).
_NO_TREE = re.compile(r"[\s()]*+[^\s()]*+[\s()]*+", re.ASCII)
_COPYRIGHT_LINE = re.compile(r"(?m)^\*x\*.*$")  # heads each file of Brown and Switchboard


class _BadNode(ValueError):
    def __init__(self, problem: str, pattern: str) -> None:
        super().__init__(problem)
        self.pattern = pattern  # finds the node in its tree's text


def parse_brackets(
    text: str, path: Path, dialect: Dialect, removed: Counter[str]
) -> Iterator[tuple[int, Sentence | FaultySentence | None]]:
    """Each tree, or its fault, with the line where it starts; None for one that holds no word."""
    if dialect.has_sgml:
        text, removed["SGML lines"] = SGML_LINE.subn("", text)
    text, removed["copyright lines"] = _COPYRIGHT_LINE.subn("", text)
    for line, source in tree_sources(text, path):
        if isinstance(source, FaultySentence):
            yield line, source
            continue
        try:
            yield line, _parse(source, path, line, dialect, removed)
        except FaultySentence as fault:
            yield line, fault


def _parse(
    source: str, path: Path, line: int, dialect: Dialect, removed: Counter[str]
) -> Sentence | None:
    if _NO_TREE.fullmatch(source):
        return None
    try:
        if (tree := _normalise(top_node(source), dialect, removed)) is None:
            return None
        sentence = _sentence(tree, dialect)
    except ValueError as error:
        if isinstance(error, _BadNode) and (node := re.search(error.pattern, source)):
            line += source.count("\n", 0, node.start())
        raise FaultySentence(path, line, f"{error}{bracket_hint(source)}") from None
    if _is_discbracket(tree.leaves):
        raise FileError(
            path,
            line,
            f"leaves such as {tree.leaves[0][:40]!r} are numbered, as in the discbracket format of "
            "discontinuous trees, which is not read; convert them to continuous trees",
        )
    require_sentence_length(sentence.words, path, line)
    return sentence


def _is_discbracket(leaves: Sequence[str]) -> bool:
    if not all(re.match(r"\d+=.", leaf) for leaf in leaves):
        return False
    numbers = {leaf.partition("=")[0] for leaf in leaves}
    return "0" in numbers or len(numbers) > 1


def _sentence(tree: ConstituentTree, dialect: Dialect) -> Sentence:
    if not dialect.is_historical:
        is_plain = not has_escapes(" ".join(tree.leaves))
        words = tree.leaves if is_plain else tuple(map(unescape, tree.leaves))
        return Sentence(words=words, constituents=tree)
    forms = [dialect.form(leaf) for leaf in tree.leaves]
    return Sentence(
        words=tuple(unescape_historical(form.strip(SPLIT_MARKS) or form) for form in forms),
        space_after=tuple(len(form) == 1 or form[-1] not in SPLIT_MARKS for form in forms),
        constituents=tree,
    )


def _normalise(top: Node, dialect: Dialect, removed: Counter[str]) -> ConstituentTree | None:
    leaves: list[str] = []
    tags: list[str] = []
    brackets: list[Bracket] = []

    def visit(node: Node) -> None:
        label, start = dialect.bare_label(node[0]), len(leaves)
        children = node[1]
        if label in dialect.dropped_nodes:
            removed[f"{label} nodes"] += 1
            if label == "CODE":
                removed["words under CODE nodes"] += sum(
                    tag != label and not dialect.is_empty_leaf(leaf) for leaf, tag in _tagged(node)
                )
        elif len(children) == 1 and isinstance(children[0], str):
            if dialect.is_empty_leaf(children[0]):
                removed["empty elements"] += 1
            else:
                leaves.append(children[0])
                tags.append(label)
        else:
            if not (label and children) or str in map(type, children):
                _require_top_phrase(node, is_top=node is top)
            slot = len(brackets)
            for child in children:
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


def _tagged(node: Node) -> Iterator[tuple[str, str]]:
    for child in node[1]:
        yield from [(child, node[0])] if isinstance(child, str) else _tagged(child)


def _require_top_phrase(node: Node, *, is_top: bool) -> None:
    """Of nodes that are neither a tagged word nor a labelled phrase, only this one may stand."""
    label, children = node
    words = [child for child in children if isinstance(child, str)]
    opening = rf"\(\s*{re.escape(label)}\s*"
    if len(words) == len(children) > 1:
        raise _BadNode(
            f"({label} {' '.join(words)[:40]}) has several words under one tag; give each its "
            "own, or join them with _",
            opening + r"\s+".join(map(re.escape, words[:2])),
        )
    if words:
        word = words[0][:40]
        raise _BadNode(
            f"({label} ...) mixes words and phrases; write (TAG {word})",
            rf"(?<=[\s)]){re.escape(words[0])}(?=\s*\()|(?<=\))\s*{re.escape(words[0])}",
        )
    if not children:
        raise _BadNode(
            f"({label[:40]}) has no word or phrase in it; a word has no brackets of its own, "
            "as in (TAG word)",
            opening + r"\)",
        )
    if not is_top:
        raise _BadNode(
            "an inner bracket has no label; is a ')' missing before it?", r"(?!^)\(\s*\("
        )


def _is_wrapped(brackets: Sequence[Bracket], wrappers: Sequence[str]) -> bool:
    """Whether the top node is one of these, over a single child."""
    if not brackets or brackets[0].label not in wrappers:
        return False
    return brackets[0].stop == 1 or (len(brackets) > 1 and brackets[1][1:] == brackets[0][1:])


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
