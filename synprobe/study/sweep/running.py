"""From a study file to its plan, and from the plan to results."""

import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.specs.values import require_positive
from synprobe.store.claims import join_claim
from synprobe.store.files import digest, write_whole
from synprobe.store.results import Record
from synprobe.store.usage import locked
from synprobe.store.workspace import Workspace, short_name
from synprobe.study.sweep.local import run_locally, worker_environments
from synprobe.study.sweep.outcomes import Failure
from synprobe.study.sweep.outlines import Outlines
from synprobe.study.sweep.pipelines import CachePlan, Pipeline
from synprobe.study.sweep.slurm import await_earlier_jobs, require_slurm, run_on_slurm
from synprobe.study.sweep.steps import steps_of
from synprobe.study.sweep.study_file import Cell, Study, read_study

_OWNER = ".study"


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """What `run_sweep` planned, and what came of it."""

    folder: Path  # for its logs and its report
    plans: list[CachePlan]  # as they stood before any job ran
    disk: int  # the most that new caches take at one time
    free_disk: int
    failures: list[Failure]
    records: list[Record]
    pair_results: list[Record]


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
    sweep = digest(os.fsencode(Path(study).resolve()))
    folder = _folder(space, read.name, sweep)
    if slurm and not dry_run:
        require_slurm(folder)
    # A second run of the same study waits, and then finds nothing left to do.
    with nullcontext() if dry_run else locked(folder):
        if not dry_run:
            write_whole(folder / _OWNER, sweep.encode())
        if slurm and not dry_run:
            await_earlier_jobs(folder / "logs")
        pipelines, failures = _pipelines(
            read, Outlines(space, fetch=slurm and not dry_run), space, sweep
        )
        for path in () if dry_run else (path for p in pipelines for path in p.place().paths()):
            join_claim(path, sweep)
        plans = [
            pipeline.plan(shards=read.shards, delete=read.delete_caches) for pipeline in pipelines
        ]
        free = shutil.disk_usage(
            next(p for p in (space.root, *space.root.parents) if p.exists())
        ).free
        steps = steps_of(plans, read.caches_at_once if slurm else None)
        if steps and not dry_run:
            logs = folder / "logs"
            failures += run_on_slurm(steps, logs, read) if slurm else run_locally(steps, logs, jobs)
    sizes = sorted((plan.disk for plan in plans), reverse=True)
    if read.delete_caches:
        twins = [plan.twins for plan in plans if plan.twins]
        at_once = read.caches_at_once if slurm else len(worker_environments(jobs))
        sizes = sizes[: at_once + (len({*twins}) < len(twins))]
    return Sweep(
        folder=folder,
        plans=plans,
        disk=sum(sizes),
        free_disk=free,
        failures=failures,
        records=[record for pipeline in pipelines for record in pipeline.records()],
        pair_results=[record for p in pipelines for record in p.pairs.records(p.place())],
    )


def _folder(workspace: Workspace, name: str, sweep: str) -> Path:
    """Named after the study's file, unless another file of that name has it."""
    folder = workspace.sweeps_folder / "studies" / name
    is_taken = (folder / _OWNER).exists() and (folder / _OWNER).read_bytes() != sweep.encode()
    return folder.with_name(f"{name}-{sweep[:6]}") if is_taken else folder


def _pipelines(
    study: Study, outlines: Outlines, workspace: Workspace, sweep: str
) -> tuple[list[Pipeline], list[Failure]]:
    pipelines: dict[str, Pipeline] = {}
    failures = []
    treebanks = list(dict.fromkeys(cell.treebank for cell in study.cells))
    for cell in sorted(study.cells, key=lambda cell: treebanks.index(cell.treebank)):
        try:
            spec, outline = outlines.of(cell.extract, cell.treebank)
            pipelines.setdefault(outline.identity, Pipeline(spec, outline, workspace, sweep))
            pipelines[outline.identity].add(cell.probe)
            pipelines[outline.identity].pairs.add(cell.pairs)
        except (SynprobeError, OSError) as error:
            failures.append(Failure(job=f"plan {_name(cell)}", reason=str(error)))
    return list(pipelines.values()), list(dict.fromkeys(failures))


def _name(cell: Cell) -> str:
    source = cell.treebank.path or cell.treebank.train or cell.treebank.dev or "sample"
    return f"{short_name(str(cell.extract.model))} on {Path(source).name}"
