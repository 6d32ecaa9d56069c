"""The probe stage: from a spec and a cache to stored results."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.specs import ProbeSpec, TreebankSpec
from synprobe.store.cache import Cache
from synprobe.store.results import Result, ResultStore, Run
from synprobe.store.workspace import Workspace
from synprobe.study.own_treebank import supply_tokens, supply_treebank
from synprobe.study.plan import needed_kinds, plan_runs


def run_probes(
    spec: ProbeSpec,
    *,
    cache: Cache | str | Path | None = None,
    workspace: str | Path | None = None,
    model: str | None = None,
    treebank: TreebankSpec | str | Path | None = None,
    force: bool = False,
) -> list[dict[str, Any]]:
    """One record per run, as `probe --json` prints them. Stored results are reused.

    Without `cache`, the workspace's only fitting one is used; `model` and `treebank` narrow that.
    To fine-tune a local model, `model` names its folder. For a cache that was shared without
    its treebank, `treebank` is your own copy.
    """
    space = Workspace(workspace)
    if not isinstance(treebank, TreebankSpec):
        treebank = TreebankSpec(path=treebank)
    kinds = needed_kinds(spec)
    if cache is None:
        cache = space.only_cache(
            model=model,
            treebank=treebank.path,
            fits=lambda found: kinds <= set(found.treebank.kinds),
        )
    elif not isinstance(cache, Cache):
        cache = Cache(space.locate(cache))
    if cache.manifest.holds_treebank and (treebank.train or treebank.dev or treebank.test):
        raise CacheError("this cache holds its own splits; for others, run `synprobe extract`")
    runs = plan_runs(spec, cache.manifest)
    store = ResultStore(space.results_folder)
    # Parsing dev doubles NAP's search, and serves only to choose among layers.
    need_dev = len({run.layer for run in runs} - {None}) > 1
    results = {
        run.name: result
        for run in runs
        if not force
        and (result := store.find(run))
        and not (need_dev and result.dev is None and run.layer is not None)
    }
    if results:
        notice(f"Reusing {len(results)} stored results; --force redoes them.")
    if missing := [run for run in runs if run.name not in results]:
        if not cache.manifest.holds_treebank:
            own = supply_treebank(cache, treebank)
            if any(run.probe == "nap" or run.setup == "ftd" for run in missing):
                supply_tokens(cache, own, model, spec.trust_remote_code)
        computed = _compute(
            cache, spec, space, missing, model=model, need_dev=need_dev, force=force
        )
        results |= {result.run.name: result for result in computed}
    return [store.record(results[run.name]) for run in runs]


def _compute(
    cache: Cache,
    spec: ProbeSpec,
    workspace: Workspace,
    runs: Sequence[Run],
    *,
    model: str | None,
    need_dev: bool,
    force: bool,
) -> Iterator[Result]:
    # Imported here: stored results need no torch, and only fine-tuning needs transformers.
    from synprobe.study.linear_runs import run_linear
    from synprobe.study.nap_runs import run_nap
    from synprobe.study.session import Session

    session = Session(cache, spec, workspace)
    if linear := [run for run in runs if run.probe == "linear" and run.setup != "ftd"]:
        yield from run_linear(session, linear)
    if nap := [run for run in runs if run.probe == "nap"]:
        yield from run_nap(session, nap, decode_dev=need_dev, force=force)
    if tuned := [run for run in runs if run.setup == "ftd"]:
        from synprobe.study.finetune_runs import run_finetuning

        yield from run_finetuning(session, tuned, model=model, force=force)
