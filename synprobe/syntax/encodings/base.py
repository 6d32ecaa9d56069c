"""What every encoding provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar

from synprobe.errors import SynprobeError
from synprobe.syntax.trees import TREE_KINDS, ConstituentTree, DependencyTree, Sentence, TreeKind

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Label = tuple[str, ...]
Classes = Sequence[Sequence[Label]]  # for each head, the parts of a label that each class gives
Scores = Sequence["NDArray[np.float32]"]  # for each head, log-probabilities [words, classes]
TreeT = TypeVar("TreeT", DependencyTree, ConstituentTree)


class Encoding(ABC, Generic[TreeT]):
    """A way to write a tree as one label per word, and to read any labels as a tree.

    A subclass sets `name`, which results carry; `kind`, "dependencies" or "constituents"; and
    `parts`, the names of a label's parts, each of which `standard` predicts with its own softmax.
    It defines `labels_from_tree` and `tree_from_labels`, and may define `best_labels`.
    """

    name: ClassVar[str]
    kind: ClassVar[TreeKind]
    parts: ClassVar[tuple[str, ...]]

    @abstractmethod
    def labels_from_tree(self, tree: TreeT) -> list[Label]:
        """For each word, a tuple with a string for each of `parts`."""

    @abstractmethod
    def tree_from_labels(self, labels: Sequence[Label], sentence: Sentence) -> tuple[TreeT, int]:
        """A valid tree from any labels, and the number of repairs that took."""

    def best_labels(self, classes: Classes, scores: Scores) -> Sequence[Label] | None:
        """Optional: for one sentence, the most probable labels that are a tree; None if none are.

        `classes[h]` lists the labels of head h as tuples of parts: there is a head for each part,
        or one over whole labels. `scores[h]` holds its log-probabilities, [words, classes].
        An encoding of your own that does not define this is decoded greedily.
        """
        return None

    def format_label(self, label: Label) -> str:
        """The label as a file of labels spells it."""
        return "{}".join(label)

    def parse_label(self, text: str) -> Label:
        """Raises ValueError if the text is no label of this encoding."""
        if len(label := tuple(text.split("{}"))) != len(self.parts):
            raise ValueError(text)
        return label

    def adapted(self, training_trees: Sequence[TreeT], *, factored: bool) -> Self:
        """The variant for a probe on these trees; `factored` if it predicts the parts apart."""
        return self


def require_complete(encoding: object) -> None:
    """Refuse a user's encoding whose `name`, `kind` or `parts` is missing or unusable."""
    name, kind, parts = (getattr(encoding, field, None) for field in ("name", "kind", "parts"))
    has_parts = isinstance(parts, tuple | list) and all(isinstance(part, str) for part in parts)
    checks = {
        'a name, such as name = "mine"': isinstance(name, str) and name,
        'a kind: kind = "dependencies" or "constituents"': kind in TREE_KINDS,
        'distinct names for a label\'s parts, such as parts = ("head", "relation")': (
            has_parts and parts and len({*parts}) == len(parts)
        ),
    }
    if lacking := [what for what, is_met in checks.items() if not is_met]:
        raise SynprobeError(
            f"the encoding {type(encoding).__name__} needs {'; and '.join(lacking)}"
        )
