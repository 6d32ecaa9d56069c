"""Constituents as the sides of a right-branching binary tree (Kitaev and Klein 2020)."""

from collections.abc import Sequence

from synprobe.syntax.encodings.base import Label
from synprobe.syntax.encodings.binary_trees import Node, nodes_from_sides, sides_from_nodes
from synprobe.syntax.encodings.constituency import CHAIN_PATTERN, ConstituencyEncoding, gaps
from synprobe.syntax.trees import Bracket, ConstituentTree


class Tetratagging(ConstituencyEncoding):
    name = "tetratagging"
    parts = ("sides", "category", "chain")  # a node that binarising made has no category
    label_pattern = rf"([lr][LR]?)@({CHAIN_PATTERN})?@({CHAIN_PATTERN})?"

    def labels_from_tree(self, tree: ConstituentTree) -> list[Label]:
        nodes, rest = [], []
        next_child: dict[Bracket, int] = {}
        for word, (_, lowest, own_chain) in enumerate(gaps(tree)):
            rest.append((lowest.label if lowest and lowest not in next_child else "", own_chain))
            if lowest:
                nodes.append(Node(word, next_child.get(lowest, lowest.start), lowest.stop))
                next_child[lowest] = word + 1
        return [(sides, *parts) for sides, parts in zip(sides_from_nodes(nodes), rest, strict=True)]

    def chains_from_labels(self, labels: Sequence[Label]) -> tuple[list[Bracket], int]:
        nodes, repairs = nodes_from_sides([label[0] for label in labels])
        chains = [Bracket(labels[gap][1], start, stop) for gap, start, stop in nodes]
        if chains and not chains[-1].label:
            chains[-1] = chains[-1]._replace(label=self.fallback_category)
            repairs += 1
        chains += [Bracket(label[2], word, word + 1) for word, label in enumerate(labels)]
        return [chain for chain in chains if chain.label], repairs

    def format_label(self, label: Label) -> str:
        return "@".join(label)
