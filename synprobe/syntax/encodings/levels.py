"""Constituents as the change in depth between neighbours (Gómez-Rodríguez and Vilares 2018)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import unquote

from synprobe.syntax.bracket_files import escape_leaf
from synprobe.syntax.encodings.base import Encoding, Label
from synprobe.syntax.trees import Bracket, ConstituentTree, Sentence, in_preorder

LAST = "NONE"
UNKNOWN_TAG = "XX"
_QUOTED = str.maketrans({"%": "%25", "~": "%7E", "@": "%40"})  # these delimit a label's text
_CHAIN = r"[^@~() \t]+(?:~[^@~() \t]+)*"


@dataclass(frozen=True)
class Levels(Encoding[ConstituentTree]):
    name = "levels"
    kind = "constituents"
    parts = ("depth", "category", "chain")

    fallback_category: str = "S"  # for a node whose label names none

    def adapted(self, training_trees: Sequence[ConstituentTree], *, factored: bool) -> Self:
        tops = Counter(tree.brackets[0].label for tree in training_trees if tree.brackets)
        commonest = tops.most_common(1)[0][0] if tops else self.fallback_category
        return replace(self, fallback_category=commonest.translate(_QUOTED))

    def labels_from_tree(self, tree: ConstituentTree) -> list[Label]:
        chains: dict[tuple[int, int], list[str]] = {}
        for label, start, stop in tree.brackets:
            chains.setdefault((start, stop), []).append(label.translate(_QUOTED))
        unopened = [span for span in reversed(chains) if span[1] - span[0] > 1]
        shared: list[tuple[int, int]] = []  # the nodes over both this word and the next
        labels: list[Label] = []
        for word in range(len(tree.leaves)):
            depth_before = len(shared)
            while shared and shared[-1][1] == word + 1:
                shared.pop()
            while unopened and unopened[-1][0] == word:
                shared.append(unopened.pop())
            own_chain = "~".join(chains.get((word, word + 1), ()))
            if shared:
                category = "~".join(chains[shared[-1]])
                labels.append((str(len(shared) - depth_before), category, own_chain))
            else:
                labels.append((LAST, "", own_chain))
        return labels

    def tree_from_labels(
        self, labels: Sequence[Label], sentence: Sentence
    ) -> tuple[ConstituentTree, int]:
        words = len(labels)
        nodes: list[tuple[str, int, int]] = []  # inner before outer
        unclosed: list[tuple[int, str, int]] = []  # depth, category, start
        repairs = running = 0
        for word, (change, category, own_chain) in enumerate(labels):
            is_last = word == words - 1
            if (change == LAST) != is_last:
                repairs += 1
                running, change, category, own_chain = 0, "1", self.fallback_category, ""
            if own_chain:
                nodes.append((own_chain, word, word + 1))
            running += 0 if is_last else int(change)
            depth = 0 if is_last else max(running, 1)
            start = word
            while unclosed and unclosed[-1][0] > depth:
                closed_depth, name, start = unclosed.pop()
                nodes.append((name, start, word + 1))
                # A level that no gap stands at has no node.
                repairs += closed_depth - 1 > max(depth, unclosed[-1][0] if unclosed else 0)
            if is_last:
                break
            repairs += running < 1 or not category
            if not unclosed or unclosed[-1][0] < depth:
                unclosed.append((depth, category or self.fallback_category, start))
            else:
                repairs += category != unclosed[-1][1]
        brackets = in_preorder(
            Bracket(unquote(label), start, stop)
            for chain, start, stop in nodes
            for label in chain.split("~")
        )
        bare = sentence.constituents or ConstituentTree(
            tuple(map(escape_leaf, sentence.words)), (UNKNOWN_TAG,) * words, ()
        )
        return replace(bare, brackets=brackets), repairs

    def format_label(self, label: Label) -> str:
        return "@".join(part for part in label if part)

    def parse_label(self, text: str) -> Label:
        match = re.fullmatch(rf"(?:{LAST}|(-?\d{{1,9}})@({_CHAIN}))(?:@({_CHAIN}))?", text)
        if match is None:
            raise ValueError(text)
        return match[1] or LAST, match[2] or "", match[3] or ""
