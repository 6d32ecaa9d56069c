import random

import pytest

from synprobe import TreebankSpec, load_treebank, summarise_treebank
from synprobe.syntax.encodings import ENCODINGS
from synprobe.syntax.metrics import evaluate
from synprobe.syntax.trees import is_projective
from tests.support import conllu_text, written


def random_heads(generator):
    order = generator.sample(range(1, (size := generator.randint(1, 8)) + 1), size)
    head_of = {word: generator.choice(order[:n] or [0]) for n, word in enumerate(order)}
    return [head_of[word] for word in range(1, size + 1)]


def test_projectivity_against_every_pair_of_arcs():
    generator = random.Random(0)
    for heads in (random_heads(generator) for _ in range(500)):
        arcs = [sorted(arc) for arc in enumerate(heads, start=1)]
        assert is_projective(heads) != any(a < c < b < d for a, b in arcs for c, d in arcs)


@pytest.mark.parametrize("relations", [["dep"], ["dep", "dep", "root", "root=x", "Pred"]])
def test_ceilings_equal_a_round_trip_of_every_tree(relations, tmp_path):
    generator = random.Random(1)
    text = "".join(
        conllu_text(heads, None, generator.choices(relations, k=len(heads)))
        for heads in (random_heads(generator) for _ in range(400))
    )
    treebank = load_treebank(TreebankSpec(test=written(tmp_path, "a.conllu", text)))
    ceilings = summarise_treebank(treebank)["splits"]["test"]["ceilings"]
    assert {*ceilings} == {name for name, e in ENCODINGS.items() if e.kind == "dependencies"}
    for name, ceiling in ceilings.items():
        right = []
        for sentence in treebank.splits["test"]:
            gold, encoding = sentence.dependencies, ENCODINGS[name]
            found, _ = encoding.tree_from_labels(encoding.labels_from_tree(gold), sentence)
            arcs = (zip(tree.heads, tree.relations, strict=True) for tree in (gold, found))
            right += [ours == theirs for ours, theirs in zip(*arcs, strict=True)]
        assert ceiling == pytest.approx(100 * sum(right) / len(right))


def test_constituent_ceilings_equal_a_round_trip_of_every_tree():
    sample = load_treebank()
    sentences = sample.splits["test"]
    gold = [sentence.constituents for sentence in sentences]
    ceilings = summarise_treebank(sample)["splits"]["test"]["ceilings"]
    for name, encoding in ENCODINGS.items():
        if encoding.kind == "constituents":
            labels = map(encoding.labels_from_tree, gold)
            found = [tree for tree, _ in map(encoding.tree_from_labels, labels, sentences)]
            assert ceilings[name] == evaluate("constituents", gold, found, "evalb").headline.f1
