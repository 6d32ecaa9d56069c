"""From predicted distances to trees, and to their correlation with the gold distances."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from synprobe.probe.structural.pairs import Pairs

CORRELATED_LENGTHS = range(5, 51)


def spanning_heads(pairs: Pairs, roots: Tensor, leaves: Tensor | None = None) -> list[list[int]]:
    """Each sentence's minimum spanning tree, pointing away from its root, by Prim's algorithm.
    Words marked in `leaves` join last, so they never link two others."""
    costs = pairs.predicted.masked_fill(~pairs.real, 0)
    if leaves is not None:
        costs += (2 * costs.max() + 1) * (leaves[:, :, None].float() + leaves[:, None])
    sentences = torch.arange(len(costs), device=costs.device)
    outside = pairs.real[:, 0].clone()
    nearest = torch.full_like(costs[:, 0], torch.inf)
    heads = torch.zeros_like(nearest, dtype=torch.int64)
    latest = roots
    for _ in range(costs.shape[1] - 1):
        outside[sentences, latest] = False
        offered = costs[sentences, latest]
        closer = (offered < nearest) & outside
        nearest = torch.where(closer, offered, nearest)
        heads = torch.where(closer, latest[:, None] + 1, heads)
        latest = nearest.masked_fill(~outside, torch.inf).argmin(1)
    return [
        row[:length] for row, length in zip(heads.tolist(), pairs.lengths.tolist(), strict=True)
    ]


def rank_correlations(pairs: Pairs) -> list[float]:
    """Per sentence, the mean over its words of Spearman's correlation between the predicted
    and gold distances to every word."""
    middle = (pairs.lengths[:, None, None] - 1) / 2
    found, wanted = (
        (_ranks(table.masked_fill(~pairs.real, torch.inf)) - middle) * pairs.real
        for table in (pairs.predicted, pairs.gold)
    )
    of_words = torch.nn.functional.cosine_similarity(found, wanted, dim=2)
    means: list[float] = (of_words.sum(1) / pairs.lengths).tolist()
    return means


def distance_correlation(correlations: Sequence[float], lengths: Sequence[int]) -> float | None:
    """DSpr: averaged for each sentence length from 5 to 50, then over those lengths."""
    of_sentences, words = np.array(correlations), np.array(lengths)
    means = [of_sentences[words == n].mean() for n in CORRELATED_LENGTHS if n in words]
    return 100 * float(np.mean(means)) if means else None


def _ranks(values: Tensor) -> Tensor:
    """From 0, with ties at their mean."""
    ordered = values.sort(-1).values
    below, up_to = (torch.searchsorted(ordered, values, right=right) for right in (False, True))
    return (below + up_to - 1) / 2
