"""The probe stage: from a spec and a cache to stored results."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from synprobe.errors import CacheError, SynprobeError
from synprobe.probe.requests import is_made_for, probes_asked
from synprobe.progress import notice
from synprobe.specs.extraction import ModelObject
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.treebank import SPLITS, TreebankSpec, as_treebank_spec
from synprobe.store.cache import Cache
from synprobe.store.cache_pairs import nonce_cache, own_copies, sealed_nonce_copies
from synprobe.store.manifest import Manifest
from synprobe.store.precisions import remember_precision, remembered_precision
from synprobe.store.results import Record, Result, ResultStore, as_record
from synprobe.store.usage import in_use
from synprobe.store.workspace import Workspace
from synprobe.study.plan import plan_tasks
from synprobe.study.tasks import Task, chosen_decodings
from synprobe.study.transfer import transferred
from synprobe.syntax.treebank import Treebank
from synprobe.syntax.trees import TREE_KINDS


def run_probes(
    spec: ProbeSpec,
    *,
    cache: Cache | str | Path | None = None,
    test_cache: Cache | str | Path | None = None,
    workspace: str | Path | None = None,
    model: str | ModelObject | None = None,
    treebank: TreebankSpec | str | Path | None = None,
    test_treebank: TreebankSpec | str | Path | None = None,
    force: bool = False,
) -> list[Record]:
    """One record per run, as `probe --json` prints them. Stored results are reused.

    Without `cache`, the workspace's only fitting one is used; `model` and `treebank` narrow that.
    With `test_cache`, its test split takes the place of the cache's own.
    To fine-tune a local model, `model` is its folder or object. For a cache that was shared
    without its treebank, `treebank` (or `test_treebank`) is your own copy.
    """
    probes_asked(spec, TREE_KINDS, "")
    if spec.nonce and test_cache:
        raise SynprobeError("--nonce and --test-cache each replace the test split; give one")
    space, treebank = Workspace(workspace), as_treebank_spec(treebank)
    tested = None if test_cache is None else space.open(test_cache)

    def fits(manifest: Manifest) -> bool:
        is_tested = tested and manifest.identity == tested.manifest.identity
        return not is_tested and is_made_for(spec, manifest.treebank.kinds)

    named: dict[str, Any] = {"model": _identifying(model, spec), "treebank": treebank}
    is_named = cache is not None
    cache = space.only_cache(fits=fits, **named) if cache is None else space.open(cache)
    if cache.manifest.holds_treebank and treebank != TreebankSpec(path=treebank.path):
        raise CacheError("this cache holds its own splits; for others, run `synprobe extract`")
    if is_named:
        space.require_match(cache, **named)
    if test_treebank:
        space.require_match(tested or cache, treebank=test_treebank)
    copies = own_copies(cache, treebank, tested, as_treebank_spec(test_treebank))
    if spec.nonce:
        others = space.caches()
        unsealed = sealed_nonce_copies(others, treebank)
        tested = nonce_cache(cache, others)
        copies |= {tested: unsealed[tested]} if tested in unsealed else {}
    tested = tested or cache
    tasks = plan_tasks(
        spec, cache.manifest, lambda: [s for x in SPLITS for s in cache.sentences(x)]
    )
    job = ProbeJob(
        spec=spec,
        cache=cache,
        tested=tested,
        workspace=space,
        model=model,
        copies=copies,
        force=force,
    )
    return job.records(transferred(tasks, cache.manifest, tested.manifest))


def _identifying(model: str | ModelObject | None, spec: ProbeSpec) -> str | None:
    if not isinstance(model, ModelObject):
        return model
    from synprobe.extract.loading import resolve_model

    return "@" + resolve_model(model, trust_remote_code=spec.trust_remote_code).revision


@dataclass(frozen=True, kw_only=True)
class ProbeJob:
    """Finds or computes the results of tasks. Of `spec` it reads only where and how to run."""

    spec: ProbeSpec
    cache: Cache
    tested: Cache
    workspace: Workspace
    model: str | ModelObject | None = None
    copies: dict[Cache, Treebank] = field(default_factory=dict)  # of caches that hold no treebank
    force: bool = False

    def records(self, planned: Sequence[Task]) -> list[Record]:
        """Where tasks wait for the choice of a layer, its decoded records replace their own."""
        first = self._records(planned, refit=self.force)
        due = chosen_decodings(planned, first)
        later = [task for tasks in due.values() for task in tasks]
        decoded = iter(self._records(later, refit=False) if later else ())
        found = {name: [*islice(decoded, len(tasks))] for name, tasks in due.items()}
        return [record for own in first for record in found.get(own["name"], [own])]

    def _records(self, planned: Sequence[Task], *, refit: bool) -> list[Record]:
        store, spec = ResultStore(self.workspace.results_folder), self.spec
        precision: str | None = spec.precision
        if precision == "auto":
            is_cheap = "torch" in sys.modules
            precision = None if is_cheap else remembered_precision(self.workspace.root, spec.device)
        tasks, results = self._stored(planned, precision, store) if precision else ([], {})
        if not tasks or len(results) < len(tasks):
            from synprobe.hardware import Hardware

            hardware = Hardware.choose(spec.device, spec.precision)
            if hardware.precision != precision:
                remember_precision(self.workspace.root, spec.device, hardware.precision)
                tasks, results = self._stored(planned, hardware.precision, store)
        if results:
            notice(f"Reusing {len(results)} stored results; --force redoes them.")
        if missing := [task for task in tasks if task.run.name not in results]:
            with in_use(self.cache.path), in_use(self.tested.path):
                results |= {r.run.name: r for r in self._compute(missing, hardware, refit)}
        return [as_record(results[task.run.name], store.path(task.run)) for task in tasks]

    def _stored(
        self, planned: Sequence[Task], precision: str, store: ResultStore
    ) -> tuple[list[Task], dict[str, Result]]:
        tasks = [task.on(self.cache.manifest, precision) for task in planned]
        found = {} if self.force else {task.run.name: task.finished(store) for task in tasks}
        return tasks, {name: result for name, result in found.items() if result}

    def _compute(self, tasks: Sequence[Task], hardware: Any, refit: bool) -> Iterator[Result]:
        # Imported here: stored results need no torch, and only fine-tuning needs transformers.
        from synprobe.probe.features.splits import Splits
        from synprobe.study.fitting import run_tasks

        model, trusted = self.cache.manifest.model, self.spec.trust_remote_code
        if any(task.family.unit == "token" or task.features.setup == "ftd" for task in tasks):
            for cache, copy in self.copies.items():
                from synprobe.extract.supplied_tokens import supply_tokens

                supply_tokens(cache, copy, self.model, trusted)

        def live(*wanted: Any) -> Any:
            from synprobe.extract.loading import LoadedModel
            from synprobe.study.live import live_features

            loaded = LoadedModel.recorded(model, self.model, trust_remote_code=trusted)
            return live_features(loaded, model, hardware, *wanted)

        splits = Splits(self.cache, self.tested, hardware, memory=self.spec.memory, live=live)
        return run_tasks(tasks, splits, self.workspace, force=refit)
