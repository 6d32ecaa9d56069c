"""How a job ended."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from synprobe.store.files import printable

_TAIL_BYTES = 4_000


@dataclass(frozen=True, kw_only=True)
class Failure:
    job: str
    reason: str
    log: Path | None = None

    @classmethod
    def from_log(cls, job: str, log: Path, otherwise: str) -> Self:
        """The reason is the job's own last error, if it gave one."""
        if not log.exists():
            return cls(job=job, reason=otherwise)
        lines = log.read_bytes()[-_TAIL_BYTES:].decode(errors="replace").splitlines()
        errors = [line for line in lines if line.startswith("error: ") or "Error: " in line]
        reason = printable(errors[-1].removeprefix("error: ")) if errors else otherwise
        return cls(job=job, reason=reason, log=log)

    @classmethod
    def skipped(cls, job: str) -> Self:
        return cls(job=job, reason="not run, since a job before it failed")
