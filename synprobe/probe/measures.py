"""How predictions are scored and written. A family chooses one, and scores nothing itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from synprobe.syntax.analyses import analyse
from synprobe.syntax.metrics import Evaluation, evaluate, metric_name
from synprobe.syntax.tree_files import SUFFIXES, format_trees
from synprobe.syntax.trees import Sentence, TreeKind


@dataclass(frozen=True)
class Measure:
    """LAS for dependencies, and bracket F1 for constituents. Subclass it for another metric."""

    kind: TreeKind
    convention: str = "evalb"

    @property
    def name(self) -> str:
        """A record's `metric`. Only results with the same one are compared."""
        return metric_name(self.kind, self.convention)

    @property
    def suffix(self) -> str:
        """Of the file of predictions."""
        return SUFFIXES[self.kind][0]

    def wanted(self, gold: Sequence[Sentence]) -> list[Any]:
        """What a perfect probe would predict."""
        return [sentence.tree(self.kind) for sentence in gold]

    def evaluate(self, gold: Sequence[Sentence], predicted: Sequence[Any]) -> Evaluation:
        """The headline's counts for each sentence, and the related scores."""
        return evaluate(self.kind, self.wanted(gold), predicted, self.convention)

    def analyse(self, gold: Sequence[Sentence], predicted: Sequence[Any]) -> dict[str, Any]:
        """The score broken down, as by depth or relation."""
        return analyse(self.kind, self.wanted(gold), predicted, self.convention)

    def format(self, sentences: Sequence[Sentence], predicted: Sequence[Any]) -> str:
        """A file's text. Tags and other columns come from the sentences, where they have them."""
        trees = (
            replace(sentence.constituents, brackets=tree.brackets)
            if self.kind == "constituents" and sentence.constituents
            else tree
            for sentence, tree in zip(sentences, predicted, strict=True)
        )
        return format_trees(sentences, trees)
