"""The verdict names the strategy that was planted in the features, and none where none was."""

from dataclasses import replace

import numpy as np
import pytest

from synprobe.report.verdicts import Estimate, Standing, judge
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.transitions import STRATEGIES
from tests.probe.nap.planting import SMALL, Plant, measured, texts_of, verdict_on

BRIEF = replace(SMALL, training=replace(SMALL.training, epochs=8))


@pytest.fixture(scope="module")
def verdict():
    sentences = sample_treebank().splits["train"]  # its other splits hold unseen words
    texts = texts_of({"train": sentences[:256], "dev": sentences[256:288], "test": sentences[288:]})
    baseline = measured(texts, Plant(None), BRIEF)
    return lambda plant: verdict_on(texts, measured(texts, plant, BRIEF), baseline)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_planted_strategy_is_named(strategy, verdict):
    found = verdict(Plant(strategy, noise=1))
    assert (found.leader, found.is_clear) == (strategy, True), found.sentence


def test_features_with_nothing_planted_get_no_verdict(verdict):
    assert not verdict(Plant(None, seed=1)).is_clear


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
        (standing(9, 9.1), standing(10, 10), "even first saves only"),
        (standing(9, None), standing(10, None), "no baseline"),
        (standing(9, 10, sentences=5), standing(10, 12, sentences=5), "too few"),
    ],
)
def test_what_a_verdict_takes(first, second, said):
    found = judge({"first": first, "second": second}, "rnd")
    assert said in found.sentence and found.is_clear == ("favour" in said)
