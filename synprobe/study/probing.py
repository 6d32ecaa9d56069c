"""The probe stage: from a spec and a cache to stored results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from synprobe.errors import CacheError
from synprobe.progress import notice
from synprobe.specs.extraction import ModelObject
from synprobe.specs.probing import TREE_PROBES, ProbeSpec
from synprobe.specs.treebank import TreebankSpec, as_treebank_spec
from synprobe.store.cache import Cache
from synprobe.store.results import Record, Result, ResultStore, Run, as_record
from synprobe.store.workspace import Workspace
from synprobe.study.own_objects import fingerprints, own_objects
from synprobe.study.own_treebank import supply_tokens, supply_treebank
from synprobe.study.plan import finished_results, needs_dev, plan_runs
from synprobe.study.requests import needed_kinds
from synprobe.study.transfer import transferred


def run_probes(
    spec: ProbeSpec,
    *,
    cache: Cache | str | Path | None = None,
    test_cache: Cache | str | Path | None = None,
    workspace: str | Path | None = None,
    model: str | ModelObject | None = None,
    treebank: TreebankSpec | str | Path | None = None,
    force: bool = False,
) -> list[Record]:
    """One record per run, as `probe --json` prints them. Stored results are reused.

    Without `cache`, the workspace's only fitting one is used; `model` and `treebank` narrow that.
    With `test_cache`, its test split takes the place of the cache's own.
    To fine-tune a local model, `model` is its folder or object. For a cache that was shared
    without its treebank, `treebank` is your own copy.
    """
    space, treebank = Workspace(workspace), as_treebank_spec(treebank)
    tested = None if test_cache is None else space.open(test_cache)
    if cache is None:
        cache = space.only_cache(
            model=model.name if isinstance(model, ModelObject) else model,
            treebank=treebank.path,
            fits=lambda found: (
                needed_kinds(spec) <= set(found.treebank.kinds)
                and not (tested and found.identity == tested.manifest.identity)
            ),
        )
    cache = space.open(cache)
    if cache.manifest.holds_treebank and treebank != TreebankSpec(path=treebank.path):
        raise CacheError("this cache holds its own splits; for others, run `synprobe extract`")
    probing = Probing(
        spec=spec,
        cache=cache,
        test_cache=tested or cache,
        workspace=space,
        model=model,
        treebank=treebank,
        force=force,
    )
    return probing.records()


@dataclass(frozen=True, kw_only=True)
class Probing:
    spec: ProbeSpec
    cache: Cache
    test_cache: Cache
    workspace: Workspace
    model: str | ModelObject | None = None
    treebank: TreebankSpec | None = None
    force: bool = False

    def records(self) -> list[Record]:
        runs = self._plan()
        return self.complete(runs, decode_dev=needs_dev(runs))

    def complete(self, runs: Sequence[Run], *, decode_dev: bool) -> list[Record]:
        store = ResultStore(self.workspace.results_folder)
        reusable = () if self.force else runs
        results = finished_results(reusable, self.spec, store, decode_dev=decode_dev)
        if results:
            notice(f"Reusing {len(results)} stored results; --force redoes them.")
        if missing := [run for run in runs if run.name not in results]:
            self._supply(tokens=any(run.probe == "nap" or run.setup == "ftd" for run in missing))
            computed = self._compute(missing, decode_dev=decode_dev)
            results |= {result.run.name: result for result in computed}
        return [as_record(results[run.name], store.path(run)) for run in runs]

    def _plan(self) -> list[Run]:
        marks = {}
        if own_objects(self.spec):
            self._supply(tokens=False)
            marks = fingerprints(self.spec, self.cache)
        runs = plan_runs(self.spec, self.cache.manifest, marks)
        return transferred(runs, self.spec, self.cache.manifest, self.test_cache.manifest)

    def _supply(self, *, tokens: bool) -> None:
        if not self.cache.manifest.holds_treebank:
            own = supply_treebank(self.cache, as_treebank_spec(self.treebank))
            if tokens:
                supply_tokens(self.cache, own, self.model, self.spec.trust_remote_code)

    def _compute(self, runs: Sequence[Run], *, decode_dev: bool) -> Iterator[Result]:
        # Imported here: stored results need no torch, and only fine-tuning needs transformers.
        from synprobe.study.linear_runs import run_linear
        from synprobe.study.nap_runs import run_nap
        from synprobe.study.session import Session
        from synprobe.study.tree_runs import run_tree_probes

        session = Session(self.cache, self.spec, self.workspace, self.test_cache)
        if linear := [run for run in runs if run.probe == "linear" and run.setup != "ftd"]:
            yield from run_linear(session, linear, force=self.force)
        if of_trees := [run for run in runs if run.probe in TREE_PROBES]:
            yield from run_tree_probes(session, of_trees)
        if nap := [run for run in runs if run.probe == "nap"]:
            yield from run_nap(session, nap, decode_dev=decode_dev, force=self.force)
        if tuned := [run for run in runs if run.setup == "ftd"]:
            from synprobe.study.finetune_runs import run_finetuning

            yield from run_finetuning(session, tuned, model=self.model, force=self.force)
