"""What `--precision auto` meant when this machine last computed in a workspace.

Asking the hardware takes torch, which a command whose results are all stored need not wait for.
"""

import os
import platform
from pathlib import Path

from synprobe.store.files import identity_of, versions, write_whole

_BOOT = Path("/proc/sys/kernel/random/boot_id")  # containers on different hosts can share a name
_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "SLURM_JOB_ID")


def remembered_precision(workspace: Path, device: str) -> str | None:
    path = _path(workspace, device)
    return path.read_text() if path.exists() else None


def remember_precision(workspace: Path, device: str, precision: str) -> None:
    write_whole(_path(workspace, device), precision.encode())


def _path(workspace: Path, device: str) -> Path:
    machine = [platform.node(), _BOOT.exists() and _BOOT.read_text(), versions("torch")]
    return workspace / ".machines" / identity_of([machine, device, [*map(os.getenv, _VARIABLES)]])
