"""The `sweep` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import synprobe
from synprobe.commands import options
from synprobe.errors import SynprobeError

app = typer.Typer()


@app.command()
def sweep(
    study: Annotated[Path, Argument(help="A TOML file: models, treebanks and probes.")],
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the jobs, what is done, and the disk needed.")
    ] = False,
    jobs: Annotated[
        int | None, Option(help="Workers on this machine. Default: one for each GPU, or one.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs to Slurm, and wait.")] = False,
    delete_caches: Annotated[
        bool,
        Option("--delete-caches", help="Delete each cache that a sweep made after its last probe."),
    ] = False,
    examples: options.Examples = False,
    workspace: options.Workspace = None,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Run what a whole study still lacks, and write its report."""
    from synprobe.study.sweep.summary import format_failures, format_outcome, format_plan

    done = synprobe.run_sweep(
        study,
        workspace=workspace,
        dry_run=dry_run,
        jobs=jobs,
        slurm=slurm,
        delete_caches=delete_caches,
        trust_remote_code=trust_remote_code,
    )
    print(format_plan(done) if dry_run else format_outcome(done))
    records = done.records + done.pair_results
    if records and not dry_run:
        print(synprobe.write_report(records, out=done.folder / "report.html", examples=examples))
    if done.failures:
        raise SynprobeError(format_failures(done))
