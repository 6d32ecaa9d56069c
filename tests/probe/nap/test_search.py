from dataclasses import replace
from itertools import chain, product

import numpy as np
import pytest
import torch

from synprobe.hardware import Hardware
from synprobe.probe.nap.data import SHIFT_ID, Example, Vocabulary
from synprobe.probe.nap.layout import rounded
from synprobe.probe.nap.masks import Grammar
from synprobe.probe.nap.search import Beam, Searcher
from synprobe.probe.nap.settings import NAP_RECIPES, NapSize
from synprobe.probe.nap.training import new_network
from synprobe.syntax.transitions import (
    REDUCE,
    SHIFT,
    STRATEGIES,
    Action,
    actions_from_tree,
    brackets_from_actions,
)
from synprobe.syntax.trees import ConstituentTree
from tests.probe.nap import reference

CPU = Hardware.choose("cpu", "float32")
WIDTH, TOKENS = 6, 20
SIZE = NapSize(embedding=5, lstm=12, attention=7, mlp=(16, 9))
NS = {"top-down": [0], "left-corner": [1], "bottom-up": [1, 2, 3]}
strategies = pytest.mark.parametrize("strategy", NS)
scores = pytest.mark.parametrize("joint", [True, False])


def probe(strategy, labels="AB", masked=True, hardware=CPU):
    openings = [Action("NT", label, n) for label in labels for n in NS[strategy]]
    vocabulary = Vocabulary(
        actions=(SHIFT, REDUCE, *openings),
        tokens=tuple(range(TOKENS)),
        longest_run=4,
        longest_final_run=3,
        top_label="A",
    )
    recipe = replace(NAP_RECIPES["standard"], size=SIZE, token_classes=4)
    network = new_network(recipe, vocabulary, WIDTH, 0, hardware)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter *= 3  # so that the states matter
    grammar = Grammar(STRATEGIES[strategy], vocabulary.actions, hardware.device) if masked else None
    return network, Searcher(network, vocabulary, grammar, hardware)


def sentence(length, seed=0):
    generator = np.random.default_rng([length, seed])
    states = torch.from_numpy(generator.normal(size=(length, WIDTH))).float()
    return states, generator.integers(TOKENS, size=length + 1)


@torch.no_grad()
def forced_scores(network, states, tokens, sequences, joint):
    examples = [Example(np.array(actions), tokens) for actions in sequences]
    of_actions, of_tokens = network([states] * len(examples), examples)
    totals = torch.stack([part.sum() for part in of_actions.split(list(map(len, sequences)))])
    return totals + joint * of_tokens.view(len(examples), -1).sum(1)


def every_sequence(actions, limits):
    runs = [
        [
            (*run, SHIFT_ID)
            for size in range(limit + 1)
            for run in product(range(1, actions), repeat=size)
        ]
        for limit in limits
    ]
    return [list(chain(*parts)) for parts in product(*runs)]


@strategies
@scores
def test_search_equals_exhaustive_enumeration(strategy, joint):
    network, searcher = probe(strategy, "A" if strategy == "bottom-up" else "AB")
    searcher.round_limits = lambda tokens: (2, 4)
    names, leaves = searcher.vocabulary.actions, ("w", "w")

    def is_the_oracles(sequence):
        actions = [names[number] for number in sequence]
        brackets = brackets_from_actions(actions, 2)
        tree = ConstituentTree(leaves, leaves, brackets)
        return brackets and actions_from_tree(tree, STRATEGIES[strategy]) == actions

    sequences = list(filter(is_the_oracles, every_sequence(len(names), [2, 2, 4])))
    assert len(sequences) > 5
    for seed in range(4):
        states, tokens = sentence(2, seed)
        expected = forced_scores(network, states, tokens, sequences, joint)
        ((found,),) = searcher.search([states], [tokens], Beam(size=5000, pool=5000, joint=joint))
        assert found.actions == sequences[expected.argmax()]
        assert found.score == pytest.approx(float(expected.max()), abs=1e-4)


@scores
def test_unmasked_search_equals_exhaustive_enumeration(joint):
    network, searcher = probe("left-corner", masked=False)
    searcher.round_limits = lambda tokens: (1, 2)
    states, tokens = sentence(3)
    expected = forced_scores(network, states, tokens, every_sequence(4, [1, 1, 1, 2]), joint)
    (found,) = searcher.search([states], [tokens], Beam(size=999, pool=70, joint=joint))
    assert [d.score for d in found] == pytest.approx(expected.topk(70).values.tolist(), abs=1e-4)


@strategies
@scores
@pytest.mark.parametrize(("size", "pool"), [(3, 3), (40, 10), (2000, 200)])
def test_a_batch_gets_the_plain_searchs_parses_at_their_forced_scores(strategy, joint, size, pool):
    network, searcher = probe(strategy)
    beam = Beam(size=size, pool=pool, joint=joint)
    batch = [sentence(length) for length in (7, 1, 4, 6)]
    for (states, tokens), (found, *_) in zip(
        batch, searcher.search(*zip(*batch, strict=True), beam), strict=True
    ):
        if not found.finished:  # an untrained probe can fill a small beam with unary chains
            assert size < 2000 and len(states) > 1
            continue
        limits = searcher.round_limits(len(states))
        for prune in (True, False):
            actions, score = reference.plain_search(
                network, searcher.vocabulary, strategy, states, tokens, beam, limits, prune=prune
            )
            assert (found.actions, found.score) == (actions, pytest.approx(score, abs=1e-3))
        forced = forced_scores(network, states, tokens, [found.actions], joint)
        assert found.score == pytest.approx(float(forced), abs=1e-3)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_packed_products_give_the_same_parses(monkeypatch):
    batch = list(zip(*(sentence(length) for length in (5, 1, 3)), strict=True))
    beam = Beam(size=50, pool=10, joint=True)
    expected = probe("left-corner")[1].search(*batch, beam)
    monkeypatch.setattr("synprobe.hardware.prefers_onednn", lambda dtype: True)
    found = probe("left-corner")[1].search(*batch, beam)
    assert [d[0].actions for d in found] == [d[0].actions for d in expected]


@pytest.mark.parametrize("strategy", ["left-corner", "bottom-up"])
def test_a_probe_that_loves_unary_chains_still_finishes_its_trees(strategy):
    network, searcher = probe(strategy)
    with torch.no_grad():
        network.action_head.bias[SHIFT_ID] += 30  # so that much is left to do at the end
        network.action_head.bias[2:][searcher.grammar.wraps[2:]] += 15
    searcher = Searcher(network, searcher.vocabulary, searcher.grammar, CPU)
    states, tokens = zip(*map(sentence, (6, 9, 12)), strict=True)
    found = searcher.search(states, tokens, Beam(size=2, pool=2, joint=False))
    for rows, (best,) in zip(states, found, strict=True):
        actions = [searcher.vocabulary.actions[number] for number in best.actions]
        assert best.finished and brackets_from_actions(actions, len(rows))


def test_a_long_sentence_never_holds_more_than_a_beam_of_states():
    _, searcher = probe("left-corner")
    rows, step = [], searcher.step
    searcher.step = lambda *inputs: (rows.append(max(map(len, inputs))), step(*inputs))[1]
    states, tokens = sentence(200)
    ((found, *_),) = searcher.search([states], [tokens], Beam(size=2000, pool=200, joint=True))
    assert found.actions.count(SHIFT_ID) >= 200
    assert max(rows) == rounded(2000) == 2048


@pytest.mark.gpu
@strategies
def test_search_on_cuda_equals_the_cpus(strategy):
    beam = Beam(size=100, pool=10, joint=True)
    states, tokens = zip(*(sentence(length) for length in (7, 1, 4)), strict=True)
    expected = probe(strategy)[1].search(states, tokens, beam)
    searcher = probe(strategy, hardware=Hardware.choose("cuda", "float32"))[1]
    found = searcher.search([rows.cuda() for rows in states], tokens, beam)
    assert [d[0].actions for d in found] == [d[0].actions for d in expected]


def gold_batch():
    sequences = [[2, 0, 3, 0, 0, 1, 0, 1, 0], [3, 0, 1, 0]]
    batch = [sentence(4), sentence(1)]
    examples = [
        Example(np.array(s), tokens) for s, (_, tokens) in zip(sequences, batch, strict=True)
    ]
    return [states for states, _ in batch], examples


@torch.no_grad()
def test_the_folded_network_is_the_papers():
    network, _ = probe("top-down")
    ours = [-part.mean() for part in network(*gold_batch())]
    torch.testing.assert_close(ours, list(reference.padded_losses(network, *gold_batch())))


@torch.no_grad()
@pytest.mark.parametrize("token", range(4))
def test_a_state_changes_nothing_until_its_token_is_shifted(token):
    network, _ = probe("top-down")
    states, examples = gold_batch()
    before = network(states, examples)
    states[0][token:] += 5
    after = network(states, examples)
    shift = np.flatnonzero(examples[0].actions == SHIFT_ID)[token]
    for old, new, last_blind in zip(before, after, (shift, token), strict=True):
        assert torch.equal(old[: last_blind + 1], new[: last_blind + 1])
        assert old[last_blind + 1] != new[last_blind + 1]


@torch.no_grad()
def test_the_two_level_head_is_a_distribution():
    head = probe("top-down")[0].token_head
    rows = torch.randn(1, SIZE.mlp[1]).expand(TOKENS, -1)
    assert float(head(rows, np.arange(TOKENS)).exp().sum()) == pytest.approx(1)
