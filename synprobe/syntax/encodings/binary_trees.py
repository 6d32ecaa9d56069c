"""A binary tree as the side, left or right child, of each leaf and of the node at each gap."""

from collections.abc import Sequence
from typing import NamedTuple


class Node(NamedTuple):
    gap: int  # its children meet after this word, counted from 0
    start: int
    stop: int


def sides_from_nodes(nodes: Sequence[Node]) -> list[str]:
    """Per word: l or r for its leaf, then L or R for the node after it. The top is a left child."""
    words = len(nodes) + 1
    left_children = {(0, words), *((start, gap + 1) for gap, start, _ in nodes)}
    sides = ["l" if (word, word + 1) in left_children else "r" for word in range(words)]
    for gap, start, stop in nodes:
        sides[gap] += "L" if (start, stop) in left_children else "R"
    return sides


def nodes_from_sides(sides: Sequence[str]) -> tuple[list[Node], int]:
    """A whole tree from any sides, children before parents; and how many were overruled."""
    nodes = []
    spines: list[list[tuple[int, int]]] = []  # nodes that await their last word: gap, start
    repairs = 0
    for word, side in enumerate(sides):
        is_last = word == len(sides) - 1
        wanted = int(side[0] == "r")
        closing = len(spines) if is_last else min(wanted, len(spines))
        start = word
        for _ in range(closing):
            for gap, start in reversed(spines.pop()):
                nodes.append(Node(gap, start, word + 1))
        repairs += abs(closing - wanted) + (is_last != (len(side) == 1))
        if side[1:] == "L" or not spines:
            repairs += side[1:] == "R" and not is_last
            spines.append([])
        spines[-1].append((word, start))
    return nodes, repairs
