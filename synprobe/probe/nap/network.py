"""The probe: an LSTM over actions attends to the prefix, and two MLPs read the result.

Training and search both run these modules, in one folded form: the query map is applied to the
keys, and each MLP's context half to the values, once per token and not once per action.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from synprobe.probe.nap.data import SHIFT_ID, Example
from synprobe.specs.probing import NapSize

Dropout = Callable[[Tensor], Tensor]


def _no_dropout(rows: Tensor) -> Tensor:
    return rows


class Memory(NamedTuple):
    """[sentences, 1 + tokens, width] each. Position 0 is the learned start vector."""

    keys: Tensor
    action_values: Tensor
    token_values: Tensor

    def attention(self, hidden: Tensor, hide: Tensor | None = None) -> Tensor:
        """[sentences, queries, positions] weights for `hidden`, [sentences, queries, width]."""
        scores = (hidden @ self.keys.mT).float()
        return (scores if hide is None else scores.masked_fill(hide, -torch.inf)).softmax(-1)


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

    def forward(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """log P(tokens), [rows]."""
        bounds = tokens.new_tensor(self.bounds)
        classes = torch.bucketize(tokens, bounds[1:], right=True)
        places = tokens - bounds[classes]
        sizes = classes.bincount(minlength=len(self.members)).tolist()
        of_class = _log_probability(self.classes(rows), classes)
        if len(rows) in sizes:
            return of_class + _log_probability(self.members[sizes.index(len(rows))](rows), places)
        order = classes.argsort(stable=True)
        groups = zip(
            rows.index_select(0, order).split(sizes), places[order].split(sizes), strict=True
        )
        within = [
            _log_probability(layer(group), targets)
            for layer, (group, targets) in zip(self.members, groups, strict=True)
            if len(group)
        ]
        return of_class.index_add(0, order, torch.cat(within))


def _log_probability(logits: Tensor, targets: Tensor) -> Tensor:
    return -nn.functional.cross_entropy(logits.float(), targets, reduction="none")


class Network(nn.Module):
    def __init__(
        self, size: NapSize, *, width: int, actions: int, tokens: int, token_classes: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(actions + 1, size.embedding)  # the last is `no_action`
        self.lstm = nn.LSTM(size.embedding, size.lstm, batch_first=True)
        self.start = nn.Parameter(torch.randn(2 * size.attention) * 0.1)
        self.keys_and_values = nn.Linear(width, 2 * size.attention, bias=False)
        self.query = nn.Linear(size.attention, size.lstm, bias=False)  # transposed: acts on keys
        self.action_readout = Readout(size)
        self.token_readout = Readout(size)
        self.action_head = nn.Linear(size.mlp[1], actions)
        self.token_head = TokenHead(size.mlp[1], tokens, token_classes)

    def memory(self, sentences: Sequence[Tensor]) -> Memory:
        projected = self.keys_and_values(torch.cat(list(sentences))).float()
        padded = pad_sequence(list(projected.split([len(s) for s in sentences])), batch_first=True)
        start = self.start.expand(len(sentences), 1, -1)
        keys, values = torch.cat([start, padded], dim=1).chunk(2, dim=-1)
        return Memory(
            self.query(keys) * keys.shape[-1] ** -0.5,
            self.action_readout.from_context(values),
            self.token_readout.from_context(values),
        )

    def action_log_probabilities(
        self, folded_context: Tensor, hidden: Tensor, drop: Dropout = _no_dropout
    ) -> Tensor:
        logits: Tensor = self.action_head(self.action_readout(folded_context, hidden, drop))
        return logits.float().log_softmax(-1)

    def token_log_probability(
        self, folded_context: Tensor, hidden: Tensor, tokens: Tensor, drop: Dropout = _no_dropout
    ) -> Tensor:
        found: Tensor = self.token_head(self.token_readout(folded_context, hidden, drop), tokens)
        return found

    def forward(
        self, sentences: Sequence[Tensor], examples: Sequence[Example], drop: Dropout = _no_dropout
    ) -> tuple[Tensor, Tensor]:
        """Teacher-forced log-probabilities of the known actions, and of the tokens, end to end."""
        no_action, device = self.action_head.out_features, self.start.device
        gold = _padded([example.actions for example in examples], no_action, device)
        previous = nn.functional.pad(gold[:, :-1], (1, 0), value=no_action)
        with torch.autocast(device.type, enabled=False):
            hidden = self.lstm(self.embedding(previous))[0].contiguous()
        memory = self.memory(sentences)
        # An action sees the tokens shifted before it, and never the one that it shifts.
        shifted = (previous == SHIFT_ID).cumsum(1)
        positions = torch.arange(memory.keys.shape[1], device=device)
        weights = memory.attention(hidden, hide=positions > shifted[..., None])

        known = gold != no_action
        of_actions = self.action_log_probabilities(
            (weights @ memory.action_values).flatten(0, 1), hidden.flatten(0, 1), drop
        ).gather(1, (gold * known).view(-1, 1))[known.flatten(), 0]

        steps = _padded([np.flatnonzero(e.actions == SHIFT_ID) for e in examples], 0, device)
        at_shifts = weights.gather(1, steps[..., None].expand(-1, -1, len(positions)))
        tokens = _padded([example.tokens for example in examples], -1, device).flatten()
        real = (tokens >= 0).nonzero()[:, 0]
        shifts = (gold == SHIFT_ID).flatten().nonzero()[:, 0]
        of_tokens = self.token_log_probability(
            (at_shifts @ memory.token_values).flatten(0, 1).index_select(0, real),
            hidden.flatten(0, 1).index_select(0, shifts),
            tokens[real],
            drop,
        )
        return of_actions, of_tokens


def _padded(rows: Sequence[np.ndarray], fill: int, device: torch.device) -> Tensor:
    table = np.full((len(rows), max(map(len, rows))), fill, dtype=np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(table).to(device)
