"""The layer is chosen by code length, and only there is anything searched."""

import json
from collections import Counter

import pytest

import synprobe
from synprobe.probe.nap import trained
from synprobe.store.row_reader import RowReader
from tests.support import written

BRIEF = ("--epochs", 1, "--beam", 1, "--score", "joint")


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: (counts.update([name]), real(*a, **k))[1])

    for place in ((trained, "train_network"), (trained, "parse_split"), (RowReader, "rows")):
        count(*place)
    return counts


def test_only_the_best_layer_and_its_baselines_are_searched(nap, calls):
    arguments = ("--strategy", "top-down", "--layer", "0-2", *BRIEF)
    found = nap(*arguments, "--force")
    assert (calls["train_network"], calls["parse_split"], len(found)) == (7, 3, 7)
    frozen = [record for record in found if record["setup"] == "frz"]
    best = min(frozen, key=lambda record: record["diagnostics"]["dev_loss"])["layer"]
    searched = [(r["setup"], r["layer"]) for r in found if r["test"] is not None]
    assert searched == [("frz", best), ("rnd", best), ("noise", None)]
    assert all(record["scores"]["bits_per_token"] > 0 for record in found)
    shown = nap(*arguments, as_json=False).out
    assert "Bits a token by layer" in shown and "error reduction (rnd, frz)" in shown
    assert (calls["train_network"], calls["parse_split"]) == (7, 3)


@pytest.mark.parametrize("asking", [("--search", "all"), ("--recipe", "paper")])
def test_f1_at_every_layer_can_be_asked_for(asking, nap):
    found = nap("--strategy", "top-down", "--layer", "1,2", "--setup", "frz", *BRIEF, *asking)
    assert [None not in (record["dev"], record["test"]) for record in found] == [True, True]


def test_a_verdict_costs_training_alone_and_strategies_share_their_reads(nap, cli, calls):
    common = ("--layer", "1,2", "--setup", "frz,rnd", "--epochs", 1, "--search", "none")
    nap("--strategy", "bottom-up", *common)
    alone = calls.pop("rows")
    shown = nap("--strategy", "top-down,left-corner", *common, as_json=False).out.splitlines()
    assert (calls["rows"], calls["parse_split"]) == (alone, 0)
    assert shown[0].startswith("Which strategy?") and shown[4].startswith("No verdict")
    assert [line.split()[0] for line in shown[1:4]] == ["strategy", "top-down", "left-corner"]
    assert len(json.loads(cli("results", "--json").out)) == 12
    page = synprobe.write_report(synprobe.load_results()).read_text()
    wanted = "No verdict", "Bits saved: ", "Code length by layer", "bottom-up"
    assert all(text in page for text in wanted)


def test_a_sweep_searches_last_at_the_layer_that_it_chose(cli, tiny_model, tmp_path, monkeypatch):
    def in_this_process(steps, *_):
        for step in steps:
            for job in step.stage.jobs:
                job.do()
        return []

    monkeypatch.setattr("synprobe.study.sweep.running.run_locally", in_this_process)
    text = f"""
models = [{json.dumps(tiny_model("gpt2"))}]
treebanks = [{{ path = "sample", max_sentences = 12 }}]
strategies = ["top-down"]
setups = ["frz"]
layers = "1-2"
scores = ["joint"]
epochs = 1
precision = "float32"
delete_caches = true
"""
    study = written(tmp_path, "study.toml", text + "beams = [1]")
    planned = cli("sweep", study, "--dry-run").out
    assert "0 of 3 runs" in planned and planned.count("top-down at its best layer") == 1
    *layers, searched = synprobe.run_sweep(study).records
    best = min(layers, key=lambda record: record["diagnostics"]["dev_loss"])
    assert (searched["fit"], searched["beam"], len(layers)) == (best["fit"], 1, 2)
    assert "0 jobs for 0 missing runs" in cli("sweep", study, "--dry-run").out
    study = written(tmp_path, "study.toml", text + "beams = [1, 2]")
    (plan,) = synprobe.run_sweep(study, dry_run=True).plans
    assert (plan.runs_done, plan.runs) == (3, 4)
    assert plan.stages[0].jobs[0].specs[0].layers == str(best["layer"])
