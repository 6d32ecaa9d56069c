from functools import cache
from itertools import product

import pytest
import torch

from synprobe.probe.nap.masks import Grammar, Stacks
from synprobe.syntax.transitions import REDUCE, SHIFT, Action, actions_from_tree, get_strategy
from synprobe.syntax.trees import Bracket, ConstituentTree

MOST_NODES = 4


@cache
def forests(start, stop, nodes):
    """Every way to cover the span with leaves and exactly this many phrases, in pre-order."""
    if start == stop:
        return [()] * (nodes == 0)
    found = list(forests(start + 1, stop, nodes))
    for end, inner in product(range(start + 1, stop + 1), range(nodes)):
        pairs = product(forests(start, end, inner), forests(end, stop, nodes - 1 - inner))
        found += [(Bracket("X", start, end), *below, *after) for below, after in pairs]
    return found


def oracle_sequences(strategy, tokens):
    leaves = ("w",) * tokens
    return {
        tuple(
            actions_from_tree(
                ConstituentTree(leaves, leaves, (Bracket("X", 0, tokens), *below)), strategy
            )
        )
        for nodes in range(MOST_NODES)
        for below in forests(0, tokens, nodes)
    }


def admitted_sequences(strategy, actions, tokens):
    """All that the masks let finish; and the prefixes where they allow nothing."""
    stacks = Stacks(Grammar(strategy, actions, torch.device("cpu")))
    finished, stuck = set(), []
    waiting = [((), stacks.initial(1))]
    while waiting:
        sequence, state = waiting.pop()
        remaining = tokens - sequence.count(SHIFT)
        (legal,) = stacks.legal(state, torch.tensor([remaining]))
        if not legal.any():
            stuck.append(sequence)
        for number in legal.nonzero()[:, 0].tolist():
            longer = (*sequence, actions[number])
            if actions[number] == SHIFT and not remaining:
                finished.add(longer)
            elif actions[number] == SHIFT:
                waiting.append((longer, stacks.after_shift(state)))
            elif sum(action.kind == "NT" for action in longer) <= MOST_NODES:
                waiting.append((longer, stacks.after_structure(state, torch.tensor([number]))))
    return finished, stuck


@pytest.mark.parametrize("tokens", [1, 2, 4])
@pytest.mark.parametrize(
    "name",
    ["top-down", "left-corner", "bottom-up", "left-2-corner", "uniform-0.26", "uniform-0.65"],
)
def test_masks_admit_exactly_the_oracles_sequences(name, tokens):
    strategy = get_strategy(name)
    ns = sorted({strategy.opens_after(children, 1, 0) for children in range(1, 6)})
    actions = [SHIFT, REDUCE, *(Action("NT", "X", n) for n in ns)]
    finished, stuck = admitted_sequences(strategy, actions, tokens)
    assert finished == oracle_sequences(strategy, tokens)
    assert not stuck or name.startswith("uniform")
