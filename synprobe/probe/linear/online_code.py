"""Online-code description length (Voita and Titov 2020).

The training labels are sent in growing blocks, each coded by a probe fitted on those before it.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from synprobe.probe.features import Data
from synprobe.probe.linear.classifier import gold_log_probabilities, log_probabilities
from synprobe.probe.linear.fit import Fitter, head_key
from synprobe.probe.linear.trained import LinearProbe
from synprobe.probe.training.logistic import UNSEEN, Head
from synprobe.store.alignment import Indices
from synprobe.store.results import DescriptionLength

SHARES = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0)
# A prefix may lack a class, which must still have a finite code: each gets half a count.
_PSEUDO_COUNT = 0.5


def description_lengths(
    probes: Sequence[LinearProbe], splits: Mapping[str, Data], seed: int
) -> list[DescriptionLength]:
    """For probes that were fitted in one way."""
    train, dev = splits["train"], splits["dev"]
    of_probes = [probe.classes.heads(train.text, dev.text) for probe in probes]
    distinct = {head_key(head): head for heads in of_probes for head in heads}
    fitter = Fitter(probes[0].settings, train, dev, probes[0].resources)
    coded = dict(zip(distinct, online_code([*distinct.values()], fitter, seed), strict=True))
    lengths = []
    for probe, heads in zip(probes, of_probes, strict=True):
        uniform = math.log2(max(sum(map(bool, probe.classes.labels(train.text).distinct)), 2))
        codes = np.array([coded[head_key(head)] for head in heads])
        words, bits = codes[0, :, 0].astype(int).tolist(), codes[:, :, 1].sum(0).tolist()
        bits[0] = words[0] * uniform
        lengths.append(
            DescriptionLength(
                kbits=sum(bits) / 1000,
                uniform_kbits=sum(words) * uniform / 1000,
                compression=sum(words) * uniform / sum(bits),
                blocks=list(zip(words, bits, strict=True)),
            )
        )
    return lengths


def online_code(heads: Sequence[Head], fitter: Fitter, seed: int) -> list[list[tuple[int, float]]]:
    """For each head, the words and bits of every block. The first's bits are left at 0."""
    train = fitter.vectors
    order = np.random.default_rng(seed).permutation(len(train.alignment.sentences))
    ends = sorted({max(1, round(share * len(order))) for share in SHARES})
    first = train.alignment.words_of(order[: ends[0]])
    codes = [[(int((head.train[first] != UNSEEN).sum()), 0.0)] for head in heads]
    for sent, end in pairwise(ends):
        known, block = np.sort(order[:sent]), np.sort(order[sent:end])
        words, coming = (train.alignment.words_of(sentences) for sentences in (known, block))
        numbers = [_numbers_among(head, words) for head in heads]
        narrowed = [
            Head(classes=number.max() + 1, train=number[head.train[words]], dev=number[head.dev])
            for head, number in zip(heads, numbers, strict=True)
        ]
        fitted = [index for index, head in enumerate(narrowed) if head.classes]
        chances = np.zeros((len(heads), len(coming)))
        if fitted:
            fits = fitter.fit([narrowed[index] for index in fitted], part=train.select(known))
            source = train.select(block)
            targets = [numbers[index][heads[index].train[coming]] for index in fitted]
            nats = gold_log_probabilities(log_probabilities(fits, source), source, targets)
            chances[fitted] = np.nan_to_num(np.exp(nats))
        for head, of_head, code in zip(heads, chances, codes, strict=True):
            seen = sum(count for count, _ in code)
            smoothed = seen * of_head[head.train[coming] != UNSEEN] + _PSEUDO_COUNT
            bits = -np.log2(smoothed / (seen + _PSEUDO_COUNT * head.classes)).sum()
            code.append((len(smoothed), float(bits)))
    return codes


def _numbers_among(head: Head, words: Indices) -> Indices:
    """New numbers for the classes that these words have. The added last entry keeps UNSEEN."""
    numbers = np.full(head.classes + 1, UNSEEN)
    present = np.setdiff1d(head.train[words], UNSEEN)
    numbers[present] = np.arange(len(present))
    return numbers
