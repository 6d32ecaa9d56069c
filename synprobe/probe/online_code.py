"""Online-code description length (Voita and Titov 2020).

The training labels are sent in growing blocks, each coded by a probe fitted on those before it.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch

from synprobe.probe.features import CachedFeatures, FeatureSource
from synprobe.probe.training.logistic import UNSEEN, Fit, Head, logit_blocks
from synprobe.store.alignment import Indices

SHARES = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0)
# A prefix may lack a class, which must still have a finite code: each gets half a count.
_PSEUDO_COUNT = 0.5


def online_code(
    heads: Sequence[Head],
    train: CachedFeatures,
    fit: Callable[[Sequence[Head], FeatureSource], list[Fit]],
    seed: int,
) -> tuple[list[int], list[list[float]]]:
    """The words in each block, and each head's bits for every block but the first."""
    order = np.random.default_rng(seed).permutation(len(train.alignment.sentences))
    ends = sorted({max(1, round(share * len(order))) for share in SHARES})
    bits: list[list[float]] = [[] for _ in heads]
    for sent, end in pairwise(ends):
        known, block = np.sort(order[:sent]), np.sort(order[sent:end])
        words, coming = (train.alignment.words_of(sentences) for sentences in (known, block))
        numbers = [_numbers_among(head, words) for head in heads]
        narrowed = [
            Head(classes=number.max() + 1, train=number[head.train[words]], dev=number[head.dev])
            for head, number in zip(heads, numbers, strict=True)
        ]
        fits = fit(narrowed, train.select(known))
        source = train.select(block)
        for head, number, found, total in zip(heads, numbers, fits, bits, strict=True):
            chances = _probabilities(found.weights, source, number[head.train[coming]])
            smoothed = len(words) * chances + _PSEUDO_COUNT
            total.append(-np.log2(smoothed / (len(words) + _PSEUDO_COUNT * head.classes)).sum())
    sizes = [int(train.alignment.word_counts[order[a:b]].sum()) for a, b in pairwise([0, *ends])]
    return sizes, bits


def _numbers_among(head: Head, words: Indices) -> Indices:
    """New numbers for the classes that these words have. The added last entry keeps UNSEEN."""
    numbers = np.full(head.classes + 1, UNSEEN)
    present = np.unique(head.train[words])
    numbers[present] = np.arange(len(present))
    return numbers


def _probabilities(weights: torch.Tensor, source: FeatureSource, classes: Indices) -> np.ndarray:
    targets = torch.from_numpy(classes).to(weights.device)
    chances = weights.new_zeros(len(classes))
    for words, _, logits in logit_blocks(weights, source):
        chances[words] = logits.softmax(0).gather(0, targets[words].clamp(min=0)[None])[0]
    return np.where(classes == UNSEEN, 0, chances.cpu().double().numpy())
