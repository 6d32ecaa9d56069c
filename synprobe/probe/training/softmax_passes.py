"""One pass of many softmaxes over a split: their losses, and gradients or hits. The work of each
block is a job of its own, and nothing here waits for the device."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import exponentiate, padded_rows, upload
from synprobe.probe.features import FeatureSource
from synprobe.store.alignment import Indices

UNSEEN = -1

Sums = tuple[Tensor, ...]
Work = Callable[["Stack", Tensor, Tensor], Sums]


def logits_of(slopes: Tensor, bias: Tensor, rows: Tensor) -> Tensor:
    """[classes, words], in float32."""
    return (slopes.to(rows.dtype) @ rows.T).float().add_(bias)


class Split:
    """A source, and each head's targets for it. These go to the device once, block by block."""

    def __init__(self, source: FeatureSource, targets: Sequence[Indices]) -> None:
        self._source = source
        self._targets = targets
        fits_short = max(classes.max(initial=0) for classes in targets) < 2**15
        self._dtype = np.int16 if fits_short else np.int32
        # One table, in the blocks' order. Many small ones would each pin a block's worth of heap.
        self._table: Tensor | None = None  # [heads, words]
        self._filled = 0
        self._places: dict[tuple[int, ...], Tensor] = {}

    def jobs(self, work: Work, stack: "Stack") -> Iterator[Callable[[], Sums]]:
        """`work` on each block, with the block's targets for the heads in the stack."""
        if stack.heads not in self._places:
            starts = [0, *accumulate(stack.sizes[:-1])]
            self._places[stack.heads] = upload(np.array([stack.heads, starts]), stack.bias.device)
        heads, stack.starts = self._places[stack.heads]
        if self._table is None:
            shape = len(self._targets), len(self._targets[0])
            self._table = upload(np.empty(shape, self._dtype), heads.device)
        stop = 0
        for sentences, rows in self._source.blocks():
            targets, stop = self._table[:, stop : stop + len(rows)], stop + len(rows)
            if stop > self._filled:
                words = self._source.alignment.words_of(sentences)
                table = np.array([classes[words] for classes in self._targets], self._dtype)
                targets.copy_(upload(table, rows.device))
                self._filled = stop
            stack.slopes = stack.slopes.to(rows.dtype)
            yield partial(_on_padded, work, stack, rows, targets.index_select(0, heads))


class Stack:
    """Some heads' weights, one below the other."""

    starts: Tensor  # each head's first row

    def __init__(self, heads: Sequence[int], sizes: list[int], slopes: Tensor, bias: Tensor):
        self.heads, self.sizes, self.slopes, self.bias = tuple(heads), sizes, slopes, bias


def _on_padded(work: Work, stack: Stack, rows: Tensor, targets: Tensor) -> Sums:
    rows = padded_rows([rows])
    if added := len(rows) - targets.shape[1]:
        targets = torch.nn.functional.pad(targets, (0, added), value=UNSEEN)
    return work(stack, rows, targets)


def loss_and_gradient(stack: Stack, rows: Tensor, targets: Tensor) -> Sums:
    """Each head's summed cross-entropy, and the gradients of all slopes and all biases."""
    logits = logits_of(stack.slopes, stack.bias, rows)
    losses, totals, right, seen = _exponentiate(logits, stack, targets)
    for part, factor in zip(logits.split(stack.sizes), seen / totals, strict=True):
        part.mul_(factor)
    logits.scatter_add_(0, right, -seen)
    return losses, logits.to(rows.dtype) @ rows, logits.sum(1)


def loss_and_hits(stack: Stack, rows: Tensor, targets: Tensor) -> Sums:
    """Each head's summed cross-entropy, and how many words it gets right."""
    logits = logits_of(stack.slopes, stack.bias, rows)
    hits = (best_classes(logits, stack.sizes) == targets).sum(1)
    return _exponentiate(logits, stack, targets)[0], hits


def best_classes(logits: Tensor, sizes: list[int]) -> Tensor:
    """[heads, words]."""
    return torch.stack([part.max(0).indices for part in logits.split(sizes)])


def _exponentiate(logits: Tensor, stack: Stack, targets: Tensor) -> Sums:
    """Turns logits into unnormalised probabilities. Returns each head's summed loss; and for each
    head and word their total, the right class's row, and 1 if there is one or else 0."""
    parts = logits.split(stack.sizes)
    for part in parts:
        part.sub_(part.amax(0))
    seen = (targets != UNSEEN).float()
    right = targets.clamp(min=0) + stack.starts[:, None]
    right_logits = logits.gather(0, right)
    # The floor keeps denormal numbers, which a CPU is slow on, out of the gradient's product.
    exponentiate(logits.clamp_(min=-50))
    totals = torch.stack([part.sum(0) for part in parts])
    return totals.log().sub_(right_logits).mul_(seen).sum(1), totals, right, seen
