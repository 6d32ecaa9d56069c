"""Word-synchronous beam search (Stern et al. 2017), over a batch of sentences at once.

At each token, rounds of structural actions keep the best `beam` hypotheses, and every SHIFT
competes for a pool. Hypotheses are flat rows, grouped by sentence, so none is computed in vain.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from synprobe.hardware import Hardware
from synprobe.probe.nap.data import SHIFT_ID, Vocabulary
from synprobe.probe.nap.masks import Grammar, Stacks
from synprobe.probe.nap.network import Memory, Network
from synprobe.store.alignment import Indices

_DEAD = -torch.inf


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
    sentence: Tensor
    score: Tensor
    hidden: Tensor
    cell: Tensor
    stack: Tensor
    node: Tensor  # its last action, in the search's history

    def take(self, rows: Tensor) -> Self:
        return type(self)(*(field.index_select(0, rows) for field in self))


class _Grid:
    """Lays rows that are grouped by sentence out as [sentences, most rows of one, ...]."""

    def __init__(self, sentence: Tensor, sentences: int) -> None:
        counts = sentence.bincount(minlength=sentences)
        self.first = counts.cumsum(0) - counts
        self._shape = (sentences, int(counts.max()))
        self._places = None
        if len(sentence) < self._shape[0] * self._shape[1]:
            ranks = torch.arange(len(sentence), device=sentence.device) - self.first[sentence]
            self._places = sentence * self._shape[1] + ranks

    def spread(self, rows: Tensor, fill: float = 0) -> Tensor:
        if self._places is not None:
            grid = rows.new_full((self._shape[0] * self._shape[1], *rows.shape[1:]), fill)
            rows = grid.index_copy_(0, self._places, rows)
        return rows.reshape(*self._shape, *rows.shape[1:])

    def gather(self, grid: Tensor) -> Tensor:
        rows = grid.flatten(0, 1)
        return rows if self._places is None else rows.index_select(0, self._places)


class Searcher:
    """A trained network, readied for search. Without a grammar, no action is masked."""

    def __init__(
        self, network: Network, vocabulary: Vocabulary, grammar: Grammar | None, hardware: Hardware
    ) -> None:
        self.vocabulary = vocabulary
        self.grammar = grammar
        self.hardware = hardware
        self.network = copy.deepcopy(network)
        hardware.freeze_products(self.network)
        lstm = dict(self.network.lstm.named_parameters())
        # The LSTM's input is one of few actions, so its product is a table.
        self._inputs = self.network.embedding.weight @ lstm["weight_ih_l0"].T
        self._inputs += lstm["bias_ih_l0"] + lstm["bias_hh_l0"]
        self._recurrent = hardware.fixed_linear(lstm["weight_hh_l0"])

    def step(
        self, hidden: Tensor, cell: Tensor, parents: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The LSTM's state after each action. Siblings share their parent's recurrent product."""
        distinct, sibling_of = parents.unique(return_inverse=True)
        recurrent = self._recurrent(hidden.index_select(0, distinct)).float()
        gates = self._inputs.index_select(0, actions).add_(recurrent.index_select(0, sibling_of))
        entry, forget, update, exit_ = gates.chunk(4, dim=1)
        cell = cell.index_select(0, parents).mul_(forget.sigmoid_())
        cell.addcmul_(entry.sigmoid_(), _tanh(update))
        # Only products read the hidden state, so it is cast for them once.
        return _tanh(cell).mul_(exit_.sigmoid_()).to(self.hardware.dtype), cell

    def round_limits(self, tokens: int) -> tuple[int, int]:
        """Structural actions before a token, and before the end, where all must be closed."""
        return self.vocabulary.longest_run, 2 * (self.vocabulary.longest_final_run + tokens)

    @torch.inference_mode()
    def search(
        self, sentences: Sequence[Tensor], tokens: Sequence[Indices], beam: Beam
    ) -> list[list[Derivation]]:
        """Each sentence's final hypotheses, best first. With masks, just the best."""
        with self.hardware.autocast():
            return _Search(self, sentences, tokens, beam).run()


def _tanh(values: Tensor) -> Tensor:
    # torch's sigmoid is several times faster than its tanh on a CPU.
    return values.mul(2).sigmoid_().mul_(2).sub_(1) if values.is_cpu else values.tanh()


class _Search:
    def __init__(
        self, searcher: Searcher, sentences: Sequence[Tensor], tokens: Sequence[Indices], beam: Beam
    ) -> None:
        self._searcher = searcher
        self._network = searcher.network
        self._beam = beam
        self._memory = self._network.memory(sentences)
        self._device = self._memory.keys.device
        self._count = len(sentences)
        self._lengths = torch.tensor([len(rows) for rows in sentences], device=self._device)
        self._limits = self._lengths.new_tensor([searcher.round_limits(len(s)) for s in sentences])
        self._tokens = pad_sequence([torch.from_numpy(t) for t in tokens]).to(self._device)
        self._stacks = Stacks(searcher.grammar) if searcher.grammar else None
        self._history: list[Tensor] = []  # [nodes, 2]: the node before, the action
        self._nodes = 0

    def run(self) -> list[list[Derivation]]:
        alive = self._initial()
        endings: list[tuple[Tensor, ...]] = []
        for position in range(int(self._lengths.max()) + 1):
            pool = self._fill_pool(alive, position)
            stuck = ~torch.isin(alive.sentence, pool.sentence)
            ended = self._lengths[pool.sentence] == position
            for group, rows, finished in ((alive, stuck, False), (pool, ended, True)):
                fields = (group.sentence[rows], group.score[rows], group.node[rows])
                endings.append((*fields, torch.full_like(fields[0], finished)))
            going = (~ended).nonzero()[:, 0]
            if not len(going):
                break
            alive = self._advance(pool, going, torch.full_like(going, SHIFT_ID), pool.score[going])
            if self._stacks:
                alive = alive._replace(stack=self._stacks.after_shift(alive.stack))
        return self._trace(*(torch.cat(column).tolist() for column in zip(*endings, strict=True)))

    def _initial(self) -> _Hypotheses:
        rows = torch.arange(self._count, device=self._device)
        zeros = torch.zeros(self._count, self._network.lstm.hidden_size, device=self._device)
        first = torch.full_like(rows, self._searcher.vocabulary.no_action)
        hidden, cell = self._searcher.step(zeros, zeros, rows, first)
        stack = self._stacks.initial(self._count) if self._stacks else rows
        return _Hypotheses(rows, zeros[:, 0], hidden, cell, stack, torch.full_like(rows, -1))

    def _fill_pool(self, alive: _Hypotheses, position: int) -> _Hypotheses:
        """The best hypotheses that shift this token, with the SHIFT scored and not yet applied."""
        # All hypotheses at one token see the same prefix: a slice, and no mask.
        memory = Memory(*(part[:, : position + 1] for part in self._memory))
        remaining = self._lengths - position
        ending = remaining == 0
        limits = self._limits.gather(1, ending.long()[:, None])[:, 0]
        # With masks any finished hypothesis is a tree, so at the end the best one is the bar.
        bar_rank = torch.where(ending & (self._stacks is not None), 0, self._beam.pool - 1)[:, None]
        scores = alive.score.new_full((self._count, self._beam.pool), _DEAD)
        members = torch.zeros_like(scores, dtype=torch.int64)
        bar = scores[:, 0]
        shifters, shifter_count = [alive.take(members[0, :0])], 0
        for round_ in range(int(limits.max()) + 1):
            grid = _Grid(alive.sentence, self._count)
            weights = memory.attention(grid.spread(alive.hidden))
            context = grid.gather(weights @ memory.action_values)
            totals = self._network.action_log_probabilities(context, alive.hidden)
            totals += alive.score[:, None]
            if self._stacks:
                legal = self._stacks.legal(alive.stack, remaining[alive.sentence])
                totals.masked_fill_(~legal, _DEAD)

            # Scores only fall, so whatever is not above the bar can be dropped exactly.
            rows = (totals[:, SHIFT_ID] > bar[alive.sentence]).nonzero()[:, 0]
            if len(rows):
                sentence, shifted = alive.sentence[rows], totals[rows, SHIFT_ID]
                few = _Grid(sentence, self._count)
                if self._beam.joint:
                    attention = few.spread(grid.gather(weights).index_select(0, rows))
                    shifted += self._network.token_log_probability(
                        few.gather(attention @ memory.token_values),
                        alive.hidden.index_select(0, rows),
                        self._tokens[position, sentence],
                    )
                scores, best = torch.cat([scores, few.spread(shifted, _DEAD)], 1).topk(
                    self._beam.pool
                )
                entered = (best >= self._beam.pool) & (scores > _DEAD)
                entrants = rows[(best - self._beam.pool + few.first[:, None])[entered]]
                members = members.gather(1, best.clamp(max=self._beam.pool - 1))
                members[entered] = torch.arange(len(entrants), device=self._device) + shifter_count
                shifters.append(alive.take(entrants))
                shifter_count += len(entrants)
                bar = scores.gather(1, bar_rank)[:, 0]

            totals[:, SHIFT_ID] = _DEAD
            expanded = self._expand(
                alive, grid, totals, bar.masked_fill(limits <= round_, torch.inf)
            )
            if expanded is None:
                break
            alive = expanded
        kept = (scores > _DEAD) & (torch.arange(self._beam.pool, device=self._device) <= bar_rank)
        everyone = _Hypotheses(*map(torch.cat, zip(*shifters, strict=True)))
        return everyone.take(members[kept])._replace(score=scores[kept])

    def _expand(
        self, alive: _Hypotheses, grid: _Grid, totals: Tensor, bar: Tensor
    ) -> _Hypotheses | None:
        """The best `beam` structural successors of each sentence that are above its bar."""
        actions = totals.shape[1]
        candidates = grid.spread(totals, _DEAD).flatten(1)
        above = candidates > bar[:, None]
        most = int(above.sum(1).max())
        if not most:
            return None
        if most > self._beam.size:
            best = candidates.topk(self._beam.size, sorted=False).indices
            above &= torch.zeros_like(above).scatter_(1, best, True)
        sentence, place = above.nonzero().unbind(1)
        action = place % actions
        following = self._advance(
            alive, grid.first[sentence] + place // actions, action, candidates[sentence, place]
        )
        if self._stacks:
            return following._replace(stack=self._stacks.after_structure(following.stack, action))
        return following

    def _advance(
        self, alive: _Hypotheses, parents: Tensor, actions: Tensor, scores: Tensor
    ) -> _Hypotheses:
        hidden, cell = self._searcher.step(alive.hidden, alive.cell, parents, actions)
        self._history.append(torch.stack([alive.node[parents], actions], dim=1).int())
        nodes = torch.arange(self._nodes, self._nodes + len(parents), device=self._device)
        self._nodes += len(parents)
        stack = alive.stack.index_select(0, parents)
        return _Hypotheses(alive.sentence[parents], scores, hidden, cell, stack, nodes)

    def _trace(
        self, sentences: list[int], scores: list[float], nodes: list[int], finished: list[int]
    ) -> list[list[Derivation]]:
        # The added last row is where node -1, the empty derivation, leads: to itself.
        history = np.concatenate(
            [*(part.cpu().numpy() for part in self._history), [[-1, -1]]], dtype=np.int32
        )
        current, steps = np.array(nodes), [np.full(len(nodes), -1)]
        while (current >= 0).any():
            current, actions = history[current].T
            steps.append(actions)
        found: list[list[Derivation]] = [[] for _ in range(self._count)]
        paths = np.stack(steps[::-1], axis=1)
        for sentence, score, path, done in zip(sentences, scores, paths, finished, strict=True):
            actions = path[path >= 0].tolist() + [SHIFT_ID] * done
            found[sentence].append(Derivation(actions, score, bool(done)))
        return found
