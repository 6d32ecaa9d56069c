"""Head selection: the head's position minus the word's own (Strzyz et al. 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from synprobe.syntax.encodings.dependency import DependencyEncoding, PartialHeads
from synprobe.syntax.trees import DependencyTree

ROOT_STRUCTURE = "root"


@dataclass(frozen=True)
class Relative(DependencyEncoding):
    name = "relative"
    separator = "_"
    structure_pattern = rf"[+-]?\d{{1,9}}|{ROOT_STRUCTURE}"

    one_root_label: bool = False  # otherwise the root's label is its offset to position 0

    def adapted(self, training_trees: Sequence[DependencyTree], *, factored: bool) -> Self:
        return replace(self, one_root_label=factored)

    def structures_from_heads(self, heads: Sequence[int]) -> list[str]:
        return [
            ROOT_STRUCTURE if head == 0 and self.one_root_label else f"{head - word:+d}"
            for word, head in enumerate(heads, start=1)
        ]

    def heads_from_structures(
        self, structures: Sequence[str], labelled_root: Sequence[bool]
    ) -> tuple[PartialHeads, int]:
        heads: PartialHeads = []
        for word, offset in enumerate(structures, start=1):
            head = 0 if offset == ROOT_STRUCTURE else word + int(offset)
            heads.append(head if 0 <= head <= len(structures) else None)
        return heads, 0
