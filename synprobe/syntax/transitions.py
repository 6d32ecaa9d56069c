"""Parsing strategies over NT(X, n), SHIFT and REDUCE (Ishii and Miyao 2025), with one oracle."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import starmap
from typing import NamedTuple

from synprobe.errors import SynprobeError
from synprobe.syntax.trees import Bracket, ConstituentTree, HeadedTree, in_preorder


class Action(NamedTuple):
    kind: str
    label: str = ""
    n: int = 0  # NT opens its node to the left of this many completed elements


SHIFT = Action("SHIFT")
REDUCE = Action("REDUCE")


@dataclass(frozen=True)
class Strategy:
    """An order in which to build a tree, given by when each node is opened."""

    name: str
    # (children, height, depth) -> how many of a node's children are complete when it opens
    opens_after: Callable[[int, int, int], int]


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("top-down", lambda children, height, depth: 0),
        Strategy("left-corner", lambda children, height, depth: 1),
        Strategy("bottom-up", lambda children, height, depth: children),
    )
}
# Its nodes open once their head child is complete, so the oracle asks the tree and not the rule.
# To the masks the rule says just what holds of any head: it is a first child, or a later one.
HEAD_CORNER = Strategy("head-corner", lambda children, height, depth: 1)
_NAMED = STRATEGIES | {HEAD_CORNER.name: HEAD_CORNER}


def get_strategy(choice: object) -> Strategy:
    """By name, or a user's own as it is."""
    if isinstance(choice, Strategy):
        if choice != _NAMED.get(choice.name, choice):
            raise SynprobeError(f"the name {choice.name} is taken; give your strategy another")
        return choice
    name = str(choice)
    if name in _NAMED:
        return _NAMED[name]
    if match := re.fullmatch(r"left-([1-9]\d?)-corner", name):
        corner = int(match[1])
        return Strategy(name, lambda children, height, depth: min(corner, children))
    if match := re.fullmatch(r"uniform-(0\.\d+)", name):
        share = Fraction(match[1])
        return Strategy(name, lambda children, height, depth: int(share * (children + 1)))
    raise SynprobeError(
        f"unknown strategy {name!r}; choose from {', '.join(_NAMED)}, left-K-corner "
        "(as left-2-corner) and uniform-THETA (as uniform-0.35, below 1)"
    )


def _parents(brackets: Sequence[Bracket]) -> list[int]:
    """-1 for the top."""
    parents: list[int] = []
    ancestors: list[int] = []
    for index, (_, start, _) in enumerate(brackets):
        while ancestors and brackets[ancestors[-1]].stop <= start:
            ancestors.pop()
        parents.append(ancestors[-1] if ancestors else -1)
        ancestors.append(index)
    return parents


def node_shapes(tree: ConstituentTree) -> list[tuple[int, int, int]]:
    """Each bracket's children, height (1 above leaves) and depth (0 at the top)."""
    brackets = tree.brackets
    children = [stop - start for _, start, stop in brackets]
    heights = [1] * len(brackets)
    parents = _parents(brackets)
    depths: list[int] = []
    for parent in parents:
        depths.append(depths[parent] + 1 if parent >= 0 else 0)
    for index in range(len(brackets) - 1, 0, -1):
        if (parent := parents[index]) < 0:  # of an unfinished parse
            continue
        children[parent] -= brackets[index].stop - brackets[index].start - 1
        heights[parent] = max(heights[parent], heights[index] + 1)
    return list(zip(children, heights, depths, strict=True))


def _head_children(tree: ConstituentTree) -> list[int]:
    """For each bracket, which of its children is its head, counted from 1."""
    assert isinstance(tree, HeadedTree)
    places = [head + 1 - b.start for b, head in zip(tree.brackets, tree.heads, strict=True)]
    for (_, start, stop), parent in zip(tree.brackets, _parents(tree.brackets), strict=True):
        if parent >= 0 and start <= tree.heads[parent]:  # its leaves are one child
            places[parent] -= min(stop - 1, tree.heads[parent]) - start
    return places


def actions_from_tree(tree: ConstituentTree, strategy: Strategy) -> list[Action]:
    """For each node: n children, NT(X, n), the other children, REDUCE. Last, the end's SHIFT."""
    shapes = node_shapes(tree)
    openings = []
    ns = _head_children(tree) if strategy is HEAD_CORNER else starmap(strategy.opens_after, shapes)
    for bracket, shape, n in zip(tree.brackets, shapes, ns, strict=True):
        if not 0 <= n <= shape[0]:
            raise SynprobeError(f"{strategy.name} opens a node of {shape[0]} children after {n}")
        openings.append(Action("NT", bracket.label, n))
    completed = [0] * len(shapes)
    actions = []
    path: list[int] = []
    upcoming = 0
    for leaf in range(len(tree.leaves)):
        while upcoming < len(shapes) and tree.brackets[upcoming].start == leaf:
            if openings[upcoming].n == 0:
                actions.append(openings[upcoming])
            path.append(upcoming)
            upcoming += 1
        actions.append(SHIFT)
        while path:
            node = path[-1]
            completed[node] += 1
            if completed[node] == openings[node].n:
                actions.append(openings[node])
            if completed[node] < shapes[node][0]:
                break
            actions.append(REDUCE)
            path.pop()
    return [*actions, SHIFT]


class _Builder:
    def __init__(self, leaves: int) -> None:
        self.leaves = leaves
        self.shifted = 0
        self.closed: list[Bracket] = []  # inner before outer
        # The stack's base, then each open node: its label, and where its children start.
        self.open: list[tuple[str, list[int]]] = [("", [])]

    def apply(self, action: Action) -> bool:
        label, starts = self.open[-1]
        if action == SHIFT and self.shifted < self.leaves:
            starts.append(self.shifted)
            self.shifted += 1
        elif action == REDUCE and len(self.open) > 1 and starts:
            self.closed.append(Bracket(label, starts[0], self.shifted))
            self.open.pop()
            self.open[-1][1].append(starts[0])
        elif action.kind == "NT" and action.n <= len(starts):
            keep = len(starts) - action.n
            self.open.append((action.label, starts[keep:]))
            del starts[keep:]
        else:
            return False
        return True

    def has_one_tree(self) -> bool:
        return len(self.open) == 1 and bool(self.closed) and self.closed[-1][1:] == (0, self.leaves)


def brackets_from_actions(actions: Iterable[Action], leaves: int) -> tuple[Bracket, ...] | None:
    """The tree that the actions build, or None if they do not build exactly one."""
    builder = _Builder(leaves)
    *body, end = [*actions] or [REDUCE]
    if all(map(builder.apply, body)) and end == SHIFT and builder.has_one_tree():
        return in_preorder(reversed(builder.closed))
    return None


class PartialParse(NamedTuple):
    shifted: int
    brackets: tuple[Bracket, ...]  # in pre-order; an open one stops at the last leaf shifted
    closed: list[Bracket]


def partial_parse(actions: Iterable[Action], leaves: int) -> PartialParse:
    """What the actions have built so far. One that cannot apply is skipped."""
    builder = _Builder(leaves)
    for action in actions:
        builder.apply(action)
    inner_first, start = [*builder.closed], builder.shifted
    for label, starts in reversed(builder.open[1:]):
        start = starts[0] if starts else start
        inner_first += [Bracket(label, start, builder.shifted)] * (start < builder.shifted)
    return PartialParse(builder.shifted, in_preorder(reversed(inner_first)), builder.closed)


def complete_brackets(actions: Iterable[Action], leaves: int, top: str) -> tuple[Bracket, ...]:
    """A tree from a derivation that got stuck: shift what is left, and close what is open."""
    builder = _Builder(leaves)
    for action in (*actions, *[SHIFT] * leaves):
        builder.apply(action)
    while len(builder.open) > 1:
        if not builder.apply(REDUCE):
            builder.open.pop()
    if not builder.has_one_tree():
        builder.closed.append(Bracket(top, 0, leaves))
    return in_preorder(reversed(builder.closed))
