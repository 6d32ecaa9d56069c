"""What a job does. It is pickled to its process, so no name ever passes through a shell."""

import os
import pickle
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import psutil

from synprobe.errors import CacheError, SynprobeError, as_message
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.values import CPU_MEMORY, parse_size
from synprobe.stopping import ending_cleanly
from synprobe.store.claims import claiming
from synprobe.store.removal import remove_claimed
from synprobe.store.usage import in_use, locked
from synprobe.store.workspace import Workspace
from synprobe.study.probing import ProbeJob
from synprobe.study.sweep.pickling import dumps
from synprobe.study.sweep.place import Place
from synprobe.study.tasks import Task

_USABLE = 0.9  # of a device's memory


@dataclass(frozen=True, kw_only=True)
class Work(ABC):
    name: str
    place: Place
    sharers: int = 1  # the workers on its device

    @abstractmethod
    def do(self) -> None: ...

    @property
    def spans_devices(self) -> bool:
        return False

    def memory_share(self, *, most_on_cpu: float = float("inf")) -> str | None:
        """Workers that start together would each find all of their device free."""
        if self.sharers == 1:
            return None
        import torch

        from synprobe.hardware import Hardware

        hardware = Hardware.choose()
        if hardware.device.type == "cuda":
            share = _USABLE * torch.cuda.mem_get_info(hardware.device)[1] / self.sharers
        else:
            share = min(_USABLE * psutil.virtual_memory().total / self.sharers, most_on_cpu)
        return f"{min(share, hardware.free_memory()) / 1e6:.0f}MB"

    def __getstate__(self) -> bytes:
        """Whoever pickles it, a family of the user's own comes along."""
        return dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __call__(self) -> None:
        """Under Slurm, where signals are submitit's to handle."""
        try:
            self.do()
        except Exception as error:
            if not (as_message(error) or isinstance(error, SynprobeError | OSError)):
                raise
            sys.exit(f"error: {as_message(error) or error}")

    def checkpoint(self) -> Any:
        """Tells submitit to run it again after a time-out. All work resumes by itself."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@dataclass(frozen=True, kw_only=True)
class Extract(Work):
    specs: Sequence[ExtractSpec]
    shard: str | None = None

    @property
    def spans_devices(self) -> bool:
        return self.specs[0].device_map is not None

    def do(self) -> None:
        from synprobe.study.extraction import extract_features, extract_shard

        with claiming(self.place.sweep):
            for spec in (replace(s, memory=s.memory or self.memory_share()) for s in self.specs):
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
        workspace = Workspace(self.place.workspace)
        with ExitStack() as held:
            for path in self.place.paths():
                held.enter_context(in_use(path))
            held.enter_context(locked(workspace.sweeps_folder / "locks" / self.lock))
            cache = self.place.cache()
            if cache is None:
                raise CacheError(
                    "the cache is gone, or its treebank has changed; run the sweep again"
                )
            self.place.remember_twins(cache.manifest)
            memory = self.spec.memory or self.memory_share(most_on_cpu=parse_size(CPU_MEMORY))
            spec = replace(self.spec, precision=cache.manifest.precision, memory=memory)
            job = ProbeJob(
                spec=spec, cache=cache, tested=cache, workspace=workspace, model=self.model
            )
            job.records(self.tasks)


@dataclass(frozen=True, kw_only=True)
class Delete(Work):
    def do(self) -> None:
        for path in self.place.paths():
            remove_claimed(path, self.place.sweep)


def do_piped_work() -> None:
    """A local worker. The sweep holds its standard input open, so it ends when the sweep does."""

    def end_with_the_sweep() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    with ending_cleanly():
        work = pickle.load(sys.stdin.buffer)
        threading.Thread(target=end_with_the_sweep, daemon=True).start()
        work.do()
