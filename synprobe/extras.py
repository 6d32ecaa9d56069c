"""Libraries that only some users need, and that are installed as extras."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from synprobe.errors import SynprobeError


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Unless `module` can be imported, say which command installs the `extra` that brings it."""
    if find_spec(module) is not None:
        return
    folder = Path(__file__).parents[1]
    install = [sys.executable, "-m", "pip", "install"]
    if (folder / "pyproject.toml").exists():
        advice = f"run: {shlex.join([*install, '-e', f'{folder}[{extra}]'])}"
    else:
        advice = f"in synprobe's source folder, run: {shlex.join([*install, f'.[{extra}]'])}"
    raise SynprobeError(f"{purpose} needs {module}, of the extra `{extra}`; {advice}")
