"""What every encoding provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, Self, TypeVar

from synprobe.syntax.trees import ConstituentTree, DependencyTree, Sentence, TreeKind

Label = tuple[str, ...]
TreeT = TypeVar("TreeT", DependencyTree, ConstituentTree)


class Encoding(ABC, Generic[TreeT]):
    name: ClassVar[str]
    kind: ClassVar[TreeKind]
    parts: ClassVar[tuple[str, ...]]

    @abstractmethod
    def labels_from_tree(self, tree: TreeT) -> list[Label]: ...

    @abstractmethod
    def tree_from_labels(self, labels: Sequence[Label], sentence: Sentence) -> tuple[TreeT, int]:
        """A valid tree from any labels, and the number of repairs that took."""

    def format_label(self, label: Label) -> str:
        return "{}".join(label)

    def parse_label(self, text: str) -> Label:
        """Raises ValueError if the text is no label of this encoding."""
        if len(label := tuple(text.split("{}"))) != len(self.parts):
            raise ValueError(text)
        return label

    def adapted(self, training_trees: Sequence[TreeT], *, factored: bool) -> Self:
        """The variant for a probe on these trees; `factored` if it predicts the parts apart."""
        return self
