"""The probe as the paper's equations write it, with a plain search and a plain training loop.

Nothing is folded, tabulated or shared, and the masks are written out per strategy. The fast code
is checked and timed against this.
"""

from bisect import bisect_right

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

SHIFT, REDUCE = 0, 1


def keys_and_values(network, states):
    projected = network.keys_and_values(states)
    start = network.start.expand(*projected.shape[:-2], 1, -1)
    return torch.cat([start, projected], dim=-2).chunk(2, dim=-1)


def attend(network, hidden, keys, values, hide=None):
    scores = (hidden @ network.query.weight) @ keys.mT / keys.shape[-1] ** 0.5
    if hide is not None:
        scores = scores.masked_fill(hide, -torch.inf)
    return torch.cat([scores.softmax(-1) @ values, hidden], dim=-1)


def mlp(readout, inputs, dropout=0.0):
    weight = torch.cat([readout.from_context.weight, readout.from_hidden.weight], dim=1)
    first = functional.linear(inputs, weight, readout.from_hidden.bias).relu()
    return functional.dropout(readout.second(functional.dropout(first, dropout)).relu(), dropout)


def token_log_probability(head, rows, token):
    group = bisect_right(head.bounds, token) - 1
    within = head.members[group](rows).log_softmax(-1)[:, token - head.bounds[group]]
    return head.classes(rows).log_softmax(-1)[:, group] + within


def legal(strategy, ns, count, last, remaining):
    """`count` is the number of open nodes, or for bottom-up the stack's size."""
    start, after_nt = last < 0, last > REDUCE
    if strategy == "top-down":
        opens = (((count > 0) | start) & (remaining > 0))[:, None].expand(-1, len(ns))
        shift = count > 0 if remaining else (count == 0) & ~start
        reduce = (count > 0) & ~after_nt & ((count > 1) | (remaining == 0))
    elif strategy == "left-corner":
        opens = (~start & ~after_nt)[:, None].expand(-1, len(ns))
        shift = (count > 0) | start if remaining else (count == 0) & (last == REDUCE)
        reduce = count > 0
    else:
        opens = (ns <= count[:, None]) & ~after_nt[:, None]
        shift = ~after_nt if remaining else (count == 1) & (last == REDUCE)
        reduce = after_nt
    return torch.cat([shift[:, None], reduce[:, None], opens], dim=1)


@torch.no_grad()
def plain_search(network, vocabulary, strategy, states, tokens, beam, limits, *, prune=True):
    """The best derivation and its score. Without `prune`, every round up to the limit is run."""
    device = states.device
    keys, values = keys_and_values(network, states)
    ns = torch.tensor([action.n for action in vocabulary.actions[2:]], device=device)
    change = [1, 0, *(1 - ns)] if strategy == "bottom-up" else [0, -1, *[1] * len(ns)]
    change = torch.tensor(change, device=device)
    weights = [
        getattr(network.lstm, f"{kind}_{of}_l0")
        for kind in ("weight", "bias")
        for of in ("ih", "hh")
    ]

    def advance(hypotheses, actions, scores):
        _, hidden, cell, count, history = hypotheses
        hidden, cell = torch.lstm_cell(network.embedding(actions), (hidden, cell), *weights)
        history = torch.cat([history, actions[:, None]], dim=1)
        return [scores, hidden, cell, count + change[actions], history]

    zeros = torch.zeros(1, network.lstm.hidden_size, device=device)
    first = torch.tensor([vocabulary.no_action], device=device)
    hidden, cell = torch.lstm_cell(network.embedding(first), (zeros, zeros), *weights)
    alive = [zeros[:, 0], hidden, cell, first * 0, torch.full((1, 1), -1, device=device)]

    def rounds(alive, pool, position, token, *, may_wrap):
        remaining = len(states) - position
        size = beam.pool if remaining else 1
        for _ in range(limits[remaining == 0] + 1):
            score, hidden, _, count, history = alive
            inputs = attend(network, hidden, keys[: position + 1], values[: position + 1])
            totals = network.action_head(mlp(network.action_readout, inputs)).log_softmax(-1)
            allowed = legal(strategy, ns, count, history[:, -1], remaining)
            allowed[:, 2:] &= (ns != 1) | may_wrap
            totals = (totals + score[:, None]).masked_fill(~allowed, -torch.inf)
            shifted = totals[:, SHIFT].clone()
            if beam.joint:
                rows = mlp(network.token_readout, inputs)
                shifted += token_log_probability(network.token_head, rows, token)
            width = max(history.shape[1], pool[4].shape[1])
            offered = [shifted, *alive[1:]]
            for side in (pool, offered):
                side[4] = functional.pad(side[4], (width - side[4].shape[1], 0), value=-1)
            pool = [torch.cat(pair) for pair in zip(pool, offered, strict=True)]
            best = pool[0].topk(min(size, int(pool[0].isfinite().sum()))).indices
            pool = [field[best] for field in pool]

            totals[:, SHIFT] = -torch.inf
            bar = pool[0][-1] if prune and len(best) == size else -torch.inf
            scores, places = totals.flatten().topk(min(beam.size, int((totals > bar).sum())))
            if not len(scores):
                break
            parents, actions = places // totals.shape[1], places % totals.shape[1]
            alive = advance([field[parents] for field in alive], actions, scores)
        return pool

    for position, token in enumerate(tokens.tolist()):
        pool = [field[:0] for field in alive]
        if position == len(states) and strategy != "top-down":
            pool = rounds(alive, pool, position, token, may_wrap=False)
        pool = rounds(alive, pool, position, token, may_wrap=True)
        alive = advance(pool, torch.full_like(pool[3], SHIFT), pool[0])
    return [action for action in alive[4][0].tolist() if action >= 0], float(alive[0][0])


def padded_losses(network, sentences, examples, dropout=0.0):
    """Mean action and token loss of a batch, padded to its longest sentence."""
    device, none = sentences[0].device, network.action_head.out_features
    gold = [torch.from_numpy(example.actions) for example in examples]
    gold = pad_sequence(gold, batch_first=True, padding_value=none).to(device)
    previous = functional.pad(gold[:, :-1], (1, 0), value=none)
    hidden = network.lstm(network.embedding(previous))[0]
    keys, values = keys_and_values(network, pad_sequence(sentences, batch_first=True))
    hide = torch.arange(keys.shape[1], device=device) > (previous == SHIFT).cumsum(1)[..., None]
    inputs = attend(network, hidden, keys, values, hide)
    logits = network.action_head(mlp(network.action_readout, inputs, dropout))
    action_loss = functional.cross_entropy(logits.flatten(0, 1), gold.flatten(), ignore_index=none)
    tokens = np.concatenate([example.tokens for example in examples])
    rows = mlp(network.token_readout, inputs[gold == SHIFT], dropout)
    return action_loss, -network.token_head(rows, tokens).mean()


def plain_epoch(network, optimiser, members, examples, settings, generator):
    order = generator.permutation(len(members))
    for first in range(0, len(order), settings.batch_sentences):
        batch = [members[index] for index in order[first : first + settings.batch_sentences]]
        action_loss, token_loss = padded_losses(
            network, [rows for _, rows in batch], [examples[n] for n, _ in batch], settings.dropout
        )
        optimiser.zero_grad()
        (action_loss + settings.token_weight * token_loss).backward()
        optimiser.step()
