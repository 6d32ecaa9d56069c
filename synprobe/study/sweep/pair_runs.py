"""A study's minimal pairs and erasures: the runs that it wants of one cache, and their jobs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import msgspec

from synprobe.behaviour.erasure import require_erasable
from synprobe.behaviour.items import PairSet
from synprobe.behaviour.pair_files import read_pairs
from synprobe.behaviour.pairs import planned_runs, score_pairs
from synprobe.errors import CacheError, SynprobeError
from synprobe.specs.behaviour import PairSpec
from synprobe.specs.extraction import ExtractSpec
from synprobe.store.files import identity_of
from synprobe.store.manifest import Manifest
from synprobe.store.pair_results import PairRun, PairStore
from synprobe.store.results import Record
from synprobe.store.usage import in_use, locked
from synprobe.store.workspace import Workspace
from synprobe.study.sweep.place import Place
from synprobe.study.sweep.work import Work
from synprobe.syntax.published import published_pairs

_AS_EXTRACTED = (
    *("model", "revision", "checkpoint", "precision", "trust_remote_code"),
    *("memory", "device_map", "batch_tokens"),
)


@dataclass(frozen=True)
class PairsAsked:
    """One set of pairs, and one thing to erase or none."""

    path: Path
    pair_set: PairSet
    erase: str | None
    layers: str | int | None


class PairFiles:
    """Reads each set of pairs of a study once. Paths are from the study's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read = cache(read_pairs)

    def asked(
        self, pairs: Sequence[str], erase: Sequence[str], layers: str | int | None
    ) -> list[PairsAsked]:
        if erase and not pairs:
            raise SynprobeError("erase needs pairs to be scored")
        for name in erase:
            require_erasable(name)
        found = []
        for given, erased in product(pairs, [None, *erase]):
            local = self._folder / Path(given).expanduser()
            path = published_pairs(given, local)
            pair_set = self._read(path, charset=PairSpec.charset)
            found.append(PairsAsked(path, pair_set, erased, layers if erased else None))
        return found


@dataclass(frozen=True, kw_only=True)
class ScorePairs(Work):
    specs: Sequence[PairSpec]  # of one set of pairs
    runs: Sequence[PairRun]  # those that are missing

    @property
    def spans_devices(self) -> bool:
        return self.specs[0].device_map is not None

    def do(self) -> None:
        workspace, run = Workspace(self.place.workspace), self.runs[0]
        with ExitStack() as held:
            for path in self.place.paths():
                held.enter_context(in_use(path))
            # The model's caches of other treebanks want the same intact run.
            lock = identity_of([run.revision, run.pairs_digest])
            held.enter_context(locked(workspace.sweeps_folder / "locks" / lock))
            made = self.place.cache()
            for spec in self.specs:
                if spec.erase and made is None:
                    raise CacheError("the cache is gone; run the sweep again")
                how = replace(
                    spec,
                    precision=made.manifest.precision if made else spec.precision,
                    memory=spec.memory or self.memory_share(),
                )
                score_pairs(how, cache=made if spec.erase else None, workspace=workspace.root)


class PairRuns:
    """Of the model of one cache, in that cache's precision."""

    def __init__(self, extract: ExtractSpec, outline: Manifest, workspace: Workspace) -> None:
        self._how = {name: getattr(extract, name) for name in _AS_EXTRACTED}
        self._arrays = outline.planned_arrays({"frz": range(len(outline.model.layers))})
        self._outline, self._store = outline, PairStore(workspace)
        self._wanted: dict[PairSpec, PairSet] = {}

    def add(self, every: Sequence[PairsAsked]) -> None:
        for asked in every:
            spec = PairSpec(**self._how, pairs=asked.path, erase=asked.erase, layers=asked.layers)
            self._planned(spec, asked.pair_set, self._outline)  # refuses a layer that it lacks
            self._wanted[spec] = asked.pair_set

    def runs(self, outline: Manifest) -> dict[PairRun, PairSpec]:
        return {
            run: spec
            for spec, pair_set in reversed(self._wanted.items())
            for run in self._planned(spec, pair_set, outline)
        }

    def done(self, outline: Manifest) -> int:
        return sum(self._store.path(run).exists() for run in self.runs(outline))

    def records(self, place: Place) -> list[Record]:
        found = map(self._store.find, self.runs(place.candidates[0]))
        return [self._store.record(result) for result in found if result]

    def jobs(self, place: Place, name: str) -> Iterator[ScorePairs]:
        """One for each set of pairs that lacks a result."""
        outline = place.candidates[0]
        missing = {run: s for run, s in self.runs(outline).items() if not self._store.find(run)}
        precision = outline.precision if len(place.candidates) == 1 else "auto"
        for digest in dict.fromkeys(run.pairs_digest for run in missing):
            runs = [run for run in missing if run.pairs_digest == digest]
            spec = replace(missing[runs[0]], precision=precision, erase=None, layers=None)
            layers: dict[str, list[str]] = {}
            for erasure in (run.erasure for run in runs if run.erasure):
                layers.setdefault(erasure.erase, []).append(str(erasure.layer))
            # An erasure stores the intact run too.
            specs = [replace(spec, erase=e, layers=",".join(at)) for e, at in layers.items()]
            title = f"pairs {name}: {self._wanted[missing[runs[0]]].name}"
            yield ScorePairs(name=title, place=place, specs=specs or [spec], runs=runs)

    def _planned(self, spec: PairSpec, pair_set: PairSet, outline: Manifest) -> list[PairRun]:
        whole = msgspec.structs.replace(outline, arrays=self._arrays)
        return planned_runs(spec, pair_set, outline.model, outline.precision, whole)


def with_erased_layers(
    layers: dict[str, list[int]], jobs: Sequence[ScorePairs]
) -> dict[str, list[int]]:
    """The layers to extract, by feature set, with those that these jobs fit erasers from."""
    erased = {run.erasure.layer for job in jobs for run in job.runs if run.erasure}
    return layers | ({"frz": sorted({*layers.get("frz", ()), *erased})} if erased else {})
