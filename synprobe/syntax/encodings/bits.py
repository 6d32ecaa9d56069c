"""A bounded number of bits per word (Gómez-Rodríguez, Roca and Vilares 2023).

The root is a right dependent of position 0. Only arcs of one direction can disturb each other.
"""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar, NamedTuple

from synprobe.syntax.encodings.dependency import DependencyEncoding, PartialHeads


class FourBit(DependencyEncoding):
    """Is a right dependent; is its head's outermost on that side; has left, has right ones."""

    name = "4-bit"
    structure_pattern = "[01]{4}"
    planes: ClassVar[int] = 1

    def structures_from_heads(self, heads: Sequence[int]) -> list[str]:
        planes = _two_planes(heads) if self.planes == 2 else [0] * len(heads)
        outermost: dict[tuple[int, int, bool], int] = {}  # by head, plane and side
        for word, (head, plane) in enumerate(zip(heads, planes, strict=True), start=1):
            if word > head or (head, plane, False) not in outermost:
                outermost[head, plane, word > head] = word
        structures = []
        for word, (head, plane) in enumerate(zip(heads, planes, strict=True), start=1):
            own = [word > head, plane][: self.planes]
            own.append(outermost[head, plane, word > head] == word)
            sides = [(word, p, right) in outermost for p in range(self.planes) for right in (0, 1)]
            structures.append("".join("01"[bit] for bit in own + sides))
        return structures

    def heads_from_structures(
        self, structures: Sequence[str], labelled_root: Sequence[bool]
    ) -> tuple[PartialHeads, int]:
        heads: PartialHeads = [None] * len(structures)
        words = list(enumerate(map(read_bits, structures), start=1))
        unused = 0
        for right, order in ((1, words), (0, words[::-1])):
            # The root's arc may lie in either plane.
            waiting: list[list[int]] = [[0] * right for _ in range(self.planes)]
            for word, (is_right, own_plane, is_outermost, dependents) in order:
                if is_right == right and (stack := waiting[own_plane]):
                    heads[word - 1] = stack.pop() if is_outermost else stack[-1]
                for plane in dependents[right]:
                    waiting[plane].append(word)
            unused += sum(word != 0 for stack in waiting for word in stack)
        return heads, unused


class SevenBit(FourBit):
    """As 4-bit, with the arc's plane as the second bit, and the last two for each plane."""

    name = "7-bit"
    structure_pattern = "[01]{7}"
    planes = 2


class Bits(NamedTuple):
    """What a structure of four or seven bits says of its word."""

    is_right: bool
    plane: int
    is_outermost: bool
    dependents: list[list[int]]  # the planes in which it has left ones, and right ones


@cache
def read_bits(structure: str) -> Bits:
    """Four bits are read as seven, with nothing in the second plane."""
    bits = [bit == "1" for bit in structure]
    is_right, plane, is_outermost, *sides = bits if len(bits) == 7 else [bits[0], False, *bits[1:]]
    dependents = [[p for p, has in enumerate(sides[right::2]) if has] for right in (0, 1)]
    return Bits(is_right, int(plane), is_outermost, dependents)


def _two_planes(heads: Sequence[int]) -> list[int]:
    """Each word's plane: the first, unless a chain of crossings forces it into the second."""
    crossings = _crossings(heads)
    arcs = sorted(crossings, key=lambda w: (max(w, heads[w - 1]), abs(w - heads[w - 1])))
    planes: dict[int, int] = {}
    for seed in arcs:
        reached = [] if seed in planes else [seed]
        planes.setdefault(seed, 0)
        for word in reached:
            others = [other for other in crossings[word] if other not in planes]
            planes |= dict.fromkeys(others, 1 - planes[word])
            reached += others
    return [planes.get(word, 0) for word in range(1, len(heads) + 1)]


def _crossings(heads: Sequence[int]) -> dict[int, list[int]]:
    """For each word whose arc crosses others, the words of those."""
    events = []
    for word, head in enumerate(heads, start=1):
        left, right = sorted((word, head))
        events += [(left, True, -right, word), (right, False, -left, word)]
    crossings: dict[int, list[int]] = {}
    stack: list[int] = []
    for _, opens, _, word in sorted(events):
        if opens:
            stack.append(word)
            continue
        place = len(stack) - 1
        while stack[place] != word:  # opened later, and still open
            crossings.setdefault(word, []).append(stack[place])
            crossings.setdefault(stack[place], []).append(word)
            place -= 1
        del stack[place]
    return crossings
