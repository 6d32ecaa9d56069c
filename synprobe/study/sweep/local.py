"""Run jobs on this machine, each in a process of its own."""

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from pathlib import Path

import cloudpickle
import torch

from synprobe.progress import notice
from synprobe.store.files import digest, slug
from synprobe.study.sweep.outcomes import Failure
from synprobe.study.sweep.pipelines import CachePlan
from synprobe.study.sweep.work import Work

_WORKER = "from synprobe.study.sweep.work import do_piped_work; do_piped_work()"
_LONGEST_LOG_NAME = 150


def worker_environments(workers: int | None) -> list[dict[str, str]]:
    """The GPUs in turn and a share of the cores. More threads than cores would be ruinous."""
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))
    gpus = visible.split(",")[:count]
    workers = workers or len(gpus) or 1
    threads = str(max(1, torch.get_num_threads() // workers))
    return [
        {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
        | ({"CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} if gpus else {})
        for worker in range(workers)
    ]


def run_locally(plans: Sequence[CachePlan], logs: Path, workers: int | None) -> list[Failure]:
    jobs: list[Work] = []
    needs: dict[int, list[int]] = {}
    for plan in plans:
        before: list[int] = []
        for stage in plan.stages:
            numbers = list(range(len(jobs), len(jobs) + len(stage.jobs)))
            jobs += stage.jobs
            needs |= dict.fromkeys(numbers, before)
            before = numbers
    order = TopologicalSorter(needs)
    order.prepare()
    free = worker_environments(workers)
    ready: list[int] = []
    running: dict[Future[int], tuple[int, subprocess.Popen[bytes], dict[str, str]]] = {}
    failures: dict[int, Failure] = {}
    logs.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(free)) as waiters:
        try:
            while order.is_active():
                # Earlier caches first, so that few are on disk at a time.
                ready = sorted([*ready, *order.get_ready()])
                if ready and failures.keys() & {*needs[ready[0]]}:
                    failures[ready[0]] = Failure.skipped(jobs[ready[0]].name)
                    order.done(ready.pop(0))
                elif ready and free:
                    number, environment = ready.pop(0), free.pop(0)
                    notice(f"[{number + 1}/{len(jobs)}] {jobs[number].name}")
                    process = _start(jobs[number], _log(logs, jobs[number]), environment)
                    running[waiters.submit(process.wait)] = number, process, environment
                else:
                    for ended in wait(running, return_when=FIRST_COMPLETED).done:
                        number, _, environment = running.pop(ended)
                        if status := ended.result():
                            job, otherwise = jobs[number], f"it ended with status {status}"
                            failures[number] = Failure.from_log(
                                job.name, _log(logs, job), otherwise
                            )
                        free.append(environment)
                        order.done(number)
        finally:
            for _, process, _ in running.values():
                process.terminate()
    return [failures[number] for number in sorted(failures)]


def _log(logs: Path, job: Work) -> Path:
    return logs / f"{slug(job.name, _LONGEST_LOG_NAME)}-{digest(repr(job).encode())[:6]}.log"


def _start(job: Work, log: Path, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | environment,
        )
    assert process.stdin is not None
    with process.stdin:
        cloudpickle.dump(job, process.stdin)  # it also carries a family of the user's own
    return process
