"""The best tree with one root, against enumeration."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synprobe.errors import SynprobeError
from synprobe.syntax.decoding.arborescence import best_heads
from synprobe.syntax.trees import cycle_entries


def is_tree(heads):
    return heads.count(0) == 1 and not cycle_entries(heads)


@cache
def all_heads(words):
    return np.array([heads for heads in product(range(words + 1), repeat=words) if is_tree(heads)])


@given(st.integers(1, 6), st.integers(0, 2**32), st.booleans(), st.sampled_from([0, 0.3, 0.7]))
def test_best_heads_is_the_best_of_all_trees(words, seed, tied, forbidden):
    generator = np.random.default_rng(seed)
    scores = generator.normal(size=(words, words + 1)).astype(np.float32)
    scores[:, 0] += 1  # so that several words want to be the root
    scores = scores.round() if tied else scores
    scores[generator.random(scores.shape) < forbidden] = -np.inf
    heads = best_heads(scores)
    assert is_tree(heads)
    best = scores[np.arange(words), all_heads(words)].sum(1).max()
    assert scores[np.arange(words), heads].sum() == pytest.approx(best, abs=1e-4)


def test_a_long_sentence_and_scores_that_are_not_numbers_give_trees():
    places = np.arange(601, dtype=np.float32)
    heads = best_heads(-np.abs(places[1:, None] - places))
    assert heads == list(range(600))
    assert is_tree(best_heads(np.full((4, 5), np.nan)))


def test_a_square_matrix_is_refused():
    with pytest.raises(SynprobeError, match=r"\[words, 1 \+ words\]"):
        best_heads(np.zeros((3, 3)))
