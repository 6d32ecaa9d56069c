"""The probe stage: from a spec and a cache to stored results."""

from pathlib import Path
from typing import Any

from synprobe.progress import notice
from synprobe.specs import ProbeSpec
from synprobe.store.cache import Cache
from synprobe.store.results import ResultStore
from synprobe.store.workspace import Workspace
from synprobe.study.plan import needed_kinds, plan_runs


def run_probes(
    spec: ProbeSpec,
    *,
    cache: Cache | str | Path | None = None,
    workspace: str | Path | None = None,
    model: str | None = None,
    treebank: str | Path | None = None,
    force: bool = False,
) -> list[dict[str, Any]]:
    """One record per run, as `probe --json` prints them. Stored results are reused.

    Without `cache`, the workspace's only fitting one is used; `model` and `treebank` narrow that.
    """
    space = Workspace(workspace)
    kinds = needed_kinds(spec)
    if cache is None:
        cache = space.only_cache(
            model=model, treebank=treebank, fits=lambda found: kinds <= set(found.treebank.kinds)
        )
    elif not isinstance(cache, Cache):
        cache = space.open_cache(cache)
    runs = plan_runs(spec, cache.manifest)
    store = ResultStore(space.results_folder)
    results = {run.name: result for run in runs if not force and (result := store.find(run))}
    if results:
        notice(f"Reusing {len(results)} stored results; --force redoes them.")
    if missing := [run for run in runs if run.name not in results]:
        from synprobe.study.linear_runs import run_linear
        from synprobe.study.session import Session

        for result in run_linear(Session(cache, spec, store), missing):
            results[result.run.name] = result
    return [store.record(results[run.name]) for run in runs]
