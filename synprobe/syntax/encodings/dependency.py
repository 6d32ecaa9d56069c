"""What dependency encodings share: a (structure, relation) label, and the repair of trees."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from synprobe.syntax.encodings.base import Encoding, Label
from synprobe.syntax.trees import DependencyTree, Sentence, cycle_entries

ROOT = "root"
# Decoding finds the root by its relation, so a treebank's own name for it (ROOT, Pred)
# travels behind this prefix.
_RENAMED_ROOT = "root="

PartialHeads = list[int | None]


class DependencyEncoding(Encoding[DependencyTree]):
    """An encoding whose labels are (structure, relation).

    A subclass sets `name`, and defines `structures_from_heads` and `heads_from_structures`. This
    class adds the relation, and repairs missing heads, missing or extra roots, and cycles.
    """

    kind = "dependencies"
    parts = ("structure", "relation")
    separator: ClassVar[str] = "{}"
    structure_pattern: ClassVar[str] = r"\S+?"

    @abstractmethod
    def structures_from_heads(self, heads: Sequence[int]) -> list[str]:
        """A string for each word. Heads count words from 1, and the root's is 0."""

    @abstractmethod
    def heads_from_structures(
        self, structures: Sequence[str], labelled_root: Sequence[bool]
    ) -> tuple[PartialHeads, int]:
        """The heads that the structures give, and how many of their symbols had to be skipped."""

    def labels_from_tree(self, tree: DependencyTree) -> list[Label]:
        relations = [
            _RENAMED_ROOT + relation if head == 0 and relation != ROOT else relation
            for head, relation in zip(tree.heads, tree.relations, strict=True)
        ]
        return list(zip(self.structures_from_heads(tree.heads), relations, strict=True))

    def tree_from_labels(
        self, labels: Sequence[Label], sentence: Sentence
    ) -> tuple[DependencyTree, int]:
        labelled_root = [is_root_relation(label[1]) for label in labels]
        relations = [label[1].removeprefix(_RENAMED_ROOT) for label in labels]
        found, skipped = self.heads_from_structures([label[0] for label in labels], labelled_root)
        heads = _repair(found, relations, labelled_root)
        changed = sum(before != after for before, after in zip(found, heads, strict=True))
        return DependencyTree(tuple(heads), tuple(relations)), skipped + changed

    def format_label(self, label: Label) -> str:
        return self.separator.join(label)

    def parse_label(self, text: str) -> Label:
        match = re.fullmatch(f"({self.structure_pattern}){re.escape(self.separator)}(\\S+)", text)
        if match is None or not text.isprintable():
            raise ValueError(text)
        return match.groups()


def is_root_relation(relation: str) -> bool:
    """Whether a label's relation marks the root."""
    return relation == ROOT or relation.startswith(_RENAMED_ROOT)


def _repair(found: PartialHeads, relations: list[str], labelled_root: Sequence[bool]) -> list[int]:
    roots = [word for word, head in enumerate(found, start=1) if head == 0]
    roots = roots or [word for word, is_root in enumerate(labelled_root, start=1) if is_root]
    if not roots:
        roots = [1]
        relations[0] = ROOT
    root = roots[0]
    heads = [head or root for head in found]
    for word in roots:
        heads[word - 1] = root
    heads[root - 1] = 0
    for word in cycle_entries(heads):
        heads[word - 1] = root
    return heads
