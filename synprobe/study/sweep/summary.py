"""What `sweep` prints."""

from synprobe.store.files import format_size
from synprobe.study.sweep.running import Sweep


def format_plan(sweep: Sweep) -> str:
    lines = []
    for plan in sweep.plans:
        disk = f"; its cache needs {format_size(plan.disk)}" if plan.disk else ""
        lines.append(f"{plan.name}: {plan.runs_done:,} of {plan.runs:,} runs are done{disk}")
        lines += [f"  {job.name}" for stage in plan.stages for job in stage.jobs]
    jobs = sum(len(stage.jobs) for plan in sweep.plans for stage in plan.stages)
    missing = sum(plan.runs - plan.runs_done for plan in sweep.plans)
    lines.append(
        f"{jobs:,} jobs for {missing:,} missing runs. They need {format_size(sweep.disk)} of disk, "
        f"and {format_size(sweep.free_disk)} is free."
    )
    return "\n".join(lines)


def format_outcome(sweep: Sweep) -> str:
    runs, before = (sum(getattr(p, key) for p in sweep.plans) for key in ("runs", "runs_done"))
    done = len(sweep.records) + len(sweep.pair_results)
    return f"{done:,} of {runs:,} runs have results; {before:,} had them before."


def format_failures(sweep: Sweep) -> str:
    lines = [f"{len(sweep.failures):,} job(s) failed; the same command tries them again."]
    for failure in sweep.failures:
        lines.append(f"  {failure.job}: {failure.reason}")
        lines += [f"    log: {failure.log}"] if failure.log else []
    return "\n".join(lines)
