"""The structural probe, and its labelled form DepProbe (Müller-Eberstein et al. 2022)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from synprobe.probe.distance_trees import distance_correlation, rank_correlations, spanning_heads
from synprobe.probe.features import FeatureSource
from synprobe.probe.structural import Pairs, all_pairs, tree_distances
from synprobe.probe.training.logistic import UNSEEN, Head, logit_blocks
from synprobe.syntax.metrics import is_punctuation
from synprobe.syntax.trees import DependencyTree, Sentence

_UNLABELLED = "dep"


@dataclass(frozen=True, kw_only=True)
class TreeReading:
    trees: dict[str, list[DependencyTree]]  # by probe
    correlation: float | None


class TreeTask:
    """A treebank's distances and relations, and how a probe's outputs become trees again."""

    def __init__(self, splits: Mapping[str, Sequence[Sentence]]) -> None:
        self.gold: dict[str, list[DependencyTree]] = {
            split: [sentence.tree("dependencies") for sentence in sentences]
            for split, sentences in splits.items()
        }
        self.distances = {
            split: [tree_distances(tree.heads) for tree in trees]
            for split, trees in self.gold.items()
        }
        # The root is known by its head, whatever the treebank calls its relation.
        labels = {
            split: [(h == 0, r) for t in trees for h, r in zip(t.heads, t.relations, strict=True)]
            for split, trees in self.gold.items()
        }
        self._classes = sorted({*labels["train"]})
        number = {label: index for index, label in enumerate(self._classes)}
        train, dev = (
            np.array([number.get(label, UNSEEN) for label in labels[split]])
            for split in ("train", "dev")
        )
        self.relations = Head(classes=len(number), train=train, dev=dev)

    def read(
        self, split: str, source: FeatureSource, weights: Tensor, relations: Tensor | None
    ) -> TreeReading:
        """The structural probe's trees; and DepProbe's too, given a fitted relation head."""
        gold = self.gold[split]
        labels = None if relations is None else self._labels(relations, source)
        plain, labelled = {}, {}
        correlations: dict[int, float] = {}
        for pairs in all_pairs(weights, source, self.distances[split]):
            marks = [list(map(is_punctuation, gold[n].relations)) for n in pairs.numbers]
            leaves = _padded(marks, pairs, 1.0) > 0
            found = spanning_heads(pairs, leaves.int().argmin(1), leaves)
            for number, heads in zip(pairs.numbers, found, strict=True):
                names = tuple(_UNLABELLED if head else "root" for head in heads)
                plain[number] = DependencyTree(tuple(heads), names)
            correlations |= dict(zip(pairs.numbers, rank_correlations(pairs), strict=True))
            if labels is not None:
                rootness = _padded([labels[n][0] for n in pairs.numbers], pairs, -np.inf)
                found = spanning_heads(pairs, rootness.argmax(1))
                for number, heads in zip(pairs.numbers, found, strict=True):
                    labelled[number] = self._labelled(heads, *labels[number][1:])
        order = range(len(gold))
        return TreeReading(
            trees={
                probe: [trees[number] for number in order]
                for probe, trees in (("structural", plain), ("depprobe", labelled))
                if trees
            },
            correlation=distance_correlation(
                [correlations[number] for number in order], [len(tree.heads) for tree in gold]
            ),
        )

    def _labels(self, relations: Tensor, source: FeatureSource) -> list[np.ndarray]:
        """Per sentence, three rows: each word's log-probability of being the root, its best
        class as a dependent, and its best as the root."""
        is_root = torch.tensor([root for root, _ in self._classes], device=relations.device)
        table = relations.new_zeros(3, len(source.alignment.words))
        for words, _, logits in logit_blocks(relations, source):
            as_root, as_dependent = (
                logits.log_softmax(0).masked_fill(excluded[:, None], -torch.inf)
                for excluded in (~is_root, is_root)
            )
            table[:, words] = torch.stack(
                [as_root.logsumexp(0), as_dependent.argmax(0), as_root.argmax(0)]
            )
        return np.split(table.cpu().numpy(), source.alignment.first_words[1:], axis=1)

    def _labelled(
        self, heads: Sequence[int], as_dependent: np.ndarray, as_root: np.ndarray
    ) -> DependencyTree:
        numbers = np.where(np.array(heads) == 0, as_root, as_dependent).astype(int)
        return DependencyTree(tuple(heads), tuple(self._classes[n][1] for n in numbers))


def _padded(rows: Sequence[Sequence[float] | np.ndarray], pairs: Pairs, fill: float) -> Tensor:
    table = pairs.gold.new_full(pairs.gold.shape[:2], fill)
    table.view(-1)[pairs.places] = table.new_tensor(np.concatenate(rows))
    return table
