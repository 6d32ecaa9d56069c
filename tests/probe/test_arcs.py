"""The bilinear and the polar probe, and the baseline of all probes of arcs."""

import json
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from synprobe import score_files
from synprobe.probe.arcs import parts
from synprobe.probe.arcs.gold_arcs import GoldArcs
from synprobe.probe.bilinear.family import BilinearSettings, BilinearTraining
from synprobe.probe.bilinear.fit import fit_maps
from synprobe.probe.bilinear.scores import Maps, scored, sentence_nats
from synprobe.probe.bilinear.trained import BilinearProbe
from synprobe.probe.families import FAMILIES
from synprobe.probe.features import Data, Features, Text
from synprobe.probe.features.relations import relations_of
from synprobe.probe.features.source import HeldFeatures
from synprobe.probe.features.splits import text_of
from synprobe.probe.polar.fit import PolarObjective
from synprobe.probe.polar.orienting import edges_right, rooted
from synprobe.probe.structural.pairs import gold_distances
from synprobe.probe.training.resources import Resources
from synprobe.store.alignment import Alignment, starts_of
from synprobe.syntax.trees import DependencyTree, Sentence, cycle_entries
from tests.probe.plain_arcs import arc_scores, bilinear_loss, plain_bilinear_fit, polar_loss
from tests.probe.test_linear import CPU, standardised
from tests.strategies import dependency_trees

WIDTH, RANK = 6, 4
RESOURCES = Resources(hardware=CPU, memory=10**8)
forests = st.lists(dependency_trees(), min_size=1, max_size=4)
few = settings(max_examples=30)


class Held(HeldFeatures):
    def shuffled(self, generator):
        return self.in_order()


def data_of(trees, rows=None):
    """Random vectors for these trees."""
    torch.manual_seed(0)
    counts = np.array([len(tree.heads) for tree in trees])
    sentences = [Sentence(words=("w",) * len(tree.heads), dependencies=tree) for tree in trees]
    alignment = Alignment(
        np.column_stack([starts_of(counts), counts, counts]), np.zeros((counts.sum(), 3), int)
    )
    rows = torch.randn(counts.sum(), WIDTH) if rows is None else rows
    text = Text(sentences, alignment, None)
    return Data(text, Held(rows, alignment, counts), Features(cache="", setup="frz"))


def members_of(data):
    return [member for group in data.vectors.in_order() for member in group]


def random_maps(data):
    classes = sorted({*relations_of(data.text)})
    size = RANK + len(classes)
    return Maps(torch.randn(2, size, WIDTH) / 2, torch.randn(size), torch.randn(size)), classes


@few
@given(forests)
def test_the_bilinear_loss_and_gradient_agree_with_autograd(trees):
    data = data_of(trees)
    (maps, classes), members = random_maps(data), members_of(data)[::-1]
    gold, watched = GoldArcs(data.text, classes), Maps(*(m.clone().requires_grad_() for m in maps))
    sum(bilinear_loss(watched, rows, number, gold) for number, rows in members).backward()
    found = scored(maps, RANK, members).gradient(*gold.of([number for number, _ in members]))
    torch.testing.assert_close([*found], [part.grad for part in watched], atol=1e-4, rtol=1e-4)
    gold = GoldArcs(data.text, [(False, "another"), *classes[1:]])  # and one is unknown
    expected = [float(bilinear_loss(maps, rows, number, gold)) for number, rows in sorted(members)]
    assert sentence_nats(maps, data.vectors, gold) == pytest.approx(expected, abs=1e-4, rel=1e-4)


@few
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_the_bilinear_tree_is_the_best_of_all(lengths):
    chains = [DependencyTree((*range(n),), ("top", "a", "b", "c")[:n]) for n in [*lengths, 4]]
    data = data_of(chains)
    maps, classes = random_maps(data)
    probe = BilinearProbe(
        settings=BilinearSettings(),
        weights=maps._asdict(),
        labels={"relations": classes},
        resources=RESOURCES,
    )
    trees = probe.predict(data.vectors, data.text.without_gold).trees
    for number, rows in members_of(data):
        arcs, as_dependent, as_head = arc_scores(maps, RANK, rows)
        every = product(range(len(rows) + 1), repeat=len(rows))
        valid = [heads for heads in every if heads.count(0) == 1 and not [*cycle_entries(heads)]]
        table = arcs.tolist()
        best = max(valid, key=lambda heads: sum(map(list.__getitem__, table, heads)))
        names = (as_dependent + as_head[[*best]])[:, :3].argmax(1).tolist()
        relations = ["abc"[name] if head else "top" for head, name in zip(best, names, strict=True)]
        assert trees[number] == DependencyTree(best, (*relations,))


def test_the_bilinear_fit_follows_the_plain_loop(sample_cache, monkeypatch):
    monkeypatch.setattr(parts, "_MOST_PAIRS", 2_000)  # so a batch has several parts
    cache = sample_cache("bert")
    texts = [text_of(cache, split) for split in ("train", "dev")]
    gold = [GoldArcs(text, sorted({*relations_of(texts[0])})) for text in texts]
    training = BilinearTraining(epochs=2, dropout=0, rank=8, fewest_updates=1)
    inputs = *standardised(cache)[:2], gold, training
    ours, theirs = fit_maps(*inputs, CPU, 0), plain_bilinear_fit(*inputs, 0)
    assert ours[1] == pytest.approx(theirs[1], rel=1e-3) and ours[1][-1] < ours[1][0]


@pytest.mark.parametrize("most_pairs", [1, 10**6])
def test_the_polar_loss_and_gradient_agree_with_autograd(most_pairs, monkeypatch):
    monkeypatch.setattr(parts, "_MOST_PAIRS", most_pairs)

    @few
    @given(forests)
    def check(trees):
        data = data_of(trees)
        classes = [(False, "another"), *sorted({*relations_of(data.text)})[1:]]
        objective = PolarObjective(gold_distances(data.text), GoldArcs(data.text, classes), 3.0)
        weights, members = torch.randn(RANK, WIDTH) / 2, members_of(data)[::-1]
        watched = weights.clone().requires_grad_()
        loss = polar_loss(watched, members, objective)
        loss.backward()
        assert objective.loss(weights, data.vectors) == pytest.approx(loss.item(), abs=1e-4)
        found = objective.gradient(weights, members)
        torch.testing.assert_close(found, watched.grad, atol=1e-4, rtol=1e-4)

    check()


@few
@given(dependency_trees(), st.integers(0, 100))
def test_the_polar_root_is_the_best_of_all(tree, seed):
    words = range(1, len(tree.heads) + 1)
    cosines = np.random.default_rng(seed).uniform(-1, 1, (len(words), 3))
    rows = {(word, head): cosines[word - 1] for word, head in enumerate(tree.heads, 1) if head}
    rows |= {(head, word): -row for (word, head), row in rows.items()}

    def below(head, above):
        arcs = [arc for arc in rows if arc[1] == head and arc[0] != above]
        return arcs + [arc for word, _ in arcs for arc in below(word, head)]

    best = max((below(root, 0) for root in words), key=lambda a: sum(rows[x].max() for x in a))
    found = rooted(tree.heads, cosines, "abc", "top")
    expected = {(*arc, "abc"[rows[arc].argmax()]) for arc in best}
    arcs = {*zip(words, found.heads, found.relations, strict=True)}
    assert [arc[1:] for arc in arcs - expected] == [(0, "top")] and expected < arcs


def test_the_authors_score_takes_each_edge_alone():
    gold = DependencyTree((2, 0, 2), ("a", "root", "b:c"))
    cosines = np.array([[0, 0], [-0.9, 0.5], [0.1, 0.3]])
    assert edges_right([0, 1, 2], cosines, ["a", "b"], gold) == 2
    assert edges_right([0, 1, 2], -cosines, ["a", "b"], gold) == 0


@pytest.mark.parametrize("name", ["bilinear", "polar", "depprobe"])
@pytest.mark.parametrize("lengths", [[1, 1], [1, 3]])
def test_words_without_edges_or_with_one_vector_can_be_fitted(name, lengths):
    chains = [DependencyTree((*range(n),), ("root", "a", "b")[:n]) for n in lengths]
    data, family = data_of(chains, torch.ones(sum(lengths), WIDTH)), FAMILIES[name]
    brief = family.settings_type(fit=type(family.usual)(epochs=1))
    (probe,) = family.fit([brief], data, data, RESOURCES)
    assert all(weights.isfinite().all() for weights in probe.weights.values())
    other = data_of([DependencyTree((0, 1, 1), ("root", "a", "a"))])
    (tree,) = probe.predict(other.vectors, other.text).trees
    assert tree.heads.count(0) == 1 and not [*cycle_entries(tree.heads)]


def test_from_the_command_line(cli, sample_cache):
    common = ("probe", "--cache", sample_cache("bert").path, "--layer", 1, "--json")
    both = ("--probe", "bilinear,polar", "--rank", 16, "--epochs", 2)
    records = json.loads(cli(*common, *both).out)
    assert [record["setup"] for record in records] == ["frz", "rnd", "lookup"] * 2
    for record in records:
        assert record["test"] == score_files(record["gold"], record["predictions"])["LAS"]
    (table,) = json.loads(cli(*common, "--encoding", "relative", "--setup", "lookup").out)
    assert records[2]["test"] == records[5]["test"] == table["test"]
    assert cli(*common[:-1], *both).out.count("against lookup") == 2
    given = ("--probe", "bilinear", "--setup", "frz", "--epochs", 1, "--given", 0)
    assert json.loads(cli(*common, *given).out)[-1]["conditional"]["ci"]
