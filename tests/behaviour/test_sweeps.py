"""Pairs and erasures in a study."""

import synprobe
from synprobe import PairSpec
from synprobe.study.sweep import running
from tests.support import written

STUDY = """
models = [{model!r}]
treebanks = ["sample"]
max_sentences = 60
precision = "float32"
delete_caches = true
[[grid]]
tags = ["xpos"]
layers = 1
setups = ["frz"]
pairs = ["mine.csv"]
erase = ["levels:depth"]
"""


def in_this_process(steps, *_):
    for job in (job for step in steps for job in step.stage.jobs):
        job.do()
    return []


def test_a_sweep_erases_before_it_deletes_and_repeats_nothing(tiny_lm, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "run_locally", in_this_process)
    pairs = written(tmp_path, "mine.csv", "good,bad\nCats sleep.,Cats sleeps.\n")
    study = written(tmp_path, "study.toml", STUDY.format(model=tiny_lm("gpt2")))
    synprobe.score_pairs(PairSpec(model=tiny_lm("gpt2"), pairs=pairs, precision="float32"))
    done = synprobe.run_sweep(study)
    assert (done.plans[0].runs, done.plans[0].runs_done, len(done.records)) == (3, 1, 1)
    assert [(r["erase"], r["layer"]) for r in done.pair_results] == [
        (None, None),
        ("levels:depth", 1),
    ]
    assert not synprobe.list_caches()
    assert "0 jobs for 0 missing runs" in cli("sweep", study, "--dry-run").out
    study.write_text(study.read_text().replace("levels:depth", "depth"))
    assert "cannot erase 'depth'" in cli("sweep", study, fails=True).error
