"""For one cache: the runs that a study wants of it, and the jobs that the missing ones take."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from synprobe.grouping import grouped
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.values import CACHED_SETUPS
from synprobe.store.claims import claimants
from synprobe.store.files import identity_of
from synprobe.store.manifest import Manifest, feature_set_name
from synprobe.store.results import Record, ResultStore, as_record
from synprobe.store.shards import listed_arrays
from synprobe.store.workspace import Workspace, short_name
from synprobe.study.plan import plan_tasks
from synprobe.study.sweep.pair_runs import PairRuns, with_erased_layers
from synprobe.study.sweep.place import Place
from synprobe.study.sweep.work import Delete, Extract, Probe, Work
from synprobe.study.tasks import Task, chosen_decodings


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage:
    """Jobs that can run side by side, once the stage before them has succeeded."""

    kind: str  # extract, probe or delete: whose resources they get
    jobs: Sequence[Work]


class Pipeline:
    def __init__(
        self, spec: ExtractSpec, outline: Manifest, workspace: Workspace, sweep: str
    ) -> None:
        self._sweep = sweep
        self.name = f"{short_name(outline.model.name)} on {outline.treebank.name}"
        self._spec = spec
        self._outline = outline
        self._workspace = workspace
        self._store = ResultStore(workspace.results_folder)
        self.pairs = PairRuns(spec, outline, workspace)
        self._wanted: dict[str, tuple[ProbeSpec, Task]] = {}
        self._choices: list[tuple[ProbeSpec, list[Task]]] = []  # each awaits the best of its layers

    def add(self, spec: ProbeSpec) -> None:
        outline = self._outline
        sets = [feature_set_name(s, seed) for s in CACHED_SETUPS for seed in spec.seeds or [0]]
        arrays = outline.planned_arrays(dict.fromkeys(sets, range(len(outline.model.layers))))
        how = ProbeSpec(
            memory=spec.memory, device=spec.device, trust_remote_code=spec.trust_remote_code
        )
        tasks = plan_tasks(spec, msgspec.structs.replace(outline, arrays=arrays))
        waiting = (task for task in tasks if task.decodings)
        self._choices += [(how, group) for group in grouped(waiting, lambda task: task.title)]
        for task in tasks:
            _, known = self._wanted.get(task.run.name, (how, task))
            self._wanted[task.run.name] = (
                how,
                replace(
                    task,
                    evidence=tuple(sorted({*task.evidence, *known.evidence})),
                    scores_dev=task.scores_dev or known.scores_dev,
                    keeps_probe=task.keeps_probe or known.keeps_probe,
                    decodings=(),
                ),
            )

    def place(self) -> Place:
        """With one precision, if any work has been done in one."""
        asked = self._spec.precision
        precisions = ("bfloat16", "float32") if asked == "auto" else (asked,)
        place = Place(
            workspace=self._workspace.root,
            candidates=[self._outline.at_precision(precision) for precision in precisions],
            backend=self._spec.backend,
            key=self._outline.identity,
            sweep=self._sweep,
        )
        progress = [
            (
                sum(self._store.path(t.run).exists() for _, t in self._tasks(place, m))
                + self.pairs.done(m),
                bool(listed_arrays(path)),
            )
            for m, path in zip(place.candidates, place.paths(), strict=True)
        ]
        if not any(max(progress)):
            return place
        return replace(place, candidates=[place.candidates[progress.index(max(progress))]])

    def records(self) -> list[Record]:
        place = self.place()
        tasks = [task for _, task in self._tasks(place, place.candidates[0])]
        tasks += [task for _, waiting in self._choices for task in self._due(place, waiting) or ()]
        return self._records({task.run.name: task for task in tasks}.values())

    def _records(self, tasks: Iterable[Task]) -> list[Record]:
        found = (self._store.find(task.run) for task in tasks)
        return [as_record(result, self._store.path(result.run)) for result in found if result]

    def run_count(self) -> int:
        chosen = sum(_runs_of_one_layer(tasks) for _, tasks in self._choices)
        return len(self._wanted) + chosen + len(self.pairs.runs(self._outline))

    def plan(self, *, shards: int, delete: bool) -> "CachePlan":
        place = self.place()
        probes, decodings = list(self._probe_jobs(place)), list(self._decoding_jobs(place))
        missing = [task for job in (*probes, *decodings) for task in job.tasks]
        to_do = sum(len(job.tasks) for job in probes)
        to_do += sum(_runs_of_one_layer(job.tasks) for job in decodings)
        pairs = list(self.pairs.jobs(place, self.name))
        to_do += sum(len(job.runs) for job in pairs)
        cache = place.cache()
        held = cache.manifest.arrays if cache else {}
        layers = with_erased_layers(_layers_for(missing), pairs)
        if missing and not (layers or cache):  # noise and ftd read no vectors, but need a cache
            layers = {"frz": [0]}
        needed = self._outline.planned_arrays(layers)
        lacking = {name: info for name, info in needed.items() if name not in held}
        stages = []
        if lacking:
            specs = list(self._extract_specs(place, layers))
            whole = Extract(name=f"extract {self.name}", place=place, specs=specs)
            parts = [f"{number}/{shards}" for number in range(1, shards + 1) if shards > 1]
            shared = [replace(whole, name=f"{whole.name}, shard {s}", shard=s) for s in parts]
            stages += [Stage(kind="extract", jobs=shared), Stage(kind="extract", jobs=[whole])]
        stages += [Stage(kind="probe", jobs=probes), Stage(kind="probe", jobs=[*decodings, *pairs])]
        if delete and ((lacking and cache is None) or (cache and claimants(cache.path))):
            deletion = Delete(name=f"delete {self.name}", place=place)
            stages.append(Stage(kind="delete", jobs=[deletion]))
        model, splits = self._outline.model, self._outline.treebank.splits.values()
        twins = identity_of([model.architecture, [split.token_digest for split in splits]])
        return CachePlan(
            name=self.name,
            place=place,
            stages=[stage for stage in stages if stage.jobs],
            runs=self.run_count(),
            runs_done=self.run_count() - to_do,
            disk=sum(len(info.hashes) * info.chunk_bytes for info in lacking.values()),
            twins=twins if any(name.startswith("rnd") for name in lacking) else None,
        )

    def _tasks(self, place: Place, outline: Manifest) -> list[tuple[ProbeSpec, Task]]:
        """Both stages have one precision."""
        manifest = place.with_twins(outline)
        return [(how, task.on(manifest, outline.precision)) for how, task in self._wanted.values()]

    def _probe_jobs(self, place: Place) -> Iterator[Probe]:
        tasks = self._tasks(place, place.candidates[0])
        missing = [(how, task) for how, task in tasks if not task.finished(self._store)]
        for group in grouped(missing, lambda pair: (pair[0], _job_title(pair[1]))):
            yield self._job(place, _job_title(group[0][1]), group[0][0], [t for _, t in group])

    def _decoding_jobs(self, place: Place) -> Iterator[Probe]:
        """Until all layers have their results, a job gets them all, and makes the choice."""
        for how, waiting in self._choices:
            due, first = self._due(place, waiting), waiting[0]
            if tasks := waiting if due is None else [t for t in due if not t.finished(self._store)]:
                title = f"{first.run.strategy or first.family.name} at its best layer"
                yield self._job(place, title, how, tasks)

    def _due(self, place: Place, waiting: Sequence[Task]) -> list[Task] | None:
        """The decodings at the best layer, or None while that is not known."""
        manifest = place.with_twins(place.candidates[0])
        tasks = [task.on(manifest, manifest.precision) for task in waiting]
        if len(records := self._records(tasks)) < len(tasks):
            return None
        return [task for due in chosen_decodings(tasks, records).values() for task in due]

    def _job(self, place: Place, title: str, how: ProbeSpec, tasks: Sequence[Task]) -> Probe:
        return Probe(
            name=f"probe {self.name}: {title}",
            place=place,
            spec=how,
            model=str(self._spec.model),
            tasks=tasks,
            lock=identity_of([place.key, title]),
        )

    def _extract_specs(self, place: Place, layers: dict[str, list[int]]) -> Iterator[ExtractSpec]:
        precision = place.candidates[0].precision if len(place.candidates) == 1 else "auto"
        for chosen in dict.fromkeys(map(tuple, layers.values())):
            sets = [name.partition("-") for name in layers if tuple(layers[name]) == chosen]
            yield replace(
                self._spec,
                layers=",".join(map(str, chosen)),
                setups=sorted({setup for setup, _, _ in sets}),
                seeds=[int(seed) for _, _, seed in sets if seed] or [0],
                precision=precision,
            )


@dataclass(frozen=True, kw_only=True)
class CachePlan:
    name: str
    place: Place
    stages: Sequence[Stage]
    runs: int
    runs_done: int
    disk: int  # bytes that its extraction adds
    twins: str | None  # equal for caches whose random twins are the same, and still to be made


def _layers_for(tasks: Sequence[Task]) -> dict[str, list[int]]:
    return {
        name: sorted({layer for task in group for layer in task.features.layers})
        for group in grouped(tasks, lambda task: task.features.feature_set)
        if (name := group[0].features.feature_set)
    }


def _runs_of_one_layer(tasks: Sequence[Task]) -> int:
    """Those that the tasks come to once a layer is chosen."""
    return len(
        {
            (settings, task.seed, msgspec.structs.replace(task.features, layer=None))
            for task in tasks
            for settings in task.decodings or [task.settings]
        }
    )


def _job_title(task: Task) -> str:
    """Quick probes share one job. A slow one gets one for each layer, and ftd for each run."""
    features, what = task.features, "word-level probes"
    if features.setup == "ftd":
        what = f"ftd {task.title} layer {features.layer} seed {task.seed}"
    elif task.family.is_slow:
        layer = "" if features.layer is None else f" layer {features.layer}"
        what = f"{task.family.name} {features.feature_set or features.setup}{layer}"
    return f"{what}, {task.recipe} recipe"
