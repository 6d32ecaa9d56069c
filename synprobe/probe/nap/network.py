"""The probe: an LSTM over actions attends to the prefix, and two MLPs read the result.

Training and search both run these modules, in one folded form: the query map is applied to the
keys, and each MLP's context half to the values, once per token and not once per action.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.hardware import upload
from synprobe.probe.nap.data import SHIFT_ID, Example
from synprobe.probe.nap.layout import filled, rounded
from synprobe.probe.nap.settings import NapSize
from synprobe.store.alignment import Indices

Dropout = Callable[[Tensor], Tensor]

_MOST_LOGITS = 2**22  # of tokens, at one time


def _no_dropout(rows: Tensor) -> Tensor:
    return rows


class Memory(NamedTuple):
    """[sentences, 1 + tokens, width] each. Position 0 is the learned start vector, and so
    is all padding."""

    keys: Tensor
    action_values: Tensor
    token_values: Tensor

    def attention(self, hidden: Tensor, hide: Tensor) -> Tensor:
        """[sentences, queries, positions] weights for `hidden`, [sentences, queries, width]."""
        scores = (hidden @ self.keys.mT).float()
        return scores.masked_fill_(hide, -torch.inf).softmax(-1).to(self.keys.dtype)


class Readout(nn.Module):
    """An MLP over [context, hidden], up to its last hidden layer."""

    def __init__(self, size: NapSize) -> None:
        super().__init__()
        self.from_context = nn.Linear(size.attention, size.mlp[0], bias=False)
        self.from_hidden = nn.Linear(size.lstm, size.mlp[0])
        self.second = nn.Linear(*size.mlp)

    def forward(self, folded_context: Tensor, hidden: Tensor, drop: Dropout) -> Tensor:
        first = self.from_hidden(hidden).add_(folded_context).relu_()
        return drop(self.second(drop(first)).relu_())


class TokenHead(nn.Module):
    """P(class) P(token | class). The target is known, so one class's rows are enough.
    With one class it is a flat softmax."""

    def __init__(self, width: int, tokens: int, classes: int) -> None:
        super().__init__()
        # Tokens come commonest first, and the classes that are used most are the smallest.
        self.bounds = sorted(
            {round(tokens * (index / classes) ** 2) for index in range(classes + 1)}
        )
        self.members = nn.ModuleList(nn.Linear(width, b - a) for a, b in pairwise(self.bounds))
        self.classes = nn.Linear(width, len(self.members))

    def forward(self, rows: Tensor, tokens: Indices) -> Tensor:
        """log P(tokens), [rows]."""
        classes = np.searchsorted(self.bounds[1:], tokens, side="right")
        order = classes.argsort(kind="stable")
        places = (tokens - np.array(self.bounds)[classes])[order]
        sizes = np.bincount(classes, minlength=len(self.members))
        sent_classes, sent_order, targets = upload(np.stack([classes, order, places]), rows.device)
        of_class = _log_probability(self.classes(rows), sent_classes)
        if len(rows) not in sizes:
            rows = rows.index_select(0, sent_order)
        within, present = [], np.flatnonzero(sizes).tolist()
        groups = (part.split(sizes[present].tolist()) for part in (rows.float(), targets))
        # Many classes make many shapes, and in float32 no kernel is built for each.
        with nullcontext() if self.is_flat else torch.autocast(rows.device.type, enabled=False):
            for number, group, wanted in zip(present, *groups, strict=True):
                size = rounded(_MOST_LOGITS // (self.bounds[number + 1] - self.bounds[number]))
                for part, right in zip(group.split(size), wanted.split(size), strict=True):
                    within.append(_log_probability(self.members[number](part), right))
        return of_class.index_add(0, sent_order, torch.cat(within))

    @property
    def largest_class(self) -> int:
        return int(np.diff(self.bounds).max())

    @property
    def is_flat(self) -> bool:
        return len(self.members) == 1


def _log_probability(logits: Tensor, targets: Tensor) -> Tensor:
    return -nn.functional.cross_entropy(logits.float(), targets, reduction="none")


class Network(nn.Module):
    def __init__(
        self, size: NapSize, *, width: int, actions: int, tokens: int, token_classes: int
    ) -> None:
        super().__init__()
        self.size = size
        self.embedding = nn.Embedding(actions + 1, size.embedding)  # the last is `no_action`
        self.lstm = nn.LSTM(size.embedding, size.lstm, batch_first=True)
        self.start = nn.Parameter(torch.randn(2 * size.attention) * 0.1)
        self.keys_and_values = nn.Linear(width, 2 * size.attention, bias=False)
        self.query = nn.Linear(size.attention, size.lstm, bias=False)  # transposed: acts on keys
        self.action_readout = Readout(size)
        self.token_readout = Readout(size)
        self.action_head = nn.Linear(size.mlp[1], actions)
        self.token_head = TokenHead(size.mlp[1], tokens, token_classes)

    def reduced_products(self) -> list[nn.Linear]:
        """The layers that run in the hardware's precision."""
        exact = set() if self.token_head.is_flat else set(self.token_head.members)
        return [m for m in self.modules() if isinstance(m, nn.Linear) and m not in exact]

    def memory(self, sentences: Sequence[Tensor]) -> Memory:
        lengths = np.array([len(rows) for rows in sentences])
        total, width = int(lengths.sum()), sentences[0].shape[1]
        padding = sentences[0].new_zeros(rounded(total + 1) - total, width)
        projected = self.keys_and_values(torch.cat([*sentences, padding]))
        projected[total] = self.start
        keys, values = projected.chunk(2, dim=-1)
        folded = (
            self.query(keys) * keys.shape[-1] ** -0.5,
            self.action_readout.from_context(values),
            self.token_readout.from_context(values),
        )
        tokens = np.arange(-1, rounded(int(lengths.max()) + 1) - 1)
        real = (tokens >= 0) & (tokens < lengths[:, None])
        places = np.where(real, (lengths.cumsum() - lengths)[:, None] + tokens, total)
        rows = upload(places.ravel(), projected.device)
        return Memory(*(part.index_select(0, rows).unflatten(0, places.shape) for part in folded))

    def action_log_probabilities(
        self, folded_context: Tensor, hidden: Tensor, drop: Dropout = _no_dropout
    ) -> Tensor:
        logits: Tensor = self.action_head(self.action_readout(folded_context, hidden, drop))
        return logits.float().log_softmax(-1)

    def token_log_probability(
        self, folded_context: Tensor, hidden: Tensor, tokens: Indices, drop: Dropout = _no_dropout
    ) -> Tensor:
        found: Tensor = self.token_head(self.token_readout(folded_context, hidden, drop), tokens)
        return found

    def forward(
        self, sentences: Sequence[Tensor], examples: Sequence[Example], drop: Dropout = _no_dropout
    ) -> tuple[Tensor, Tensor]:
        """Teacher-forced log-probabilities of the known actions, and of the tokens, end to end."""
        no_action, device = self.action_head.out_features, self.start.device
        length = max(len(example.actions) for example in examples)
        gold = _padded([example.actions for example in examples], rounded(length, 8), no_action)
        previous = upload(np.pad(gold[:, :-1], [(0, 0), (1, 0)], constant_values=no_action), device)
        with torch.autocast(device.type, enabled=False):
            hidden = self.lstm(self.embedding(previous))[0]
        memory = self.memory(sentences)
        hidden = hidden.to(memory.keys.dtype).contiguous()
        # An action sees the tokens shifted before it, and never the one that it shifts.
        shifted = (previous == SHIFT_ID).cumsum(1)
        positions = torch.arange(memory.keys.shape[1], device=device)
        weights = memory.attention(hidden, hide=positions > shifted[..., None])

        def pick(grid: Tensor, cells: Indices) -> Tensor:
            return grid.flatten(0, 1).index_select(0, upload(cells, device))

        known = np.flatnonzero(gold != no_action)
        of_actions = self.action_log_probabilities(
            pick(weights @ memory.action_values, filled(known)), pick(hidden, filled(known)), drop
        ).gather(1, upload(gold.reshape(-1, 1)[known], device))[:, 0]

        shifts = np.flatnonzero(gold == SHIFT_ID)
        tokens = _padded([example.tokens for example in examples], len(positions), -1)
        real, steps = np.flatnonzero(tokens >= 0), np.zeros(tokens.size, np.int64)
        steps[real] = shifts
        at_shifts = pick(weights, steps).unflatten(0, tokens.shape)
        of_tokens = self.token_log_probability(
            pick(at_shifts @ memory.token_values, filled(real)),
            pick(hidden, filled(shifts)),
            tokens.ravel()[filled(real)],
            drop,
        )
        return of_actions, of_tokens[: len(real)]


def _padded(rows: Sequence[Indices], length: int, fill: int) -> Indices:
    table = np.full((len(rows), length), fill, dtype=np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table
