"""What a job does. It is pickled to its process, so no name ever passes through a shell."""

import pickle
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from synprobe.errors import CacheError, SynprobeError
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.probing import ProbeSpec
from synprobe.store.cache import Cache
from synprobe.store.files import to_json, write_whole
from synprobe.store.manifest import Manifest
from synprobe.store.removal import remove_cache
from synprobe.store.workspace import Workspace
from synprobe.store.writer import locked
from synprobe.study.probing import ProbeJob
from synprobe.study.tasks import Task


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a study's cache is, or will be. Its identity depends on the precision, which the
    machine that extracts may be the first to know."""

    workspace: Path
    candidates: Sequence[Manifest]
    backend: str | None
    key: str

    @property
    def claim(self) -> Path:
        """Exists if a sweep made the cache. No other cache is ever deleted."""
        return Workspace(self.workspace).sweeps_folder / "made" / self.key

    def twins(self, manifest: Manifest) -> Path:
        """A record of the cache's twins, which are part of its runs' keys and may outlive it."""
        return Workspace(self.workspace).sweeps_folder / "twins" / f"{manifest.identity}.json"

    def paths(self) -> list[Path]:
        return [Workspace(self.workspace).cache_path(m, self.backend) for m in self.candidates]

    def cache(self) -> Cache | None:
        return next((Cache(path) for path in self.paths() if path.exists()), None)


@dataclass(frozen=True, kw_only=True)
class Work(ABC):
    name: str
    place: Place

    @abstractmethod
    def do(self) -> None: ...

    def __call__(self) -> None:
        try:
            self.do()
        except (SynprobeError, OSError) as error:
            sys.exit(f"error: {error}")

    def checkpoint(self) -> Any:
        """Tells submitit to run it again after a time-out. All work resumes by itself."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@dataclass(frozen=True, kw_only=True)
class Extract(Work):
    specs: Sequence[ExtractSpec]
    shard: str | None = None

    def do(self) -> None:
        from synprobe.study.extraction import extract_features, extract_shard

        for spec in self.specs:
            if self.shard:
                extract_shard(spec, self.shard, workspace=self.place.workspace)
            else:
                extract_features(spec, workspace=self.place.workspace)


@dataclass(frozen=True, kw_only=True)
class Probe(Work):
    spec: ProbeSpec
    model: str
    tasks: Sequence[Task]
    lock: str  # shared by all jobs that could write the same results

    def do(self) -> None:
        cache, workspace = self.place.cache(), Workspace(self.place.workspace)
        if cache is None:
            raise CacheError("the cache is gone, or its treebank has changed; run the sweep again")
        write_whole(self.place.twins(cache.manifest), to_json(cache.manifest.twins))
        spec = replace(self.spec, precision=cache.manifest.precision)
        job = ProbeJob(spec=spec, cache=cache, tested=cache, workspace=workspace, model=self.model)
        with locked(workspace.sweeps_folder / "locks" / self.lock):
            job.records(self.tasks)


@dataclass(frozen=True, kw_only=True)
class Delete(Work):
    def do(self) -> None:
        for path in self.place.paths():
            if path.exists():
                remove_cache(path, workspace=self.place.workspace)
        self.place.claim.unlink(missing_ok=True)


def do_piped_work() -> None:
    pickle.load(sys.stdin.buffer)()
