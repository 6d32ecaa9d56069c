"""One softmax over a word's vector, perhaps behind a hidden layer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import padded_rows
from synprobe.probe.features import FeatureSource
from synprobe.probe.training.checkpoints import Weights
from synprobe.store.alignment import Indices

_LAYER_NAMES = ("hidden.", "")


@dataclass(frozen=True)
class Classifier:
    layers: Sequence[Tensor]  # each [outputs, inputs + 1]; the last column is the bias
    diagnostics: dict[str, Any] = field(default_factory=dict)

    def logits(self, rows: Tensor, drop: Callable[[Tensor], Tensor] = lambda rows: rows) -> Tensor:
        """[words, classes], with products in the rows' precision."""
        dtype = rows.dtype
        for depth, layer in enumerate(self.layers):
            rows = drop(rows.relu()).to(dtype) if depth else rows
            rows = (rows @ layer[:, :-1].to(dtype).T).float() + layer[:, -1]
        return rows

    def weights(self, head: str) -> Weights:
        return {
            f"{head}.{name}{part}": values.detach().contiguous()
            for name, layer in zip(_LAYER_NAMES[-len(self.layers) :], self.layers, strict=True)
            for part, values in (("weight", layer[:, :-1]), ("bias", layer[:, -1]))
        }

    @classmethod
    def kept(cls, weights: Weights, head: str) -> Self:
        names = [head + "." + name for name in _LAYER_NAMES if f"{head}.{name}bias" in weights]
        return cls(
            [torch.column_stack([weights[f"{n}weight"], weights[f"{n}bias"]]) for n in names]
        )


@torch.no_grad()
def log_probabilities(
    classifiers: Sequence[Classifier], source: FeatureSource
) -> Iterator[tuple[Indices, list[np.ndarray]]]:
    """Per block: its sentences, and each classifier's [words, classes]."""
    for sentences, rows in source.blocks():
        padded = padded_rows([rows])
        logits = (classifier.logits(padded)[: len(rows)] for classifier in classifiers)
        yield sentences, [table.log_softmax(1).cpu().numpy() for table in logits]


def best_classes(classifiers: Sequence[Classifier], source: FeatureSource) -> Indices:
    """[classifiers, words], in the treebank's order."""
    best = np.empty((len(classifiers), len(source.alignment.words)), dtype=np.int64)
    for sentences, scores in log_probabilities(classifiers, source):
        best[:, source.alignment.words_of(sentences)] = [table.argmax(1) for table in scores]
    return best


def gold_log_probabilities(
    blocks: Iterator[tuple[Indices, list[np.ndarray]]],
    source: FeatureSource,
    targets: Sequence[Indices],
) -> np.ndarray:
    """[heads, words]; NaN where a word's class is none of the head's."""
    wanted = np.array(targets)
    found = np.empty(wanted.shape)
    for sentences, scores in blocks:
        words = source.alignment.words_of(sentences)
        for head, table in enumerate(scores):
            found[head, words] = table[np.arange(len(words)), wanted[head, words]]
    return np.where(wanted < 0, np.nan, found)
