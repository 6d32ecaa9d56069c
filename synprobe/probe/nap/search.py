"""Word-synchronous beam search (Stern et al. 2017), over a batch of sentences at once.

At each token, rounds of structural actions keep the best `beam` hypotheses, and every SHIFT
competes for a pool. Hypotheses are flat rows, grouped by sentence, so few are computed in vain.
A round waits for the device twice: to count those that shift, and those that go on.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from synprobe.hardware import Hardware, upload
from synprobe.probe.nap.data import SHIFT_ID, Vocabulary
from synprobe.probe.nap.history import History
from synprobe.probe.nap.layout import Layout, filled, rounded
from synprobe.probe.nap.lstm_step import LstmStep
from synprobe.probe.nap.masks import Grammar, Stacks
from synprobe.probe.nap.memory import search_bytes
from synprobe.probe.nap.network import Dropout, Memory, Network
from synprobe.store.alignment import Indices

_DEAD = -torch.inf
_TILE_ROWS = 256


@dataclass(frozen=True, kw_only=True)
class Beam:
    size: int
    pool: int
    joint: bool  # whether SHIFT carries the token's log-probability


class Derivation(NamedTuple):
    actions: list[int]
    score: float
    finished: bool  # otherwise it is the best prefix of a search that got stuck


class _Hypotheses(NamedTuple):
    score: Tensor
    hidden: Tensor
    cell: Tensor
    stack: Tensor
    node: Tensor  # in the search's history

    def take(self, rows: Tensor) -> Self:
        return type(self)(*(field.index_select(0, rows) for field in self))


class Searcher:
    """A trained network, readied for search. Without a grammar, no action is masked."""

    def __init__(
        self, network: Network, vocabulary: Vocabulary, grammar: Grammar | None, hardware: Hardware
    ) -> None:
        self.vocabulary = vocabulary
        self.grammar = grammar
        self.hardware = hardware
        self.network = copy.deepcopy(network).requires_grad_(False).to(hardware.device)
        for layer in self.network.reduced_products():
            layer.forward = hardware.fixed_linear(layer.weight, layer.bias)  # type: ignore[method-assign,assignment]
        if hardware.is_cpu:
            for readout in (self.network.action_readout, self.network.token_readout):
                readout.forward = partial(_in_tiles, readout.forward)  # type: ignore[method-assign]
        self.step = LstmStep(self.network.embedding, self.network.lstm, hardware)

    def round_limits(self, tokens: int) -> tuple[int, int]:
        """Structural actions before a token, and before the end, where all must be closed."""
        return self.vocabulary.longest_run, 2 * (self.vocabulary.longest_final_run + tokens)

    def sentence_bytes(self, beam: Beam, tokens: int) -> int:
        """About the most that each sentence adds to a search whose longest has `tokens`."""
        return search_bytes(
            self.network.size,
            beam=beam.size,
            pool=beam.pool,
            tokens=tokens,
            actions=len(self.vocabulary.actions),
            rounds=self.vocabulary.longest_run,
        )

    @torch.inference_mode()
    def search(
        self, sentences: Sequence[Tensor], tokens: Sequence[Indices], beam: Beam
    ) -> list[list[Derivation]]:
        """Each sentence's final hypotheses, best first. With masks, just the best."""
        search = _Search(self, sentences, tokens, beam)
        return [search.pool(number, shifts) for number, shifts in enumerate(search.run())]

    @torch.inference_mode()
    def pools(
        self, sentences: Sequence[Tensor], tokens: Sequence[Indices], beam: Beam
    ) -> list[list[list[Derivation]]]:
        """Each sentence's hypotheses after 0, 1, 2, ... tokens, and last after its end. Where the
        search got stuck there are none."""
        search = _Search(self, sentences, tokens, beam)
        return [
            [search.pool(number, n) if n <= shifts else [] for n in range(len(tokens[number]) + 1)]
            for number, shifts in enumerate(search.run())
        ]


def _in_tiles(
    readout: Callable[..., Tensor], context: Tensor, hidden: Tensor, drop: Dropout
) -> Tensor:
    """A tile's first layer stays in a core's cache, and all tiles share one kernel."""
    tiles = zip(context.split(_TILE_ROWS), hidden.split(_TILE_ROWS), strict=True)
    return torch.cat([readout(*tile, drop) for tile in tiles])


class _Pool:
    """Each sentence's best hypotheses that shift a token, with the SHIFT not yet applied."""

    def __init__(self, room: Indices, like: _Hypotheses) -> None:
        self.counts = np.zeros_like(room)
        self._room = room
        self._last = upload(room[:, None] - 1, like.score.device)
        self._scores = like.score.new_full((len(room), int(room.max())), _DEAD)  # best first
        self._members = torch.zeros_like(self._scores, dtype=torch.int64)  # among the candidates
        self._candidates: list[_Hypotheses] = []
        # Scores only fall, so whatever is not above the bar can be dropped exactly.
        self.bar = self._scores[:, :1]

    def offer(self, candidates: _Hypotheses, layout: Layout) -> None:
        scores = layout.spread(candidates.score).masked_fill(layout.empty, _DEAD)
        rows = layout.row_in + sum(len(group.score) for group in self._candidates)
        self._scores, best = torch.cat([self._scores, scores], 1).topk(self._scores.shape[1])
        self._members = torch.cat([self._members, rows], 1).gather(1, best)
        self._candidates.append(candidates)
        self.counts = np.minimum(self.counts + layout.counts, self._room)
        self.bar = self._scores.gather(1, self._last)
        if sum(len(group.score) for group in self._candidates) > 6 * self._members.numel():
            self._candidates = [self._take(self._members.flatten())]
            self._members = torch.arange(best.numel(), device=best.device).view_as(best)

    def members(self) -> tuple[_Hypotheses, Layout]:
        layout = Layout(self.counts, self._members.device)
        return self._take(self._members[layout.sentence, layout.rank]), layout

    def _take(self, rows: Tensor) -> _Hypotheses:
        fields = zip(*self._candidates, strict=True)
        return _Hypotheses(*(torch.cat(parts).index_select(0, rows) for parts in fields))


class _Search:
    def __init__(
        self, searcher: Searcher, sentences: Sequence[Tensor], tokens: Sequence[Indices], beam: Beam
    ) -> None:
        self._searcher = searcher
        self._network = searcher.network
        self._device = searcher.hardware.device
        self._beam = beam
        self._memory = self._network.memory(sentences)
        self._tokens = tokens
        self._lengths = np.array([len(rows) for rows in sentences])
        self._limits = np.array([searcher.round_limits(len(rows)) for rows in sentences])
        self._stacks = Stacks(searcher.grammar) if searcher.grammar else None
        self._history = History()

    def run(self) -> list[int]:
        """How many tokens of each sentence were shifted, with its end."""
        layout = Layout(np.ones_like(self._lengths), self._device)
        alive = self._initial(layout)
        shifts = np.zeros_like(self._lengths)
        for position in range(self._lengths.max() + 1):
            pool = self._fill_pool(alive, layout, position)
            if not pool.counts.any():
                break
            members, held = pool.members()
            self._history.close_token(members.node, members.score, pool.counts)
            shifts += pool.counts > 0
            going = pool.counts * (self._lengths > position)
            if not going.any():
                break
            layout = Layout(going, self._device)
            alive = self._shifted(members, held.row_in[layout.sentence, layout.rank])
        self._trace = self._history.tracer()
        return [*shifts.tolist()]

    def pool(self, sentence: int, shifts: int) -> list[Derivation]:
        finished = bool(shifts > self._lengths[sentence])
        return [Derivation(*found, finished) for found in self._trace(sentence, shifts)]

    def _initial(self, layout: Layout) -> _Hypotheses:
        rows = layout.sentence
        zeros = torch.zeros(len(rows), self._network.lstm.hidden_size, device=self._device)
        first = torch.full_like(rows, self._searcher.vocabulary.no_action)
        hidden, cell = self._searcher.step(zeros, zeros, rows, first)
        stack = self._stacks.initial(len(rows)) if self._stacks else rows
        return _Hypotheses(zeros[:, 0], hidden, cell, stack, self._history.open_token(rows))

    def _shifted(self, pool: _Hypotheses, rows: Tensor) -> _Hypotheses:
        actions = torch.full_like(rows, SHIFT_ID)
        hidden, cell = self._searcher.step(pool.hidden, pool.cell, rows, actions)
        stack = pool.stack.index_select(0, rows)
        if self._stacks:
            stack = self._stacks.after_shift(self._stacks.keep_only(stack))
        return _Hypotheses(pool.score[rows], hidden, cell, stack, self._history.open_token(rows))

    def _fill_pool(self, alive: _Hypotheses, layout: Layout, position: int) -> _Pool:
        ending, grammar = self._lengths == position, self._searcher.grammar
        # With masks any finished hypothesis is a tree, so at the end the best one is the bar.
        pool = _Pool(np.where(ending & (grammar is not None), 1, self._beam.pool), alive)
        if grammar and grammar.can_wrap and ending.any():
            # A probe that does not expect the end can fill its beam with endless unary chains.
            # So trees are first closed without them, which also gives a bar that cuts them short.
            barred = upload(~ending[:, None, None], self._device) | grammar.wraps
            self._run_rounds(pool, alive, layout, position, barred)
        self._run_rounds(pool, alive, layout, position)
        return pool

    def _run_rounds(
        self,
        pool: _Pool,
        alive: _Hypotheses,
        layout: Layout,
        position: int,
        barred: Tensor | None = None,  # [sentences, 1, actions]
    ) -> None:
        memory = Memory(*(part[:, : rounded(position + 1)].contiguous() for part in self._memory))
        hidden_positions = torch.arange(memory.keys.shape[1], device=self._device) > position
        tokens = np.array([row[min(position, len(row) - 1)] for row in self._tokens])
        limits = np.where(self._lengths == position, self._limits[:, 1], self._limits[:, 0])
        remaining, limits = upload(np.stack([self._lengths - position, limits]), self._device)
        while True:
            weights = memory.attention(layout.spread(alive.hidden), hidden_positions)
            totals = self._network.action_log_probabilities(
                layout.gather(weights @ memory.action_values), alive.hidden
            )
            totals += alive.score[:, None]
            if self._stacks:
                legal = self._stacks.legal(alive.stack, remaining.index_select(0, layout.sentence))
                totals.masked_fill_(~legal, _DEAD)
            totals = layout.spread(totals).masked_fill_(layout.empty[..., None], _DEAD)
            if barred is not None:
                totals.masked_fill_(barred, _DEAD)

            shifting = totals[..., SHIFT_ID] > pool.bar
            counts = shifting.sum(1).cpu().numpy()
            if counts.any():
                few = Layout(counts, self._device)
                cells = few.find(shifting)
                shifters = alive._replace(score=layout.gather(totals[..., SHIFT_ID]))
                shifters = shifters.take(layout.row_in.flatten().index_select(0, cells))
                if self._beam.joint:
                    attention = few.spread(weights.flatten(0, 1).index_select(0, cells))
                    context = few.gather(attention @ memory.token_values)
                    shifters.score.add_(
                        self._network.token_log_probability(
                            context, shifters.hidden, filled(tokens.repeat(counts))
                        )
                    )
                pool.offer(shifters, few)

            totals[..., SHIFT_ID].fill_(_DEAD)
            bar = pool.bar.masked_fill(limits[:, None] <= 0, torch.inf)
            if not (expanded := self._expand(alive, layout, totals, bar)):
                return
            alive, layout = expanded
            limits = limits - 1

    def _expand(
        self, alive: _Hypotheses, layout: Layout, totals: Tensor, bar: Tensor
    ) -> tuple[_Hypotheses, Layout] | None:
        """The best `beam` structural successors of each sentence that are above its bar."""
        candidates = totals.flatten(1)
        above = candidates > bar
        counts = above.sum(1).cpu().numpy()
        if not counts.any():
            return None
        if counts.max() > self._beam.size:
            best = candidates.topk(self._beam.size, sorted=False).indices
            above &= torch.zeros_like(above).scatter_(1, best, True)
        following = Layout(counts.clip(max=self._beam.size), self._device)
        places = following.find(above)
        actions = places % totals.shape[2]
        parents = layout.row_in.flatten().index_select(0, places // totals.shape[2])
        hidden, cell = self._searcher.step(alive.hidden, alive.cell, parents, actions)
        stack = alive.stack.index_select(0, parents)
        if self._stacks:
            stack = self._stacks.after_structure(stack, actions)
        nodes = self._history.extend(alive.node.index_select(0, parents), actions)
        scores = candidates.flatten().index_select(0, places)
        return _Hypotheses(scores, hidden, cell, stack, nodes), following
