import numpy as np
import pytest
from scipy import stats

from synprobe import SynprobeError, score_files
from synprobe.syntax.metrics import Counts, error_reduction
from tests.support import conllu_text, written


def test_a_failed_parse_stays_in_the_denominator_of_recall(tmp_path):
    gold = written(tmp_path, "gold.trees", "(S (N a) (V b))\n" * 2)
    scores = score_files(gold, written(tmp_path, "guess.trees", "(S (N a) (V b))\n(())\n"))
    assert (scores["precision"], scores["recall"]) == (100, 50)


def test_brackets_are_a_multiset(tmp_path):
    gold = written(tmp_path, "gold.trees", "(NP (NP (N a) (N b)))")
    assert score_files(gold, written(tmp_path, "guess.trees", "(NP (N a) (N b))"))["recall"] == 50


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.conllu", conllu_text([0], ["other"]), r"b\.conllu:1: the words differ"),
        ("b.conllu", conllu_text([0]) * 2, "1 sentences but .* has 2"),
        ("b.trees", "(S (N w0))", "holds constituents"),
    ],
)
def test_files_that_do_not_match_are_refused(name, text, message, tmp_path):
    with pytest.raises(SynprobeError, match=message):
        score_files(written(tmp_path, "a.conllu", conllu_text([0])), written(tmp_path, name, text))


def test_the_interval_agrees_with_scipy():
    generator = np.random.default_rng(1)
    words = generator.integers(5, 40, size=300)
    right = generator.binomial(words, generator.uniform(0.2, 0.9, size=300))
    expected = stats.bootstrap(
        (right, words),
        lambda r, w: 100 * r.sum() / w.sum(),
        paired=True,
        method="percentile",
        rng=2,
    ).confidence_interval
    found = Counts.of(zip(right, words, words, strict=True)).interval()
    assert found == pytest.approx(expected, abs=0.3)


def test_error_reduction():
    assert error_reduction(44.9, 68.9) == pytest.approx(43.6, abs=0.05)  # the paper's table 4
    assert error_reduction(100, 100) is None
