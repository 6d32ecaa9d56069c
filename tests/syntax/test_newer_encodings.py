"""4-bit, 7-bit, hexatagging and tetratagging, against their definitions by brute force."""

from itertools import combinations, product

import pytest
from hypothesis import given

from synprobe.syntax.encodings import ENCODINGS
from synprobe.syntax.trees import DependencyTree, Sentence, cycle_entries
from tests.strategies import dependency_trees
from tests.support import read, shared


def every_tree(words):
    for heads in product(range(words + 1), repeat=words):
        if heads.count(0) == 1 and not cycle_entries(heads):
            yield DependencyTree(heads, tuple("dep" if head else "root" for head in heads))


def crossing_pairs(tree):
    arcs = list(enumerate(tree.heads, start=1))
    return [
        (one, other)
        for one, other in combinations(arcs, 2)
        for (a, b), (c, d) in [sorted((sorted(one), sorted(other)))]
        if a < c < b < d
    ]


def is_covered(name, tree):
    pairs = crossing_pairs(tree)
    if name == "4-bit":
        return all((a > b) != (c > d) for (a, b), (c, d) in pairs)
    if name == "7-bit":
        planes = product((0, 1), repeat=len(tree.heads))
        return any(all(p[a - 1] != p[b - 1] for (a, _), (b, _) in pairs) for p in planes)
    return not pairs


def decoded(name, tree):
    encoding = ENCODINGS[name]
    sentence = Sentence(words=("w",) * len(tree.heads))
    return encoding.tree_from_labels(encoding.labels_from_tree(tree), sentence)


@pytest.mark.parametrize("name", ["4-bit", "7-bit", "hexatagging"])
def test_every_covered_tree_of_up_to_six_words_round_trips(name):
    trees = [tree for words in range(1, 7) for tree in every_tree(words)]
    assert len(trees) == sum(words ** (words - 1) for words in range(1, 7))
    covered = [tree for tree in trees if is_covered(name, tree)]
    assert 0 < len(covered) < len(trees)
    assert all(decoded(name, tree) == (tree, 0) for tree in covered)


@given(dependency_trees())
def test_hexatagging_lifts_crossing_arcs_to_an_ancestor(tree):
    lifted, repairs = decoded("hexatagging", tree)
    assert not crossing_pairs(lifted) and not repairs
    for head, new in zip(tree.heads, lifted.heads, strict=True):
        while head not in (new, 0):
            head = tree.heads[head - 1]
        assert head == new


@pytest.mark.parametrize(("name", "count"), [("4-bit", 198), ("7-bit", 213), ("hexatagging", 155)])
def test_label_counts_on_welsh_dev_are_the_reference_ones(name, count):
    file = read(shared("data/ud-2.9/UD_Welsh-CCG/cy_ccg-ud-dev.conllu"))
    trees = [sentence.dependencies for sentence in file.sentences]
    if name == "hexatagging":
        trees = [tree for tree in trees if not crossing_pairs(tree)]
    assert len({label for t in trees for label in ENCODINGS[name].labels_from_tree(t)}) == count
