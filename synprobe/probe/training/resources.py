"""What a fit may use. Beyond the precision, which is in every key, none of it changes a result."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from synprobe.hardware import Hardware
from synprobe.probe.features.text import Data
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.store.files import digest


@dataclass(frozen=True, kw_only=True)
class Resources:
    hardware: Hardware
    memory: int  # bytes for batches, besides the vectors that are kept
    folder: Path | None = None  # for checkpoints
    algorithm: Any = None  # no other version's checkpoint is resumed
    resume: bool = True
    _checkpoints: list[Checkpoint] = field(default_factory=list)

    def checkpoint(self, train: Data, *settings: Any) -> Checkpoint | None:
        """For the fit of these settings on this data."""
        if self.folder is None:
            return None
        name = digest(repr([self.algorithm, train.features, settings]).encode())
        self._checkpoints.append(Checkpoint(self.folder / f"{name}.checkpoint"))
        if not self.resume:
            self._checkpoints[-1].remove()
        return self._checkpoints[-1]

    def remove_checkpoints(self) -> None:
        while self._checkpoints:
            self._checkpoints.pop().remove()
