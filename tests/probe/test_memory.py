"""The budget decides what is kept and what runs side by side, and never a result."""

import tracemalloc
import weakref

import numpy as np
import pytest
import torch

from synprobe import ProbeSpec, SynprobeError, run_probes
from synprobe.probe.features import cached, splits
from synprobe.probe.training import logistic
from synprobe.probe.training.convergence import Convergence
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.treebank import deserialise_sentences, serialise_sentences
from tests.probe.planted import planted_problem
from tests.probe.test_linear import CPU, matrix_of, source_of


@pytest.mark.parametrize("pool", ["first", "mean"])
def test_a_shuffle_gives_the_same_small_groups_whatever_is_kept(pool, sample_cache, monkeypatch):
    monkeypatch.setattr(cached, "_SHUFFLE_BLOCKS", 40)
    monkeypatch.setattr(cached, "_GROUP_BLOCKS", 5)
    matrix = matrix_of(source_of(sample_cache("xlmr"), "dev", pool))
    orders = []
    for memory in (0, matrix.nbytes // 2, 10**9):
        source = source_of(sample_cache("xlmr"), "dev", pool, memory)
        source._sentences = np.array_split(source.alignment.stored_order, 30)
        groups = list(source.shuffled(np.random.default_rng(0)))
        orders.append([[number for number, _ in group] for group in groups])
        for number, rows in (member for group in groups for member in group):
            assert torch.equal(rows, matrix[source.alignment.words_of([number])])
    assert orders[0] == orders[1] == orders[2] and [*map(len, orders[0])] == [10] * 6
    assert sorted(np.ravel(orders[0])) == list(range(60))


def test_heads_that_do_not_fit_together_take_turns(monkeypatch):
    monkeypatch.setattr(logistic, "_LEAST_MEMORY", 0)
    problems = [planted_problem(0), planted_problem(0)]
    together, in_turn = (
        logistic.fit_layers([problem], Convergence(), CPU, memory=memory)[0]
        for problem, memory in zip(problems, (None, 1), strict=True)
    )
    assert problems[1].train.passes == sum(1 + fit.diagnostics["steps"] for fit in in_turn)
    assert problems[0].train.passes == max(1 + fit.diagnostics["steps"] for fit in together)
    for ours, theirs in zip(together, in_turn, strict=True):
        torch.testing.assert_close(ours.weights, theirs.weights, atol=1e-3, rtol=0)


def test_a_beam_past_the_budget_is_refused_before_training(sample_cache, workspace):
    spec = ProbeSpec(strategies=["top-down"], beams=[100_000], memory="1GB", device="cpu")
    with pytest.raises(
        SynprobeError, match=r"beam 100000 needs about [12]\.\d GB more than --memory"
    ):
        run_probes(spec, cache=sample_cache("gpt2"))
    assert not list(workspace.glob("probes/*"))


def test_a_selection_holds_on_to_no_block_that_it_has_passed(sample_cache):
    source = source_of(sample_cache("xlmr"), "dev", memory=0)
    source._sentences = np.array_split(source.alignment.stored_order, 6)
    blocks, storages, held = source.blocks, [], []

    def watched():
        for sentences, rows in blocks():
            storages.append(weakref.ref(rows.untyped_storage()))
            held.append(sum(storage() is not None for storage in storages))
            yield sentences, rows

    source.blocks = watched
    selection = source.select(np.array([block[0] for block in source._sentences]))
    assert sum(len(sentences) for sentences, _ in selection.blocks()) == 6
    assert len(held) == 6 and max(held) <= 2


def test_a_stored_treebank_takes_less_than_the_budget_allows_for_it():
    sentences = [*sample_treebank().splits["train"]] * 5
    content, words = serialise_sentences(sentences), sum(len(s.words) for s in sentences)
    tracemalloc.start()
    found = deserialise_sentences(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert serialise_sentences(found) == content
    assert peak / words < 0.6 * splits._BYTES_A_WORD  # the rest is for alignments and labels
