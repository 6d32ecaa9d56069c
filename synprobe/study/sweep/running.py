"""From a study file to its plan, and from the plan to results."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.specs.values import require_positive
from synprobe.store.files import write_whole
from synprobe.store.results import Record
from synprobe.store.workspace import Workspace, short_name
from synprobe.study.sweep.local import run_locally, worker_environments
from synprobe.study.sweep.outcomes import Failure
from synprobe.study.sweep.outlines import Outlines
from synprobe.study.sweep.pipelines import CachePlan, Pipeline
from synprobe.study.sweep.slurm import await_earlier_jobs, require_slurm, run_on_slurm
from synprobe.study.sweep.study_file import Cell, Study, read_study


@dataclass(frozen=True, kw_only=True)
class Sweep:
    folder: Path  # for its logs and its report
    plans: list[CachePlan]  # as they stood before any job ran
    disk: int  # the most that new caches take at one time
    free_disk: int
    failures: list[Failure]
    records: list[Record]


def run_sweep(
    study: str | Path,
    *,
    workspace: str | Path | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    slurm: bool = False,
    delete_caches: bool = False,
    trust_remote_code: bool = False,
) -> Sweep:
    """Do what the study still lacks. A job that fails is listed, and stops only those after it."""
    require_positive("jobs", jobs)
    if slurm and jobs:
        raise SynprobeError("--jobs is for this machine; for Slurm, set max_parallel in the study")
    read = read_study(Path(study), delete_caches=delete_caches, trust_remote_code=trust_remote_code)
    space = Workspace(workspace)
    folder = space.sweeps_folder / "studies" / read.name
    if slurm and not dry_run:
        require_slurm(folder)
        await_earlier_jobs(folder / "logs")
    pipelines, failures = _pipelines(read, space)
    plans = [pipeline.plan(shards=read.shards, delete=read.delete_caches) for pipeline in pipelines]
    sizes = sorted((plan.disk for plan in plans), reverse=True)
    if read.delete_caches:
        sizes = sizes[: read.caches_at_once if slurm else len(worker_environments(jobs))]
    free = shutil.disk_usage(next(p for p in (space.root, *space.root.parents) if p.exists())).free
    if not dry_run and any(plan.stages for plan in plans):
        for plan in plans:
            if plan.is_new:
                write_whole(plan.place.claim, b"")
        logs = folder / "logs"
        failures += run_on_slurm(plans, logs, read) if slurm else run_locally(plans, logs, jobs)
    return Sweep(
        folder=folder,
        plans=plans,
        disk=sum(sizes),
        free_disk=free,
        failures=failures,
        records=[record for pipeline in pipelines for record in pipeline.records()],
    )


def _pipelines(study: Study, workspace: Workspace) -> tuple[list[Pipeline], list[Failure]]:
    outlines = Outlines(workspace)
    pipelines: dict[str, Pipeline] = {}
    failures = []
    treebanks = list(dict.fromkeys(cell.treebank for cell in study.cells))
    for cell in sorted(study.cells, key=lambda cell: treebanks.index(cell.treebank)):
        try:
            spec, outline = outlines.of(cell.extract, cell.treebank)
            pipelines.setdefault(outline.identity, Pipeline(spec, outline, workspace)).add(
                cell.probe
            )
        except (SynprobeError, OSError) as error:
            failures.append(Failure(job=f"plan {_name(cell)}", reason=str(error)))
    return list(pipelines.values()), list(dict.fromkeys(failures))


def _name(cell: Cell) -> str:
    source = cell.treebank.path or cell.treebank.train or cell.treebank.dev or "sample"
    return f"{short_name(str(cell.extract.model))} on {Path(source).name}"
