"""The verdict names the strategy that was planted in the features, and none where none was."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest

from synprobe.report.verdicts import Estimate, Standing, judge
from synprobe.syntax.transitions import STRATEGIES
from synprobe.syntax.trees import Bracket, ConstituentTree, Sentence
from tests.probe.nap.planting import SMALL, Plant, measured, texts_of, verdict_on

BRIEF = replace(SMALL, training=replace(SMALL.training, epochs=20))


def random_sentence(generator):
    """Its words say nothing of its tree. In the sample's small grammar they say nearly all, which
    leaves so brief a training too little to find."""
    words = tuple(map(str, generator.integers(4, size=generator.integers(3, 8))))
    brackets = []

    def cover(start, stop):
        if stop - start > 1:
            brackets.append(Bracket("ABCD"[generator.integers(4)], start, stop))
            cuts = sorted({*generator.integers(start + 1, stop, size=2).tolist()})
            for span in pairwise([start, *cuts, stop]):
                cover(*span)

    cover(0, len(words))
    return Sentence(words=words, constituents=ConstituentTree(words, words, tuple(brackets)))


@pytest.fixture(scope="module")
def texts():
    generator = np.random.default_rng(0)
    sentences = [random_sentence(generator) for _ in range(488)]
    return texts_of({"train": sentences[:256], "dev": sentences[256:288], "test": sentences[288:]})


@pytest.fixture(scope="module")
def verdict(texts):
    baseline = measured(texts, Plant(None), BRIEF)
    return lambda plant: verdict_on(texts, [measured(texts, plant, BRIEF)], [baseline])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_planted_strategy_is_named(strategy, verdict):
    found = verdict(Plant(strategy, noise=1))
    assert found.leader == strategy, found.sentence
    # What top-down does next also tells the later strategies most of what they will do.
    assert found.is_clear or strategy == "top-down", found.sentence


def test_features_with_nothing_planted_get_no_verdict(texts):
    """From three seeds a side, however they are dealt. A lone fit can stall, and mislead."""
    fits = [measured(texts, Plant(None, seed=seed), BRIEF) for seed in range(6)]
    for ours in combinations(range(6), 3):
        sides = ([fits[n] for n in range(6) if (n in ours) == side] for side in (True, False))
        assert not verdict_on(texts, *sides).is_clear


def standing(length, baseline, *, sentences=50, seeds=(0,)):
    """Sentences of ten tokens, whose own difficulty is far larger than any difference."""
    difficulty = np.random.default_rng(0).normal(0, 20, sentences)
    luck = np.random.default_rng(int(100 * length)).normal(0, 1, sentences)
    tokens = [10] * sentences
    ours = Estimate.of_bits([10 * (length + seed) + difficulty + luck for seed in seeds], tokens)
    return Standing(ours, baseline and Estimate.of_bits([10 * baseline + difficulty], tokens))


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (standing(9, 10), standing(10, 11.2), "The states favour second"),
        (standing(9, 10), standing(10, 11.01), "cannot be told from"),
        (standing(9, 10), standing(10, 11.2, seeds=(-0.3, 0, 0.3)), "cannot be told from first"),
        (standing(9, 10), standing(10, 11.1), "luck of training"),
        (standing(9, 9.4), standing(10, 10), "luck of training"),
        (standing(9, 9.1), standing(10, 10), "even first saves only"),
        (standing(9, None), standing(10, None), "no baseline"),
        (standing(9, 10, sentences=5), standing(10, 12, sentences=5), "too few"),
    ],
)
def test_what_a_verdict_takes(first, second, said):
    found = judge({"first": first, "second": second}, "rnd")
    assert said in found.sentence and found.is_clear == ("favour" in said)
