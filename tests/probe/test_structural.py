import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.stats import spearmanr

from synprobe import score_files
from synprobe.probe.arcs import parts
from synprobe.probe.features.splits import text_of
from synprobe.probe.structural.distance_trees import (
    distance_correlation,
    rank_correlations,
    spanning_heads,
)
from synprobe.probe.structural.family import MapTraining
from synprobe.probe.structural.fit import Objective, fit_map
from synprobe.probe.structural.pairs import gold_distances, paired, tree_distances
from synprobe.syntax.metrics import undirected_counts
from synprobe.syntax.trees import DependencyTree
from tests.probe.plain_arcs import plain_fit, squared_distances, structural_loss
from tests.probe.test_linear import CPU, standardised
from tests.strategies import dependency_trees
from tests.support import read

forests = st.lists(dependency_trees(), min_size=1, max_size=4)


def random_inputs(trees):
    torch.manual_seed(0)
    members = [(number, torch.randn(len(tree.heads), 6)) for number, tree in enumerate(trees)]
    return torch.randn(4, 6) / 2, members, [tree_distances(tree.heads) for tree in trees]


@given(dependency_trees())
def test_distances_are_shortest_paths(tree):
    graph = np.zeros((len(tree.heads) + 1,) * 2)
    graph[np.arange(1, len(graph)), tree.heads] = 1
    assert (tree_distances(tree.heads) == shortest_path(graph, directed=False)[1:, 1:]).all()


@pytest.mark.parametrize("most_pairs", [1, 10**6])
def test_loss_and_gradient_agree_with_autograd(most_pairs, monkeypatch):
    monkeypatch.setattr(parts, "_MOST_PAIRS", most_pairs)

    @given(forests)
    def check(trees):
        weights, members, distances = random_inputs(trees)
        objective, watched = Objective(distances), weights.clone().requires_grad_()
        loss = structural_loss(watched, members, objective)
        loss.backward()
        summed = sum(pairs.summed_loss() for pairs in paired(weights, members, distances))
        torch.testing.assert_close(summed / len(members), loss.detach())
        found = objective.gradient(weights, members)
        torch.testing.assert_close(found, watched.grad, atol=1e-4, rtol=1e-4)

    check()


@given(forests)
def test_trees_and_correlations_agree_with_scipy(trees):
    weights, members, distances = random_inputs(trees)
    (pairs,) = paired(weights, members, distances)
    found = spanning_heads(pairs, pairs.lengths - 1), rank_correlations(pairs)
    for (number, rows), heads, correlation in zip(members, *found, strict=True):
        predicted = squared_distances(rows @ weights.T).numpy()
        edges = {
            frozenset(e) for e in zip(*minimum_spanning_tree(predicted).nonzero(), strict=True)
        }
        assert {frozenset((w, h - 1)) for w, h in enumerate(heads) if h} == edges
        assert heads[-1] == 0
        if len(rows) > 1:
            rows = zip(predicted, distances[number], strict=True)
            assert correlation == pytest.approx(np.mean([spearmanr(*r)[0] for r in rows]), abs=1e-4)


def test_punctuation_never_links_two_words():
    members = [(0, torch.tensor([[0.0], [1.0], [2.0]]))]
    (pairs,) = paired(torch.ones(1, 1), members, [tree_distances([0, 1, 1])])
    first = torch.tensor([0])
    assert spanning_heads(pairs, first) == [[0, 1, 2]]
    assert spanning_heads(pairs, first, torch.tensor([[False, True, False]]))[0][2] == 1


def test_uuas_and_dspr_by_hand():
    gold = DependencyTree((4, 4, 4, 0, 4), ("a", "punct", "b", "root", "c"))
    found = DependencyTree((0, 1, 4, 1, 3), ("dep",) * 5)
    assert undirected_counts([gold], [found]).rows.tolist() == [[2, 3, 3]]
    assert undirected_counts([gold], None).rows.tolist() == [[2, 3, 3]]
    assert distance_correlation([0.0, 0.2, 0.4, 0.9, 0.0], [4, 5, 5, 50, 51]) == pytest.approx(60)
    assert distance_correlation([1.0], [2]) is None


def test_the_fit_follows_the_plain_loop(sample_cache):
    cache = sample_cache("bert")
    objectives = [Objective(gold_distances(text_of(cache, split))) for split in ("train", "dev")]
    train, dev, _ = standardised(cache)
    inputs = train, dev, objectives, MapTraining(epochs=3)
    ours, theirs = fit_map(*inputs, CPU, 0), plain_fit(*inputs, 0)
    assert ours[1] == pytest.approx(theirs[1], rel=1e-2)
    assert ours[1][-1] < ours[1][0]


def test_both_probes_from_the_command_line(cli, sample_cache):
    common = ("probe", "--cache", sample_cache("bert").path, "--layer", 1, "--setup", "frz")
    both = ("--probe", "structural,depprobe", "--rank", 16)
    undirected, labelled = json.loads(cli(*common, *both, "--json").out)
    assert (undirected["probe"], labelled["probe"]) == ("structural", "depprobe")
    gold, found = (
        [s.dependencies for s in read(Path(undirected[key])).sentences]
        for key in ("gold", "predictions")
    )
    assert undirected["test"] == undirected_counts(gold, found).f1
    assert 0 < undirected["scores"]["DSpr"] < 100
    assert labelled["test"] == score_files(labelled["gold"], labelled["predictions"])["LAS"]
    early = json.loads(cli(*common, *both, "--epochs", 1, "--json").out)
    assert undirected["test"] > early[0]["test"] and labelled["test"] > early[1]["test"]
    assert "left-to-right chain" in cli(*common, *both).out
    assert "only --recipe standard" in cli(*common, *both, "--recipe", "paper", fails=True).error
    assert "--rank is for" in cli(*common, "--rank", 4, fails=True).error
