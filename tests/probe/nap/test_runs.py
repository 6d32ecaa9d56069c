"""NAP from the command line."""

import json
from pathlib import Path

import pytest
import torch

from synprobe.probe.nap import training
from synprobe.probe.nap.search import Searcher
from synprobe.probe.training.checkpoints import load_tensors
from tests.support import read

TESTED = 25  # sentences
QUICK = ("--strategy", "left-corner", "--epochs", 1, "--beam", 5)


def test_defaults_give_both_scores_beside_both_baselines(nap, cli, workspace):
    found = nap(*QUICK)
    assert [(r["score"], r["setup"], r["layer"]) for r in found] == [
        (score, *setup)
        for score in ("joint", "actions")
        for setup in (("frz", 2), ("rnd", 2), ("noise", None))
    ]
    assert len(list((workspace / "probes").iterdir())) == 3
    for record in found:
        assert (record["probe"], record["incremental"], record["dev"]) == ("nap", True, None)
        assert record["diagnostics"]["failure_rate"] == 0
        assert len(read(Path(record["predictions"])).sentences) == TESTED
        scored = json.loads(cli("score", record["gold"], record["predictions"], "--json").out)
        assert scored["F1"] == pytest.approx(record["test"])
    table = nap(*QUICK, as_json=False).out
    assert "error reduction (noise, frz)" in table and "non-incremental" not in table


def test_a_new_beam_or_layer_retrains_nothing_else(nap, monkeypatch):
    common = ("--strategy", "top-down", "--epochs", 1, "--setup", "frz,noise", "--score", "joint")
    first = nap(*common, "--layer", 1, "--beam", 3)
    trained = []
    epoch = training.epoch_gradients
    monkeypatch.setattr(training, "epoch_gradients", lambda *a: (trained.append(1), epoch(*a))[1])
    again = nap(*common, "--layer", 1, "--beam", 4)
    assert not trained
    assert again[0]["diagnostics"]["action_loss"] == first[0]["diagnostics"]["action_loss"]
    both = nap(*common, "--layer", "1,2", "--beam", 4, "--search", "all")
    assert len(trained) == 1
    assert [record["dev"] is not None for record in both] == [True, True, False]


def test_training_resumes_to_the_same_probe(nap, workspace, ctrl_c_after_an_epoch):
    arguments = ("--strategy", "bottom-up", "--epochs", 3, "--beam", 2, "--setup", "noise")
    arguments += ("--score", "actions")
    nap(*arguments, as_json=False, fails=True)
    assert "Resuming after epoch 1" in nap(*arguments, as_json=False).notices
    (path,) = (workspace / "probes").iterdir()
    resumed, _ = load_tensors(path)
    nap(*arguments, "--force")
    torch.testing.assert_close(resumed, load_tensors(path)[0], atol=0, rtol=0)


def test_the_paper_recipe_filters_sentences_and_counts_failures(nap):
    arguments = (
        *QUICK,
        "--recipe",
        "paper",
        "--setup",
        "frz",
        "--score",
        "actions",
        "--seed",
        "0,1",
    )
    record = nap(*arguments, model="bert")[0]
    lines = Path(record["predictions"]).read_text().splitlines()
    assert len(lines) == TESTED - record["diagnostics"]["dropped_sentences"]["test"] < TESTED
    assert record["diagnostics"]["failure_rate"] == 100 * lines.count("(())") / len(lines) > 0
    table = nap(*arguments, model="bert", as_json=False).out
    assert all(text in table for text in ("non-incremental", "failed %", "2 seeds"))


def test_a_stuck_search_still_gives_a_tree_and_is_counted(nap, monkeypatch):
    monkeypatch.setattr(Searcher, "round_limits", lambda self, tokens: (1, 0))
    (record,) = nap(*QUICK, "--setup", "frz", "--score", "joint")
    assert record["diagnostics"]["repaired_tree_rate"] == 100
    assert len(read(Path(record["predictions"])).sentences) == TESTED


def test_the_probe_learns_the_sample(nap, sample_cache):
    arguments = ("--strategy", "top-down", "--epochs", 8, "--setup", "frz", "--score", "joint")
    assert nap(*arguments, "--beam", 10, cache=sample_cache("bert"))[0]["test"] > 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--strategy", "sideways"], "choose from top-down"),
        (["--strategy", "top-down", "--beam", "0"], "--beam must be at least 1"),
        (["--strategy", "top-down", "--score", "both"], "choose from joint, actions"),
        (["--strategy", "top-down", "--convention", "collins"], "needs word tags"),
        (["--test", "other.trees"], "holds its own splits"),
        (["--strategy", "top-down", "--search", "none", "--beam", "5"], "do not apply"),
        (["--search", "all"], "add --strategy"),
        (["--beam", "50"], "add --strategy"),
        (["--setup", "noise"], "add --strategy"),
    ],
)
def test_bad_requests(arguments, message, nap):
    assert message in nap(*arguments, as_json=False, fails=True).error
