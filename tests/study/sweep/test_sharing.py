"""What sweeps share with each other and with the user: caches, twins, devices and the machine."""

import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
import torch

import synprobe
from synprobe import ExtractSpec
from synprobe.specs.values import parse_size
from synprobe.study.sweep import local, running
from synprobe.study.sweep.steps import steps_of
from tests import tiny_models
from tests.study.sweep.conftest import AWKWARD
from tests.support import wait_until, written

SMALL = 'layers = 1\nsetups = ["frz"]\nprecision = "float32"\ndelete_caches = true\n'


@pytest.fixture
def in_process(monkeypatch):
    """Jobs run here, which is quicker. One whose name holds `stop[0]` is interrupted."""
    stop = []

    def run(steps, logs, workers):
        for job in (job for step in steps for job in step.stage.jobs):
            if stop and stop[0] in job.name:
                stop.clear()
                raise KeyboardInterrupt
            job.do()
        return []

    monkeypatch.setattr(running, "run_locally", run)
    return stop


def interrupted(path, in_process):
    in_process.append("probe ")
    with pytest.raises(KeyboardInterrupt):
        synprobe.run_sweep(path)


@pytest.mark.parametrize("removed_first", [False, True])
def test_a_cache_that_the_user_extracts_is_theirs(removed_first, study, in_process):
    path = study(SMALL)
    interrupted(path, in_process)
    if removed_first:
        synprobe.remove_cache(synprobe.list_caches()[0]["path"])
    model, treebank = (str(path.with_name(f"{kind} {AWKWARD}")) for kind in ("model", "trees"))
    mine = synprobe.extract_features(
        ExtractSpec(model=model, treebank=treebank, layers=1, precision="float32")
    )
    assert len(synprobe.run_sweep(path).records) == 1 and not mine.verify()


def test_the_last_of_two_sweeps_deletes_their_cache(study, in_process):
    first = study(SMALL)
    second = written(first.parent, "other.toml", first.read_text() + 'encodings = ["tetratagging"]')
    interrupted(first, in_process)
    interrupted(second, in_process)
    assert synprobe.run_sweep(first).records and len(synprobe.list_caches()) == 1
    assert synprobe.run_sweep(second).records and not synprobe.list_caches()


def test_what_is_damaged_is_redone(study, in_process, workspace):
    path = study(SMALL.replace("true", "false") + 'encodings = ["levels", "tetratagging"]')
    before = synprobe.run_sweep(path).records
    for file in (
        before[0]["result"],
        before[1]["predictions"],
        *workspace.glob("caches/*/manifest.json"),
    ):
        with open(file, "r+b") as opened:  # noqa: PTH123
            opened.truncate(40)
    written(workspace, "results/all.json", "[]")
    again = synprobe.run_sweep(path)
    assert again.plans[0].runs_done == 0
    assert [record["test"] for record in again.records] == [record["test"] for record in before]


def test_two_studies_of_one_name_keep_their_own_reports(study, in_process):
    first = study(SMALL)
    text = 'models = ["../%s"]\ntreebanks = [{ path = "sample", max_sentences = 9 }]\n'
    first.with_name(f"model {AWKWARD}").rename(first.with_name("m"))
    one, other = (written(first.parent / name, "a.toml", text % "m" + SMALL) for name in "xy")
    folders = [synprobe.run_sweep(path).folder for path in (one, other, one)]
    assert folders[0] == folders[2] != folders[1]


def test_checkpoints_share_one_twin_even_as_their_caches_are_deleted(tmp_path, in_process, capsys):
    for step in (1, 2, 3):
        tiny_models.build(
            "gpt2", tmp_path / f"step{step}", edit=lambda m, s=step: m.wte.weight.mul_(s)
        )
    text = (
        'models = ["step*"]\ntreebanks = ["sample"]\nmax_sentences = 20\nencodings = ["relative"]\n'
    )
    path = written(tmp_path, "a.toml", text + SMALL.replace('"frz"', '"frz", "rnd"'))
    done = synprobe.run_sweep(path)
    assert capsys.readouterr().err.count("Took rnd-0") == 2 and not synprobe.list_caches()
    assert sorted({record["step"] for record in done.records}) == [1, 2, 3]
    assert not any(plan.stages for plan in synprobe.run_sweep(path, dry_run=True).plans)
    for at_once in (1, 2, None):
        seen = set()
        for step in steps_of(done.plans, at_once):
            assert {*step.needs, *step.follows} <= seen
            seen.add(step.stage)
        assert len(step.follows) == 2 and step.stage is done.plans[0].stages[-1]


def test_workers_divide_a_device_and_a_device_map_gets_them_all(study, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    report = "import os, pickle, sys; j = pickle.load(sys.stdin.buffer)\n"
    report += "print(j.sharers, os.getenv('CUDA_VISIBLE_DEVICES'))"
    monkeypatch.setattr(local, "_WORKER", report)
    path = study(SMALL.replace("true", "false") + '[extract]\ndevice_map = "auto"')
    done = synprobe.run_sweep(path, jobs=4)
    assert [log.read_text() for log in sorted(done.folder.glob("logs/*"))] == ["1 None\n", "2 0\n"]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    share = replace(done.plans[0].stages[0].jobs[0], sharers=4).memory_share()
    assert parse_size(share) < psutil.virtual_memory().total / 4


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_its_sweep(how, tmp_path):
    """The job stands still, so only the sweep's end can stop it."""
    code = f"""
import time
from synprobe.stopping import ending_cleanly
from synprobe.study.sweep.local import Path, Step, run_locally
from synprobe.study.sweep.work import Delete
from synprobe.study.sweep.pipelines import Stage
from types import SimpleNamespace
def stand_still():
    print("started", flush=True)
    time.sleep(100)
job = Delete(name="wait", place=SimpleNamespace(key="", paths=stand_still))
with ending_cleanly():
    run_locally([Step(Stage(kind="probe", jobs=[job]))], Path({str(tmp_path)!r}), 1)
"""
    with subprocess.Popen([sys.executable, "-c", code]) as sweep:
        wait_until(
            lambda: any("started" in log.read_text() for log in tmp_path.glob("*.log")), sweep
        )
        (worker,) = psutil.Process(sweep.pid).children()
        sweep.send_signal(how)
    wait_until(
        lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, seconds=30
    )
