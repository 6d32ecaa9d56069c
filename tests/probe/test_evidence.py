"""Control tasks and the online code."""

import json
import math
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from synprobe.probe.linear.classifier import Classifier
from synprobe.probe.linear.controls import draw_donors
from synprobe.probe.linear.online_code import SHARES, online_code
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.logistic import fit_heads
from synprobe.specs.treebank import SPLITS
from tests.probe.test_linear import matrix_of, relations, source_of, standardised


def test_a_word_type_has_one_control_label_in_every_split(sample_cache):
    splits = {split: sample_cache("bert").sentences(split) for split in SPLITS}
    words = [word for split in SPLITS for sentence in splits[split] for word in sentence.words]
    donors = np.concatenate(list(draw_donors(splits, 4_000, 0).values()))
    assert len({*zip(words, donors, strict=True)}) == len({*words})
    assert len({*donors}) > 0.9 * len({*words})
    assert (donors != np.concatenate(list(draw_donors(splits, 4_000, 1).values()))).mean() > 0.9


@pytest.mark.parametrize("memory", [0, 10**9])
def test_a_selection_holds_the_vectors_of_its_sentences(memory, sample_cache):
    whole = source_of(sample_cache("bert"), "train", memory=memory)
    chosen = np.array([3, 20, 21, 199])
    expected = matrix_of(whole)[whole.alignment.words_of(chosen)]
    assert matrix_of(whole.select(chosen)).equal(expected)


def test_the_online_code_agrees_with_scikit_learn(sample_cache):
    cache = sample_cache("bert")
    head, (train, dev, spectrum) = relations(cache), standardised(cache)
    settings = Convergence(strengths=(0.1,), tolerance=1e-7)

    def fit(heads, part):
        return [Classifier([f.weights]) for f in fit_heads(heads, part, dev, spectrum, settings)]

    (code,) = online_code([head], SimpleNamespace(vectors=train, fit=fit), seed=3)
    sizes, (_, *bits) = zip(*code, strict=True)
    rows = matrix_of(train).numpy()
    order = np.random.default_rng(3).permutation(len(train.alignment.sentences))
    ends = sorted({max(1, round(share * len(order))) for share in SHARES})
    expected = []
    for sent, end in pairwise(ends):
        known, block = (train.alignment.words_of(s) for s in (order[:sent], order[sent:end]))
        model = LogisticRegression(C=1 / (0.1 * len(known)), tol=1e-6, max_iter=2000)
        chances = np.zeros((len(block), head.classes))
        model.fit(rows[known], head.train[known])
        chances[:, model.classes_] = model.predict_proba(rows[block])
        smoothed = (len(known) * chances + 0.5) / (len(known) + 0.5 * head.classes)
        assert smoothed.sum(1) == pytest.approx(1, abs=1e-4)  # so it is a code
        expected.append(-np.log2(smoothed[np.arange(len(block)), head.train[block]]).sum())
    assert sum(sizes) == len(rows)
    assert bits == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("recipe", ["standard", "paper --epochs 3"])
def test_evidence_adds_up_on_one_result(recipe, cli, sample_cache):
    common = ("probe", "--cache", sample_cache("bert").path, "--layer", 0, "--setup", "frz")
    common += ("--recipe", *recipe.split(), "--encoding", "4-bit,tetratagging")
    plain, _, both = (
        json.loads(cli(*common, *extra, "--json").out) for extra in ([], ["--control"], ["--mdl"])
    )
    for before, record in zip(plain, both, strict=True):
        assert before["control"] is None and before["test"] == record["test"]
        control, mdl = record["control"], record["mdl"]
        gap = control["accuracy"] - control["control_accuracy"]
        assert control["ci"][0] < control["selectivity"] == pytest.approx(gap)
        assert mdl["kbits"] == pytest.approx(sum(bits for _, bits in mdl["blocks"]) / 1000)
        words, bits = mdl["blocks"][0]
        assert math.isclose(2 ** (bits / words), round(2 ** (bits / words)))
        if recipe == "standard":  # far above chance, even from 32 dimensions
            assert control["control_accuracy"] > 35 and mdl["compression"] > 1.2
    shown = cli(*common, "--control", "--mdl")
    assert "Reusing 2" in shown.notices and "frz selectivity" in shown.out
