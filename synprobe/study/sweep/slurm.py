"""Run jobs on Slurm through submitit: an array for each stage, which waits for the one before."""

import getpass
import shutil
import subprocess
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from synprobe.errors import SynprobeError
from synprobe.extras import require_extra
from synprobe.progress import notice, progress_bar
from synprobe.store.files import slug, write_whole
from synprobe.study.sweep.outcomes import Failure
from synprobe.study.sweep.pipelines import Stage
from synprobe.study.sweep.steps import Step
from synprobe.study.sweep.study_file import Resources, Study

_SUBMITTED = "submitted.txt"
_MOST_TIMEOUTS = 20
_POLL_SECONDS = (1, 30)


def require_slurm(logs: Path) -> None:
    require_extra("slurm", "submitit", "--slurm")
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise SynprobeError("--slurm needs sbatch, srun and squeue, and they are not on the PATH")
    if {*"%\\"} & {*str(logs)} or not str(logs).isprintable():
        raise SynprobeError(f"Slurm gives %, \\ and line breaks in {logs} a meaning; use another")


def await_earlier_jobs(logs: Path) -> None:
    """Those of a sweep that was interrupted while it waited: they run on without it."""
    path = logs / _SUBMITTED
    if path.exists():
        _await({*path.read_text().split()})
        path.unlink()


def run_on_slurm(steps: Sequence[Step], logs: Path, study: Study) -> list[Failure]:
    submitted: list[tuple[str, Any]] = []
    arrays: dict[Stage, str] = {}
    for step in steps:
        stage, conditions = step.stage, [f"afterok:{arrays[before]}" for before in step.needs]
        conditions += [f"afterany:{arrays[before]}" for before in step.follows]
        jobs = _submit(stage, study.resources[stage.kind], conditions, logs)
        submitted += [(work.name, job) for work, job in zip(stage.jobs, jobs, strict=True)]
        write_whole(logs / _SUBMITTED, "\n".join(job.job_id for _, job in submitted).encode())
        arrays[stage] = jobs[0].job_id.partition("_")[0]
    for name, job in submitted:
        notice(f"Slurm job {job.job_id}: {name}")
    await_earlier_jobs(logs)
    return [
        Failure.from_log(name, job.paths.stdout, "it was cancelled, or a job before it failed")
        for name, job in submitted
        if not job.paths.result_pickle.exists() or job.exception()
    ]


def _submit(stage: Stage, wanted: Resources, conditions: Sequence[str], logs: Path) -> list[Any]:
    import submitit
    from submitit.core.utils import FailedJobError

    executor = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_TIMEOUTS)
    executor.update_parameters(
        job_name=slug(stage.jobs[0].name.partition(":")[0]),
        time=wanted.time_minutes,
        cpus_per_task=wanted.cpus,
        mem=f"{wanted.memory_gb}G",
        gres=f"gpu:{wanted.gpus}" if wanted.gpus else None,
        partition=wanted.partition,
        account=wanted.account,
        qos=wanted.qos,
        constraint=wanted.constraint,
        array_parallelism=wanted.max_parallel,
        dependency=",".join(conditions) or None,
        stderr_to_stdout=True,
        srun_args=[f"--cpus-per-task={wanted.cpus}"],  # some versions of srun do not inherit it
        setup=[f"export OMP_NUM_THREADS={wanted.cpus} MKL_NUM_THREADS={wanted.cpus}"],
        additional_parameters={"requeue": True, "kill-on-invalid-dep": "yes", **wanted.options},
    )
    try:
        return list(executor.submit_array(stage.jobs))
    except FailedJobError as error:
        raise SynprobeError(f"Slurm refused {stage.jobs[0].name}: {error}") from None


def _await(ids: Collection[str]) -> None:
    """squeue is asked, since submitit cannot see a cancelled job where Slurm keeps no accounts."""
    command = [
        "squeue",
        "--noheader",
        "--array",
        "--all",
        "--format=%i",
        "--user",
        getpass.getuser(),
    ]
    pause: float = _POLL_SECONDS[0]
    notice("Waiting for Slurm. Ctrl-C leaves the jobs running; the same command waits again.")
    with progress_bar("jobs", total=len(ids), unit="jobs") as bar:
        while bar.n < len(ids):
            answer = subprocess.run(command, capture_output=True, text=True, check=False)
            if answer.returncode:  # a busy controller times out now and then
                notice(f"squeue failed, and will be asked again: {answer.stderr.strip()}")
            else:
                bar.update(len({*ids} - {*answer.stdout.split()}) - bar.n)
            time.sleep(pause * (bar.n < len(ids)))
            pause = min(1.05 * pause, _POLL_SECONDS[1])
