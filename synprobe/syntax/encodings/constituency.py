"""What constituency encodings share: a (structure, category, unary chain) label."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self
from urllib.parse import unquote

from synprobe.syntax.bracket_files import escape_leaf
from synprobe.syntax.encodings.base import Encoding, Label
from synprobe.syntax.trees import Bracket, ConstituentTree, Sentence, in_preorder

UNKNOWN_TAG = "XX"
CHAIN_PATTERN = r"[^@~() \t]+(?:~[^@~() \t]+)*"
_QUOTED = str.maketrans({"%": "%25", "~": "%7E", "@": "%40"})  # these delimit a label's text


class Gap(NamedTuple):
    """What follows a word, in a tree whose unary chains are collapsed."""

    depth: int  # the nodes over both this word and the next; 0 after the last
    lowest: Bracket | None
    own_chain: str


@dataclass(frozen=True)
class ConstituencyEncoding(Encoding[ConstituentTree]):
    kind = "constituents"
    label_pattern: ClassVar[str]  # with a group for each part

    fallback_category: str = "S"  # for a node whose label names none

    @abstractmethod
    def chains_from_labels(self, labels: Sequence[Label]) -> tuple[list[Bracket], int]:
        """Nested nodes with distinct spans, one of them over all; and the repairs that took."""

    def adapted(self, training_trees: Sequence[ConstituentTree], *, factored: bool) -> Self:
        tops = Counter(tree.brackets[0].label for tree in training_trees if tree.brackets)
        commonest = tops.most_common(1)[0][0] if tops else self.fallback_category
        return replace(self, fallback_category=commonest.translate(_QUOTED))

    def tree_from_labels(
        self, labels: Sequence[Label], sentence: Sentence
    ) -> tuple[ConstituentTree, int]:
        chains, repairs = self.chains_from_labels(labels)
        brackets = in_preorder(
            Bracket(unquote(label), start, stop)
            for chain, start, stop in chains
            for label in chain.split("~")
        )
        bare = sentence.constituents or ConstituentTree(
            tuple(map(escape_leaf, sentence.words)), (UNKNOWN_TAG,) * len(labels), ()
        )
        return replace(bare, brackets=brackets), repairs

    def parse_label(self, text: str) -> Label:
        match = re.fullmatch(self.label_pattern, text)
        if match is None:
            raise ValueError(text)
        return match.groups("")


def gaps(tree: ConstituentTree) -> Iterator[Gap]:
    chains: dict[tuple[int, int], list[str]] = {}
    for label, start, stop in tree.brackets:
        chains.setdefault((start, stop), []).append(label.translate(_QUOTED))
    unopened = [Bracket("~".join(chains[s]), *s) for s in reversed(chains) if s[1] - s[0] > 1]
    shared: list[Bracket] = []
    for word in range(len(tree.leaves)):
        while shared and shared[-1].stop == word + 1:
            shared.pop()
        while unopened and unopened[-1].start == word:
            shared.append(unopened.pop())
        own_chain = "~".join(chains.get((word, word + 1), ()))
        yield Gap(len(shared), shared[-1] if shared else None, own_chain)
