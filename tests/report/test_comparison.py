import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import bootstrap, ttest_rel

from synprobe import compare_results
from synprobe.syntax.metrics import Counts, contrast_test, paired_test
from synprobe.syntax.sample import sample_treebank
from tests.report.built import store_result
from tests.support import written


def counts(matched, words=20):
    return Counts.of((right, words, words) for right in matched)


def test_the_paired_test_agrees_with_scipy():
    generator = np.random.default_rng(1)
    first = generator.integers(3, 18, size=400)
    second = first - generator.choice([-2, -1, 0, 1, 2], size=400, p=[0.1, 0.2, 0.3, 0.3, 0.1])
    found = paired_test([counts(first)], [counts(second)], draws=5)
    gaps = 5.0 * (first - second)
    interval = bootstrap([gaps], np.mean, method="percentile", rng=0).confidence_interval
    assert found.difference == pytest.approx(gaps.mean())
    assert found.ci == pytest.approx(tuple(interval), abs=0.05)
    assert found.p == pytest.approx(ttest_rel(first, second).pvalue, abs=0.02)
    assert paired_test([counts(first)], [counts(first)]) == (0, (0, 0), 1)


def test_false_alarms_come_at_the_stated_rate():
    generator = np.random.default_rng(0)
    trials = generator.binomial(20, 0.6, size=(300, 2, 150))
    alarms = [paired_test([counts(a)], [counts(b)]).p < 0.05 for a, b in trials]
    assert 0.02 < np.mean(alarms) < 0.09


def test_compare_from_the_command_line(cli, sample_cache):
    def records(kind, *arguments):
        common = ("probe", "--cache", sample_cache(kind).path, "--layer", 1, "--json")
        common += ("--decoder", "greedy")
        return json.loads(cli(*common, *arguments).out)

    frozen, random, phrases, _ = records("bert", "--setup", "frz,rnd")
    (other,) = records("gpt2", "--encoding", "relative", "--setup", "frz")
    assert frozen["name"] in cli("results").out
    for second in (random, other):
        found = json.loads(cli("compare", frozen["result"], second["name"], "--json").out)
        assert found["difference"] == pytest.approx(frozen["test"] - second["test"])
        assert found["ci"][0] < found["difference"] < found["ci"][1]
    assert "p = 1.0000" in cli("compare", "2-planar-frz", "2-planar-frz").out
    assert "metrics must agree" in cli("compare", "2-planar-frz", phrases["name"], fails=True).error
    assert "fits 3 results" in cli("compare", "frz", "levels", fails=True).error


def test_scores_over_other_tokens_do_not_compare(cli, workspace):
    for strategy, tokens in (("down", "a"), ("corner", "a"), ("up", "b")):
        store_result(workspace, strategy=strategy, unit="token", test_digest=tokens)
    assert "Difference" in cli("compare", "down", "corner").out
    assert "same treebank, tokenizer" in cli("compare", "down", "up", fails=True).error


def test_the_test_of_two_gaps_agrees_with_scipy():
    a, b, c, d = np.random.default_rng(2).binomial(20, [[0.7], [0.3], [0.6], [0.22]], (4, 400))
    found = contrast_test([[counts(a)], [counts(d)]], [[counts(b)], [counts(c)]], draws=5)
    assert found.difference == pytest.approx(5 * np.mean((a - b) - (c - d)))
    assert found.p == pytest.approx(ttest_rel(a - b, c - d).pvalue, abs=0.02)


def test_one_sentence_gives_no_interval_and_no_p(cli, workspace):
    for setup, score in (("frz", 100), ("rnd", 0)):
        store_result(workspace, score, setup=setup, sentences=sample_treebank().splits["test"][:1])
    shown = cli("compare", "frz", "rnd").out
    assert "+100.00; under 20 sentences are too few" in shown and "CI" not in shown
    found = json.loads(cli("compare", "frz", "rnd", "--json").out)
    assert (found["ci"], found["p"]) == (None, None)


def test_the_floor_of_p_is_a_bound_and_every_difference_is_shown(cli, workspace):
    store_result(workspace, 90, settings={"fit": {"epochs": 1}}, decoder="best")
    store_result(workspace, 20, settings={"fit": {"epochs": 8}, "pool": "mean"}, decoder="greedy")
    shown = cli("compare", "best", "epochs=8").out
    assert "p < 0.0001" in shown and compare_results("best", "greedy").p_is_bound
    assert [line.split() for line in shown.splitlines()[-3:]] == [
        ["pool", "first", "mean"],
        ["fit.epochs", "1", "8"],
        ["decoder", "best", "greedy"],
    ]


def test_a_side_is_the_mean_of_its_independent_fits(workspace):
    frozen = [store_result(workspace, 80, seed=seed, fit="one") for seed in range(3)]
    twins = [store_result(workspace, 20 + 9 * seed, setup="rnd", seed=seed) for seed in range(3)]
    found = compare_results({"setup": "frz"}, {"setup": "rnd"}, layer=1)
    assert found.seeds == (1, 3)
    assert found.difference == pytest.approx(
        frozen[0]["test"] - np.mean([r["test"] for r in twins])
    )


def test_gaps_are_compared_each_against_its_own_baseline(cli, workspace):
    a, _, b, c, d = (
        store_result(workspace, score, encoding=encoding, setup=setup)["test"]
        for encoding, setup, score in [
            ("one", "frz", 90),
            ("one", "rnd", 10),
            ("one", "lookup", 80),
            ("two", "frz", 60),
            ("two", "rnd", 10),
        ]
    )
    found = compare_results("one", "two", gaps=True)
    assert found.baselines == ("lookup", "rnd layer 1")
    assert found.difference == pytest.approx((a - b) - (c - d)) and found.ci[1] < 0
    assert compare_results("one", "two").ci[0] > 0
    assert "Difference of the gaps -" in cli("compare", "one", "two", "--gaps", "--layer", 1).out
    assert "no baseline" in cli("compare", "one", "two,rnd", "--gaps", fails=True).error


def test_a_plain_file_is_scored_as_a_result_would_be(cli, workspace, tmp_path):
    store_result(workspace, 70)
    other = store_result(tmp_path / "elsewhere", 60, setup="rnd")
    text = Path(other["predictions"]).read_text()
    file = written(tmp_path, "parser.txt", "\ufeff" + text.replace("\n", "\r\n"))
    found, expected = compare_results(file, "frz"), compare_results(other, "frz")
    assert (found.scores, found.ci, found.p) == (expected.scores, expected.ci, expected.p)
    assert "parser.txt" in cli("compare", "frz", file).out
    assert "must be a result" in cli("compare", file, file, fails=True).error
    file.write_text(text.partition("\n\n")[2])
    assert "has 39" in cli("compare", "frz", file, fails=True).error
