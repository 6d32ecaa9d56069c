"""Constituents as the change in depth between neighbours (Gómez-Rodríguez and Vilares 2018)."""

from collections.abc import Sequence

from synprobe.syntax.encodings.base import Label
from synprobe.syntax.encodings.constituency import CHAIN_PATTERN, ConstituencyEncoding, gaps
from synprobe.syntax.trees import Bracket, ConstituentTree

LAST = "NONE"


class Levels(ConstituencyEncoding):
    name = "levels"
    parts = ("depth", "category", "chain")
    label_pattern = (
        rf"({LAST}|-?\d{{1,9}}(?=@))(?:(?<=\d)@({CHAIN_PATTERN}))?(?:@({CHAIN_PATTERN}))?"
    )

    def labels_from_tree(self, tree: ConstituentTree) -> list[Label]:
        labels: list[Label] = []
        before = 0
        for depth, lowest, own_chain in gaps(tree):
            shared = (str(depth - before), lowest.label) if lowest else (LAST, "")
            labels.append((*shared, own_chain))
            before = depth
        return labels

    def chains_from_labels(self, labels: Sequence[Label]) -> tuple[list[Bracket], int]:
        nodes = []
        unclosed: list[tuple[int, str, int]] = []  # depth, category, start
        repairs = running = 0
        for word, (change, category, own_chain) in enumerate(labels):
            is_last = word == len(labels) - 1
            if (change == LAST) != is_last:
                repairs += 1
                running, change, category, own_chain = 0, "1", self.fallback_category, ""
            if own_chain:
                nodes.append(Bracket(own_chain, word, word + 1))
            running += 0 if is_last else int(change)
            depth = 0 if is_last else max(running, 1)
            start = word
            while unclosed and unclosed[-1][0] > depth:
                closed_depth, name, start = unclosed.pop()
                nodes.append(Bracket(name, start, word + 1))
                # A level that no gap stands at has no node.
                repairs += closed_depth - 1 > max(depth, unclosed[-1][0] if unclosed else 0)
            if is_last:
                break
            repairs += running < 1 or not category
            if not unclosed or unclosed[-1][0] < depth:
                unclosed.append((depth, category or self.fallback_category, start))
            else:
                repairs += category != unclosed[-1][1]
        return nodes, repairs

    def format_label(self, label: Label) -> str:
        return "@".join(part for part in label if part)
