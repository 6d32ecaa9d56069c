import json

import numpy as np
import pytest
from scipy.stats import bootstrap, ttest_rel

from synprobe.syntax.metrics import Counts, paired_test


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
        return json.loads(cli(*common, *arguments).out)

    frozen, random, phrases, _ = records("bert")
    (other,) = records("gpt2", "--encoding", "relative", "--setup", "frz")
    assert frozen["name"] in cli("results").out
    for second in (random, other):
        found = json.loads(cli("compare", frozen["result"], second["name"], "--json").out)
        assert found["difference"] == pytest.approx(frozen["test"] - second["test"])
        assert found["ci"][0] < found["difference"] < found["ci"][1]
    assert "p = 1.0000" in cli("compare", "2-planar-frz", "2-planar-frz").out
    assert "metrics must agree" in cli("compare", "2-planar-frz", phrases["name"], fails=True).error
    assert "fits 2 results" in cli("compare", "2-planar", "levels", fails=True).error

    nap = ("--setup", "frz", "--epochs", 1, "--beam", 1, "--score", "joint", "--strategy")
    down, corner = records("gpt2", *nap, "top-down,left-corner")
    assert "Difference" in cli("compare", down["name"], corner["name"]).out
    (on_other_tokens,) = records("bert", *nap, "top-down")
    assert (
        "different gold" in cli("compare", down["name"], on_other_tokens["name"], fails=True).error
    )
