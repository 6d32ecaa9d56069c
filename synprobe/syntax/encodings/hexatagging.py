"""Dependencies as a binary tree whose nodes point at their head child (Amini et al. 2023)."""

from collections.abc import Sequence

from synprobe.syntax.encodings.binary_trees import Node, nodes_from_sides, sides_from_nodes
from synprobe.syntax.encodings.dependency import DependencyEncoding, PartialHeads
from synprobe.syntax.trees import dependents_of, lifted, top_down

_LEFT_HEAD, _RIGHT_HEAD = "<", ">"


class Hexatagging(DependencyEncoding):
    name = "hexatagging"
    structure_pattern = "[lr](?:[LR][<>])?"

    def structures_from_heads(self, heads: Sequence[int]) -> list[str]:
        dependents = dependents_of(lifted(heads))
        spans: dict[int, tuple[int, int]] = {}
        nodes = []
        arrows = [""] * len(heads)
        for head in reversed(top_down(dependents)):
            start, stop = head - 1, head
            for word in reversed([word for word in dependents[head] if word < head]):
                gap, start = start - 1, spans[word][0]
                nodes.append(Node(gap, start, stop))
                arrows[gap] = _RIGHT_HEAD
            for word in (word for word in dependents[head] if word > head):
                gap, stop = stop - 1, spans[word][1]
                nodes.append(Node(gap, start, stop))
                arrows[gap] = _LEFT_HEAD
            spans[head] = start, stop
        return list(map(str.__add__, sides_from_nodes(nodes), arrows))

    def heads_from_structures(
        self, structures: Sequence[str], labelled_root: Sequence[bool]
    ) -> tuple[PartialHeads, int]:
        nodes, repairs = nodes_from_sides([structure[:2] for structure in structures])
        heads: PartialHeads = [0] * len(structures)
        head_from = list(range(1, len(structures) + 1))  # of the largest span that starts there
        for gap, start, _ in nodes:
            head, dependent = head_from[start], head_from[gap + 1]
            if structures[gap].endswith(_RIGHT_HEAD):
                head, dependent = dependent, head
            heads[dependent - 1], head_from[start] = head, head
        return heads, repairs
