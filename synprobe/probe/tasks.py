"""An encoding as classification: labels to class numbers, and class numbers back to trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from synprobe.errors import SynprobeError
from synprobe.probe.training.logistic import UNSEEN, Head
from synprobe.specs.probing import LinearRecipe
from synprobe.store.alignment import Indices
from synprobe.syntax.encodings import Encoding, Label
from synprobe.syntax.trees import Sentence


@dataclass(frozen=True, kw_only=True)
class Decoded:
    trees: list[Any]
    repaired: int  # trees, not repairs


class LabellingTask:
    def __init__(
        self,
        encoding: Encoding[Any],
        splits: Mapping[str, Sequence[Sentence]],
        recipe: LinearRecipe,
    ) -> None:
        self._splits = splits
        self.kind = encoding.kind
        self._encoding = encoding.adapted(self.gold("train"), factored=recipe.factored)
        distinct: dict[Label, Label] = {}  # one object for each label, not for each word
        self._labels = {
            split: [
                distinct.setdefault(label, label)
                for sentence in sentences
                for label in self._labels_of(sentence)
            ]
            for split, sentences in splits.items()
        }
        self.training_labels = len({*self._labels["train"]})
        parts = {name: slice(index, index + 1) for index, name in enumerate(encoding.parts)}
        self._classes: dict[str, list[Label]] = {}
        self.heads: dict[str, Head] = {}
        self.test_targets: list[Indices] = []
        for name, part in (parts if recipe.factored else {"label": slice(None)}).items():
            known = {label[part] for split in recipe.label_splits for label in self._labels[split]}
            self._classes[name] = sorted(known)
            number = {value: index for index, value in enumerate(self._classes[name])}
            targets = {
                split: np.array([number.get(label[part], UNSEEN) for label in labels])
                for split, labels in self._labels.items()
            }
            self.heads[name] = Head(classes=len(known), train=targets["train"], dev=targets["dev"])
            self.test_targets.append(targets["test"])
        self.unseen_rate = float(100 * np.equal(self.test_targets, UNSEEN).any(0).mean())

    def gold(self, split: str) -> list[Any]:
        return [sentence.tree(self.kind) for sentence in self._splits[split]]

    def decode(self, split: str, predicted: Sequence[Indices]) -> Decoded:
        """`predicted` holds the class of every word, for each head in order."""
        columns = [
            [classes[number] for number in numbers.tolist()]
            for classes, numbers in zip(self._classes.values(), predicted, strict=True)
        ]
        return self._decode(split, [sum(parts, ()) for parts in zip(*columns, strict=True)])

    def ceiling_trees(self, split: str) -> list[Any]:
        """What the gold labels decode to."""
        return self._decode(split, self._labels[split]).trees

    def _labels_of(self, sentence: Sentence) -> list[Label]:
        encoding = self._encoding
        labels = encoding.labels_from_tree(sentence.tree(self.kind))
        if len(labels) != len(sentence.words) or {*map(len, labels)} != {len(encoding.parts)}:
            raise SynprobeError(
                f"the encoding {encoding.name} must give each word one label, "
                f"a tuple of {len(encoding.parts)} part(s)"
            )
        return labels

    def _decode(self, split: str, labels: Sequence[Label]) -> Decoded:
        remaining = iter(labels)
        decoded = [
            self._encoding.tree_from_labels(list(islice(remaining, len(sentence.words))), sentence)
            for sentence in self._splits[split]
        ]
        return Decoded(
            trees=[tree for tree, _ in decoded], repaired=sum(count > 0 for _, count in decoded)
        )
