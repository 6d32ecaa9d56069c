"""Sentences and their two kinds of tree. Both are flat, so no depth can exhaust the call stack."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

TreeKind = Literal["dependencies", "constituents"]
TREE_KINDS: tuple[TreeKind, ...] = ("dependencies", "constituents")
TOP = "TOP"  # names a top node that the treebank leaves unnamed


@dataclass(frozen=True, slots=True)
class DependencyTree:
    """Each word's head, and its relation to it."""

    heads: tuple[int, ...]  # words count from 1; 0 is the root
    relations: tuple[str, ...]


class Bracket(NamedTuple):
    """A phrase over the words from `start` up to `stop`, counted from 0."""

    label: str
    start: int
    stop: int


@dataclass(frozen=True, slots=True)
class ConstituentTree:
    """Phrases in pre-order above tagged leaves. A failed parse has no brackets."""

    leaves: tuple[str, ...]  # as a file spells them: -LRB-, not (
    tags: tuple[str, ...]
    brackets: tuple[Bracket, ...]


@dataclass(frozen=True, slots=True)
class HeadedTree(ConstituentTree):
    """One whose phrases have known heads."""

    heads: tuple[int, ...]  # for each bracket, the last leaf of its head word, counted from 0


Tree = DependencyTree | ConstituentTree


@dataclass(frozen=True, slots=True, kw_only=True)
class Sentence:
    """Words, with whichever trees the treebank gives them."""

    words: tuple[str, ...]
    space_after: tuple[bool, ...] | None = None  # None where the file does not say
    dependencies: DependencyTree | None = None
    constituents: ConstituentTree | None = None
    conllu: str | None = None  # the source rows, kept so that predictions line up with them

    def tree(self, kind: TreeKind) -> Any:
        """Its tree of this kind, or None."""
        return getattr(self, kind)


def in_preorder(brackets: Iterable[Bracket]) -> tuple[Bracket, ...]:
    """Sort nested brackets. Those of one unary chain must already stand outermost first."""
    return tuple(sorted(brackets, key=lambda bracket: (bracket.start, -bracket.stop)))


def dependents_of(heads: Sequence[int]) -> list[list[int]]:
    """For position 0 and each word, its dependents from left to right."""
    dependents: list[list[int]] = [[] for _ in range(len(heads) + 1)]
    for word, head in enumerate(heads, start=1):
        dependents[head].append(word)
    return dependents


def top_down(dependents: Sequence[Sequence[int]]) -> list[int]:
    """The words, each after its head."""
    order = list(dependents[0])
    for word in order:
        order += dependents[word]
    return order


def is_projective(heads: Sequence[int]) -> bool:
    """Whether no two arcs cross, the root's among them."""
    spans = sorted((h, -w) if h < w else (w, -h) for w, h in enumerate(heads, start=1))
    ends = [len(heads) + 1]  # of the arcs that are still open, innermost last
    for start, negated_end in spans:
        while ends[-1] <= start:
            ends.pop()
        if -negated_end > ends[-1]:
            return False
        ends.append(-negated_end)
    return True


def lifted(heads: Sequence[int]) -> list[int]:
    """The projective tree in which each word hangs from its lowest ancestor that allows it."""
    dependents = dependents_of(heads)
    found = list(heads)
    spans: dict[int, tuple[int, int]] = {}
    for head in reversed(top_down(dependents)):
        starting = {spans[word][0]: word for word in dependents[head]}
        stopping = {spans[word][1]: word for word in dependents[head]}
        start, stop = head - 1, head
        while start in stopping:
            start = spans[stopping[start]][0]
        while stop in starting:
            stop = spans[starting[stop]][1]
        spans[head] = start, stop
        for word in dependents[head]:
            if not start < word <= stop:
                found[word - 1] = heads[head - 1]
                dependents[heads[head - 1]].append(word)
    return found


def cycle_entries(heads: Sequence[int]) -> list[int]:
    """For each cycle, the word first met twice when heads are followed from words 1, 2, ..."""
    walk_of = [0] * (len(heads) + 1)
    entries = []
    for origin in range(1, len(heads) + 1):
        word = origin
        while word and not walk_of[word]:
            walk_of[word] = origin
            word = heads[word - 1]
        if word and walk_of[word] == origin:
            entries.append(word)
    return entries
