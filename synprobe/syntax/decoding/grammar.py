"""Which sequences of moves are trees, in the form that the left-to-right search reads.

A view is a finite automaton that follows one stack's depth, with a few flags. Where one view says
all, the search is Viterbi's and exact. Otherwise each move also runs a program on the stacks
themselves, and the views tell the search what the rest of the sentence will cost.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.decoding.moves import Move, Role

State = tuple[int, ...]  # a depth, then flags
# From a sentence's scores of moves to the best total, writing each word's move to the second array
Chart = Callable[[NDArray[np.float32], NDArray[np.int32]], float]
FINISHED: State = (-1,)  # for views in which the last word has labels of its own


class View(NamedTuple):
    """`step` gives the state after a move's effect, or None if the move cannot apply."""

    start: State
    step: Callable[[State, Any], State | None]
    end: State = FINISHED


class Rule(NamedTuple):
    """What one move does."""

    effects: tuple[Hashable, ...]  # on each view
    changes: tuple[int, ...]  # to each view's depth
    program: Sequence[tuple[int, int | str]] = ()  # operations of `beam`, with arguments


@dataclass(frozen=True, kw_only=True)
class Grammar:
    """The trees of one encoding."""

    roles: tuple[Role, ...]
    rule: Callable[[Move], Rule | None]  # None for a move that stands in no tree
    views: tuple[View, ...]
    depth: int  # the limit on stacks with which a search starts
    width: int = 1  # the hypotheses that it keeps
    # In nats, what a tree pays if arcs of one plane cross, unless each word has its favourite move
    crossing_cost: float | None = None  # None if the encoding never writes such a tree
    chart: Callable[[Sequence[Move]], Chart] | None = None  # finds a first tree, for these moves
    chart_is_complete: bool = False  # whether it knows every tree that pays no such cost


class Machine(NamedTuple):
    """A grammar as arrays. The states of all views are numbered together, as are their effects;
    view v starts in state v."""

    effects: NDArray[np.uint32]  # [moves, views]
    following: NDArray[np.uint32]  # [states, effects]; the last state is that of failure
    first_edges: NDArray[np.uint32]  # [states + 1]
    edges: NDArray[np.uint32]  # [edges, (effect, target)]: `following`, without its failures
    states: NDArray[np.int32]  # [states, (depth, fewest words before it, fewest after it)]
    first_operations: NDArray[np.int32]  # [moves + 1]
    operations: NDArray[np.int32]  # [operations, (code, argument)]


def machine_of(views: Sequence[View], rules: Sequence[Rule], limit: int) -> Machine:
    """With the states no deeper than `limit`."""
    effects: dict[tuple[int, Hashable], int] = {}
    of_moves = [
        [effects.setdefault(effect, len(effects)) for effect in enumerate(rule.effects)]
        for rule in rules
    ]
    reached = [(index, view.start, 0) for index, view in enumerate(views)]
    numbers = {(index, state): index for index, state, _ in reached}
    found = []
    for source, (index, state, words) in enumerate(reached):
        for (owner, effect), number in effects.items():
            if owner != index or state == FINISHED:
                continue
            if (after := views[index].step(state, effect)) is None or after[0] > limit:
                continue
            if (index, after) not in numbers:
                numbers[index, after] = len(reached)
                reached.append((index, after, words + 1))
            found.append((source, number, numbers[index, after]))
    edges = np.array(found, np.uint32).reshape(-1, 3)
    following = np.full((len(reached), len(effects)), len(reached), np.uint32)
    following[edges[:, 0], edges[:, 1]] = edges[:, 2]
    to_end = _distances(following, [state == views[index].end for index, state, _ in reached])
    states = [
        (state[0], before, after) for (_, state, before), after in zip(reached, to_end, strict=True)
    ]
    names: dict[str, int] = {}
    operations = [
        (code, names.setdefault(argument, len(names)) if isinstance(argument, str) else argument)
        for rule in rules
        for code, argument in rule.program
    ]
    return Machine(
        effects=np.array(of_moves, np.uint32),
        following=following,
        first_edges=np.searchsorted(edges[:, 0], np.arange(len(reached) + 1)).astype(np.uint32),
        edges=edges[:, 1:].copy(),
        states=np.array(states, np.int32),
        first_operations=np.cumsum([0, *(len(rule.program) for rule in rules)], dtype=np.int32),
        operations=np.array(operations, np.int32).reshape(-1, 2),
    )


def _distances(following: NDArray[np.uint32], is_end: Sequence[bool]) -> list[int]:
    never = 2**30
    distances = np.where([*is_end, False], 0, never)
    while True:
        shorter = np.minimum(distances[:-1], distances[following].min(1) + 1)
        if np.array_equal(shorter, distances[:-1]):
            return list(shorter.tolist())
        distances[:-1] = shorter
