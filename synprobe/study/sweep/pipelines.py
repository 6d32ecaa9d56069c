"""For one cache: the runs that a study wants of it, and the jobs that the missing ones take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.values import CACHED_SETUPS
from synprobe.store.files import identity_of
from synprobe.store.manifest import Manifest, feature_set_name
from synprobe.store.results import Record, ResultStore, Run, as_record
from synprobe.store.shards import listed_arrays
from synprobe.store.workspace import Workspace, short_name
from synprobe.study.plan import finished_results, grouped, needs_dev, plan_runs
from synprobe.study.sweep.work import Delete, Extract, Place, Probe, Work, of_cache

# What a job's runs say for themselves. Specs that agree in all else can share jobs.
_IN_THE_RUNS = ("layers", "setups", "seeds", "probes", "encodings", "strategies", "beams", "scores")


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Jobs that can run side by side, once the stage before them has succeeded."""

    kind: str  # extract or probe: whose resources they get
    jobs: Sequence[Work]


class Pipeline:
    def __init__(self, spec: ExtractSpec, outline: Manifest, workspace: Workspace) -> None:
        self.name = f"{short_name(outline.model.name)} on {outline.treebank.name}"
        self._spec = spec
        self._outline = outline
        self._workspace = workspace
        self._store = ResultStore(workspace.results_folder)
        self._wanted: list[tuple[ProbeSpec, dict[str, Run]]] = []

    def add(self, spec: ProbeSpec) -> None:
        outline = self._outline
        sets = [feature_set_name(s, seed) for s in CACHED_SETUPS for seed in spec.seeds or [0]]
        arrays = outline.planned_arrays(dict.fromkeys(sets, range(len(outline.model.layers))))
        runs = plan_runs(spec, msgspec.structs.replace(outline, arrays=arrays))
        rest = replace(spec, **{field: getattr(ProbeSpec, field) for field in _IN_THE_RUNS})
        if all(rest != known for known, _ in self._wanted):
            self._wanted.append((rest, {}))
        next(of for known, of in self._wanted if known == rest).update({r.name: r for r in runs})

    def place(self) -> Place:
        """With one precision, if any work has been done in one."""
        asked = self._spec.precision
        precisions = ("bfloat16", "float32") if asked == "auto" else (asked,)
        place = Place(
            workspace=self._workspace.root,
            candidates=[self._outline.at_precision(precision) for precision in precisions],
            backend=self._spec.backend,
            key=self._outline.identity,
        )
        progress = [
            (sum(self._store.path(r).exists() for r in self._runs(m)), bool(listed_arrays(path)))
            for m, path in zip(place.candidates, place.paths(), strict=True)
        ]
        if not any(max(progress)):
            return place
        return replace(place, candidates=[place.candidates[progress.index(max(progress))]])

    def records(self) -> list[Record]:
        found = map(self._store.find, self._runs(self.place().candidates[0]))
        return [as_record(result, self._store.path(result.run)) for result in found if result]

    def run_count(self) -> int:
        return len(self._runs(self._outline))

    def plan(self, *, shards: int, delete: bool) -> "CachePlan":
        place = self.place()
        probes = list(self._probe_jobs(place))
        missing = {run.name: run for job in probes for run in job.runs}
        cache = place.cache()
        held = cache.manifest.arrays if cache else {}
        layers = _layers_for([*missing.values()])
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
        stages.append(Stage(kind="probe", jobs=probes))
        is_new = bool(lacking) and cache is None
        if delete and (is_new or (cache and place.claim.exists())):
            stages.append(
                Stage(kind="probe", jobs=[Delete(name=f"delete {self.name}", place=place)])
            )
        return CachePlan(
            name=self.name,
            place=place,
            stages=[stage for stage in stages if stage.jobs],
            runs=self.run_count(),
            runs_done=self.run_count() - len(missing),
            disk=sum(len(info.hashes) * info.chunk_bytes for info in lacking.values()),
            is_new=is_new,
        )

    def _runs(self, manifest: Manifest) -> list[Run]:
        runs = {name: run for _, wanted in self._wanted for name, run in wanted.items()}
        return of_cache([*runs.values()], manifest)

    def _probe_jobs(self, place: Place) -> Iterator[Probe]:
        for spec, wanted in self._wanted:
            runs = of_cache([*wanted.values()], place.candidates[0])
            decode_dev = needs_dev(runs)
            done = finished_results(runs, spec, self._store, decode_dev=decode_dev)
            for title, group in _job_groups([run for run in runs if run.name not in done]):
                yield Probe(
                    name=f"probe {self.name}: {title}, {spec.recipe} recipe",
                    place=place,
                    spec=replace(
                        spec,
                        encodings=sorted({run.encoding for run in group if run.encoding}),
                        strategies=sorted({run.strategy for run in group if run.strategy}),
                    ),
                    model=str(self._spec.model),
                    runs=group,
                    decode_dev=decode_dev,
                    lock=identity_of([place.key, title, spec.recipe]),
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
    is_new: bool


def _layers_for(runs: Sequence[Run]) -> dict[str, list[int]]:
    return {
        name: sorted({run.layer for run in group if run.layer is not None})
        for group in grouped(runs, "feature_set")
        if (name := group[0].feature_set)
    }


def _job_groups(runs: Sequence[Run]) -> Iterator[tuple[str, list[Run]]]:
    """Quick probes share one job. NAP gets one for each layer, and fine-tuning for each run."""
    if quick := [run for run in runs if run.probe != "nap" and run.setup != "ftd"]:
        yield "word-level probes", quick
    for group in grouped((run for run in runs if run.probe == "nap"), "feature_set", "layer"):
        first = group[0]
        yield (
            f"NAP {first.feature_set} layer {first.layer}" if first.feature_set else "NAP noise",
            group,
        )
    for run in (run for run in runs if run.setup == "ftd"):
        yield f"ftd {run.encoding} layer {run.layer} seed {run.seed}", [run]
