"""Brackets in two planes, assigned greedily (Strzyz et al. 2020)."""

from collections.abc import Sequence

from synprobe.syntax.encodings.dependency import DependencyEncoding, PartialHeads

# Per plane: the previous word's head is to the right; it has a right dependent;
# this word has a left dependent; its head is to the left.
PLANES = ("<RL>", "[rl]")
_EMPTY = "."


class TwoPlanar(DependencyEncoding):
    name = "2-planar"
    structure_pattern = r"(?:\.|[<RL>]+)\{\}(?:\.|[\[rl\]]+)"

    def structures_from_heads(self, heads: Sequence[int]) -> list[str]:
        arcs = [(max(w, h), abs(w - h), h < w) for w, h in enumerate(heads, start=1) if h]
        counts = [[[0, 0, 0, 0] for _ in heads] for _ in PLANES]
        covered = [bytearray(len(heads) + 1) for _ in PLANES]
        for right, length, rightward in sorted(arcs):
            left = right - length
            # In this order, an arc crosses an earlier one just when its left end lies under it.
            for plane, under_arc in zip(counts, covered, strict=True):
                if not under_arc[left]:
                    under_arc[left + 1 : right] = b"\1" * (length - 1)
                    plane[left][1 if rightward else 0] += 1
                    plane[right - 1][3 if rightward else 2] += 1
                    break
        fields = [
            ["".join(map(str.__mul__, symbols, word)) or _EMPTY for word in plane]
            for symbols, plane in zip(PLANES, counts, strict=True)
        ]
        return [self.separator.join(word) for word in zip(*fields, strict=True)]

    def heads_from_structures(
        self, structures: Sequence[str], labelled_root: Sequence[bool]
    ) -> tuple[PartialHeads, int]:
        heads: PartialHeads = [None] * len(structures)
        stacks: list[list[int]] = [[], [], [], []]
        pushes_to = dict(zip("<R[r", stacks, strict=True))
        pops_from = dict(zip("L>l]", stacks, strict=True))
        skipped = 0
        for word, structure in enumerate(structures, start=1):
            if labelled_root[word - 1]:
                heads[word - 1] = 0
            for symbol in structure:
                if symbol in pushes_to:
                    pushes_to[symbol].append(word - 1)
                elif symbol in pops_from:
                    stack, takes_dependent = pops_from[symbol], symbol in "Ll"
                    if not stack or (takes_dependent and stack[-1] == 0):
                        skipped += 1
                        continue
                    other = stack.pop()
                    dependent, head = (other, word) if takes_dependent else (word, other)
                    skipped += heads[dependent - 1] is not None
                    heads[dependent - 1] = head
        return heads, skipped + sum(map(len, stacks))
