"""A sweep on a real Slurm, which tests/one_node_slurm.sh starts on loopback."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import synprobe
from tests.study.sweep.conftest import AWKWARD
from tests.support import wait_until

SEARCHED = os.environ["PATH"] + ":/usr/sbin"
pytestmark = pytest.mark.skipif(
    not all(
        shutil.which(name, path=SEARCHED) for name in ("slurmctld", "slurmd", "munged", "srun")
    ),
    reason="needs Slurm",
)
STUDY = """
layers = 1
delete_caches = true
setups = ["frz"]
[[grid]]
[[grid]]
strategies = ["top-down"]
beams = [2]
scores = ["joint"]
epochs = 12
[extract]
shards = 2
[slurm]
gpus = 0
cpus = 1
memory_gb = 4
options = { comment = "it's $HOME" }
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("slurm")
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        ports = [str(each.getsockname()[1]) for each in sockets]
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    with subprocess.Popen([Path(__file__).parents[2] / "one_node_slurm.sh", folder, *ports]) as run:
        try:
            wait_until((folder / "node.pid").exists, run)
            wait_until(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle", run)
            yield
        finally:
            ask("scancel", "--partition=main")
            run.terminate()


def test_a_timed_out_job_resumes_and_a_cancelled_one_is_recovered(slurm, study, tmp_path):
    path, workspace = study(STUDY), tmp_path / f"work {AWKWARD}"
    train = path.with_name(f"trees {AWKWARD}") / "train.trees"
    train.write_text(train.read_text() * 45)  # so that training lasts long enough to be stopped
    logs = workspace / "sweeps/studies"

    def sweep():
        return synprobe.run_sweep(path, workspace=workspace, slurm=True)

    def checkpoint_time():
        return max((p.stat().st_mtime for p in workspace.glob("probes/*.checkpoint")), default=0)

    def log_text():
        return "".join(log.read_text() for log in logs.glob("*/logs/*_1_0_log.out"))

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(sweep)
        wait_until(lambda: checkpoint_time() or first.done())
        queue = ask("squeue", "--noheader", "--array", "--format=%i %k").splitlines()
        (nap,) = [line.split()[0] for line in queue if "_1 " in line]
        assert all(line.endswith(" it's $HOME") for line in queue)
        ask("scancel", "--signal=USR2", nap)  # what Slurm sends before a time limit
        wait_until(lambda: ask("squeue", "--noheader", "--format=%T", "--job", nap) == "PENDING")
        ask("scontrol", "update", f"JobId={nap}", "StartTime=now")
        wait_until(lambda: "Resuming after epoch" in log_text())
        ask("scancel", "--signal=KILL", nap)  # at once; it would finish within the grace time
        broken = first.result()
    assert [failure.job.split()[0] for failure in broken.failures] == ["probe", "delete"]
    assert "nap" in broken.failures[0].job and broken.failures[0].log.exists()
    assert [record["probe"] for record in broken.records] == ["linear"]

    mended = sweep()
    assert not mended.failures and not synprobe.list_caches(workspace)
    assert [len(stage.jobs) for stage in mended.plans[0].stages] == [1, 1]
    assert [record["treebank"] for record in mended.records] == [f"trees {AWKWARD}"] * 2
