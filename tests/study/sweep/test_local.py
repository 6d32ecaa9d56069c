import os
import signal
import subprocess
import sys

import pytest
import torch

import synprobe
from synprobe import ExtractSpec, ProbeSpec
from synprobe.study.sweep.local import worker_environments
from tests.study.sweep.conftest import AWKWARD
from tests.support import wait_until

GRIDS = """
layers = "1-2"
precision = "float32"
[[grid]]
encodings = ["levels"]
[[grid]]
encodings = ["tetratagging"]
[[grid]]
strategies = ["top-down", "left-corner"]
layers = 1
setups = ["frz", "noise"]
beams = [2]
scores = ["joint"]
epochs = 2
"""


def figures(records):
    return {r["name"]: (r["test"], r["dev"], r["diagnostics"].get("action_loss")) for r in records}


def test_a_dry_run_lists_the_jobs_and_runs_none(study, cli):
    shown = cli("sweep", study(GRIDS), "--dry-run").out.splitlines()
    assert "0 of 14 runs are done; its cache needs" in shown[0]
    jobs = [line.split(AWKWARD)[-1] for line in shown[1:-1]]
    assert jobs == [
        "",
        ": word-level probes, standard recipe",
        ": nap frz layer 1, standard recipe",
        ": nap noise, standard recipe",
    ]
    assert shown[-1].startswith("4 jobs for 14 missing runs")
    assert not synprobe.list_caches() and not synprobe.load_results()


def test_a_killed_sweep_repeats_nothing_and_gives_the_same_results(study, cli, workspace, tmp_path):
    path = study(GRIDS)
    command = [sys.executable, "-m", "synprobe", "sweep", path, "--delete-caches"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            wait_until(lambda: len([*workspace.glob("results/*.json")]) >= 10, process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    finished = {path: path.stat().st_mtime_ns for path in workspace.glob("results/*.json")}
    assert len(finished) < 14 and len(synprobe.list_caches()) == 1

    again = cli("sweep", path, "--delete-caches", "--jobs", 2)
    assert f"14 of 14 runs have results; {len(finished)} had them before" in again.out
    assert "extract" not in again.notices and "word-level" not in again.notices
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert not synprobe.list_caches()
    assert again.out.splitlines()[-1].endswith("report.html")
    assert "0 jobs for 0 missing runs" in cli("sweep", path, "--dry-run").out

    model, treebank = (str(path.with_name(f"{kind} {AWKWARD}")) for kind in ("model", "trees"))
    extract = ExtractSpec(model=model, treebank=treebank, layers="1-2", precision="float32")
    nap = {"strategies": ["top-down", "left-corner"], "setups": ["frz", "noise"], "layers": 1}
    unbroken = [
        record
        for options in (
            {"encodings": ["levels", "tetratagging"]},
            nap | {"beams": [2], "scores": ["joint"], "epochs": 2},
        )
        for record in synprobe.extract_and_probe(
            extract, ProbeSpec(precision="float32", **options), workspace=tmp_path / "unbroken"
        )
    ]
    found = figures(synprobe.load_results())
    assert found == {name: pytest.approx(row, abs=1e-4) for name, row in figures(unbroken).items()}


def test_a_failed_job_stops_no_other_and_a_users_cache_stays(study, cli):
    path = study("""
layers = 1
setups = ["frz"]
delete_caches = true
[[grid]]
treebanks = ["absent"]
[[grid]]
treebanks = [{ path = "sample", max_sentences = 6 }]
strategies = ["top-down"]
recipes = ["paper"]
[[grid]]
""")
    model, treebank = (str(path.with_name(f"{kind} {AWKWARD}")) for kind in ("model", "trees"))
    mine = synprobe.extract_features(ExtractSpec(model=model, treebank=treebank, layers=1))
    thin = synprobe.TreebankSpec(max_sentences=6)
    damaged = synprobe.extract_features(ExtractSpec(model=model, treebank=thin, layers=1))
    (damaged.path / "arrays.zarr/text/train/pieces/c/0/0").unlink()
    finished = cli("sweep", path, "--jobs", 2, fails=True)
    assert "1 of 3 runs have results" in finished.out and "report.html" in finished.out
    _, planning, probing, log, *_ = finished.error.splitlines()
    assert "on absent: no such treebank" in planning
    assert "nap frz layer 1" in probing and "is damaged" in probing
    with open(log.split("log: ")[1]) as file:  # noqa: PTH123
        assert "is damaged" in file.read()
    assert mine.path.exists()


def test_each_worker_gets_its_own_gpu_and_share_of_the_cores(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-ab")

    def given(workers):
        found = worker_environments(workers)
        return [(each["CUDA_VISIBLE_DEVICES"], each["OMP_NUM_THREADS"]) for each in found]

    assert given(None) == [("5", "4"), ("GPU-ab", "4")]
    assert given(3) == [("5", "2"), ("GPU-ab", "2"), ("5", "2")]
