"""Run jobs on this machine, each in a process of its own."""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path

import torch

from synprobe.progress import notice
from synprobe.store.files import digest, slug
from synprobe.study.sweep.outcomes import Failure
from synprobe.study.sweep.steps import Step
from synprobe.study.sweep.work import Work

_WORKER = "from synprobe.study.sweep.work import do_piped_work; do_piped_work()"
_LONGEST_LOG_NAME = 150
_GPUS = "CUDA_VISIBLE_DEVICES"

Environment = dict[str, str]


def worker_environments(workers: int | None) -> list[Environment]:
    """The GPUs in turn and a share of the cores. More threads than cores would be ruinous."""
    count = torch.cuda.device_count()
    visible = os.environ.get(_GPUS) or ",".join(map(str, range(count)))
    gpus = visible.split(",")[:count]
    workers = workers or len(gpus) or 1
    threads = str(max(1, torch.get_num_threads() // workers))
    return [
        {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
        | ({_GPUS: gpus[worker % len(gpus)]} if gpus else {})
        for worker in range(workers)
    ]


@dataclass(frozen=True)
class _Running:
    number: int
    process: subprocess.Popen[bytes]
    workers: list[Environment]


def run_locally(steps: Sequence[Step], logs: Path, workers: int | None) -> list[Failure]:
    jobs = [job for step in steps for job in step.stage.jobs]
    numbers = iter(range(len(jobs)))
    of_stage = {step.stage: [next(numbers) for _ in step.stage.jobs] for step in steps}
    needs, order = {}, TopologicalSorter[int]()
    for step in steps:
        for number in of_stage[step.stage]:
            needs[number] = {n for stage in step.needs for n in of_stage[stage]}
            order.add(number, *needs[number], *(n for s in step.follows for n in of_stage[s]))
    order.prepare()
    every = worker_environments(workers)
    free = list(every)
    ready: list[int] = []
    running: dict[Future[int], _Running] = {}
    failures: dict[int, Failure] = {}
    logs.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(every)) as waiters:
        try:
            while order.is_active():
                # Earlier caches first, so that few are on disk at a time.
                ready = sorted([*ready, *order.get_ready()])
                wanted = len(every) if ready and jobs[ready[0]].spans_devices else 1
                if ready and failures.keys() & needs[ready[0]]:
                    failures[ready[0]] = Failure.skipped(jobs[ready[0]].name)
                    order.done(ready.pop(0))
                elif ready and len(free) >= wanted:
                    number, taken, free = ready.pop(0), free[:wanted], free[wanted:]
                    notice(f"[{number + 1}/{len(jobs)}] {jobs[number].name}")
                    process = _start(jobs[number], logs, taken[0], every)
                    running[waiters.submit(process.wait)] = _Running(number, process, taken)
                else:
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        ended = running.pop(future)
                        _dismiss(ended.process)
                        if status := future.result():
                            job, otherwise = jobs[ended.number], f"it ended with status {status}"
                            failures[ended.number] = Failure.from_log(
                                job.name, _log(logs, job), otherwise
                            )
                        free += ended.workers
                        order.done(ended.number)
        finally:
            for unfinished in running.values():
                unfinished.process.terminate()
                _dismiss(unfinished.process)
    return [failures[number] for number in sorted(failures)]


def _log(logs: Path, job: Work) -> Path:
    mark = digest(f"{job.name} {job.place.key} {getattr(job, 'spec', '')}".encode())[:6]
    return logs / f"{slug(job.name, _LONGEST_LOG_NAME)}-{mark}.log"


def _start(
    job: Work, logs: Path, worker: Environment, every: Sequence[Environment]
) -> subprocess.Popen[bytes]:
    """A job that spans devices has the machine to itself."""
    if job.spans_devices:
        worker = {}
    else:
        job = replace(job, sharers=sum(other.get(_GPUS) == worker.get(_GPUS) for other in every))
    with _log(logs, job).open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | worker,
        )
    assert process.stdin is not None
    with suppress(BrokenPipeError):  # it died at once, and its log says why
        pickle.dump(job, process.stdin)
        process.stdin.flush()
    return process


def _dismiss(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    with suppress(BrokenPipeError):
        process.stdin.close()
