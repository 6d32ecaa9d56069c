"""Which actions can continue a derivation, for any strategy.

A strategy opens a node after n children only if the node has a certain range of children. So
it is enough to know the innermost open node's n, and how many elements were completed since.
"""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor

from synprobe.probe.nap.data import REDUCE_ID, SHIFT_ID
from synprobe.syntax.transitions import Action, Strategy

_NEVER = 2**30
_BASE = 0  # the frame below every open node: it takes exactly one tree
_CHILDREN_TRIED = 512
_SHAPES_TRIED = tuple(product((1, 2, 3, 5, 10, 50), (0, 1, 2, 3, 5, 10, 50)))

# Columns of a state
_FRAME = 0  # which kind of node is innermost
_FRESH = 1  # elements completed since it opened
_OWED = 2  # tokens that the nodes around it still need
_OUTER = 3  # where the state that REDUCE returns to is kept
_REDUCED = 4  # whether the last action was REDUCE


class Grammar:
    """A table of the fewest tokens that each action commits the innermost nodes to."""

    def __init__(self, strategy: Strategy, actions: Sequence[Action], device: torch.device) -> None:
        ns = sorted({action.n for action in actions if action.kind == "NT"})
        ranges = [(1, 1), *_further_children(strategy, ns)]
        frames = [1 + ns.index(action.n) if action.kind == "NT" else 0 for action in actions]
        self.can_wrap = ns[-1] >= 1
        can_merge = ns[-1] >= 2
        # Past this many elements, one more changes nothing.
        self.most_fresh = 2 + ns[-1] + max(low if high == _NEVER else high for low, high in ranges)

        def cost(frame: int, fresh: int, action: Action, opens: int) -> int:
            low, high = ranges[frame]
            has_room = fresh < high or (can_merge and high > 0)
            if action.kind == "REDUCE":
                return 0 if frame != _BASE and low <= fresh <= high else _NEVER
            if action.kind == "SHIFT":
                possible = has_room and (frame != _BASE or self.can_wrap)
                return max(low - fresh, 1) if possible else _NEVER
            possible = action.n <= fresh if action.n else has_room
            return max(low - (fresh - action.n + 1), 0) + ranges[opens][0] if possible else _NEVER

        def tensor(values: object) -> Tensor:
            return torch.tensor(values, dtype=torch.int32).to(device)

        self.costs = tensor(
            [
                [cost(frame, fresh, *pair) for pair in zip(actions, frames, strict=True)]
                for frame in range(len(ranges))
                for fresh in range(self.most_fresh + 1)
            ]
        )
        self.fewest = tensor([low for low, _ in ranges])
        self.frame_of = tensor(frames)
        self.n_of = tensor([action.n for action in actions])
        self.wraps = self.n_of == 1  # at the end of a sentence, these bring no tree nearer


def _further_children(strategy: Strategy, ns: Sequence[int]) -> list[tuple[int, int]]:
    """For each n, the fewest and most children that follow NT(X, n)."""
    most = max(_CHILDREN_TRIED, 2 * ns[-1])
    children_for: dict[int, list[int]] = {}
    for children in range(1, most + 1):
        for n in {strategy.opens_after(children, *shape) for shape in _SHAPES_TRIED}:
            children_for.setdefault(n, []).append(children)
    ranges = []
    for n in ns:
        found = children_for.get(n, [max(n, 1), most])
        ranges.append((found[0] - n, _NEVER if found[-1] == most else found[-1] - n))
    return ranges


class Stacks:
    """The stacks of one search. A state is a row of five numbers that points into a shared
    table, so copying a hypothesis never copies its stack."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._outer = grammar.costs.new_zeros(1024, 5)
        self._used = self._settled = 1
        self._rounds = 0

    def initial(self, count: int) -> Tensor:
        return self._outer.new_zeros(count, 5)

    def legal(self, states: Tensor, remaining: Tensor) -> Tensor:
        """[states, actions]. With no token `remaining`, SHIFT stands for the end."""
        grammar = self._grammar
        frame, fresh, owed, outer, reduced = states.unbind(1)
        rows = frame * (grammar.most_fresh + 1) + fresh.clamp(max=grammar.most_fresh)
        legal = grammar.costs.index_select(0, rows) <= (remaining - owed)[:, None]
        ended = remaining == 0
        legal[:, SHIFT_ID] |= ended & (frame == _BASE) & (fresh == 1) & (reduced == 1)
        if not grammar.can_wrap:  # the top node, once closed, could take no more tokens
            legal[:, REDUCE_ID] &= ended | (self._outer[:, _FRAME].index_select(0, outer) != _BASE)
        return legal

    def after_shift(self, states: Tensor) -> Tensor:
        states = states.clone()
        states[:, _FRESH] += 1
        states[:, _REDUCED] = 0
        return states

    def after_structure(self, states: Tensor, actions: Tensor) -> Tensor:
        """The states after NT or REDUCE. Both are worked out for every row, which needs no wait."""
        grammar = self._grammar
        closed = self._outer.index_select(0, states[:, _OUTER])
        kept = states.clone()
        kept[:, _FRESH] += 1 - grammar.n_of.index_select(0, actions)
        kept[:, _REDUCED] = 1
        opened = torch.zeros_like(kept)
        opened[:, _FRAME] = grammar.frame_of.index_select(0, actions)
        lacking = grammar.fewest.index_select(0, kept[:, _FRAME]) - kept[:, _FRESH]
        opened[:, _OWED] = kept[:, _OWED] + lacking.clamp(min=0)
        opened[:, _OUTER] = self._keep(kept)
        self._rounds += 1
        return closed.where((actions == REDUCE_ID)[:, None], opened)

    def keep_only(self, states: Tensor) -> Tensor:
        """These states anew. Of what the table gained since the last call, all that they cannot
        reach is dropped, so that it grows with the pool and not with the beam."""
        settled, rounds, self._rounds = self._settled, self._rounds, 0
        chain = [states]  # a round adds at most one link
        for _ in range(rounds):
            chain.append(self._outer.index_select(0, chain[-1][:, _OUTER]))
        links = torch.cat(chain)
        outer = links[:, _OUTER]
        moved = torch.arange(settled, settled + len(links), dtype=outer.dtype, device=outer.device)
        outer.copy_(outer.where(outer < settled, moved))
        self._used = settled
        self._keep(links[len(states) :])
        self._settled = self._used
        return links[: len(states)]

    def _keep(self, states: Tensor) -> Tensor:
        start, self._used = self._used, self._used + len(states)
        if self._used > len(self._outer):
            self._outer = torch.cat([self._outer, self._outer.new_zeros(self._used, 5)])
        self._outer[start : self._used] = states
        return torch.arange(start, self._used, device=states.device)
