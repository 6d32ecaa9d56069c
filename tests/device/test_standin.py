import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import backend_registration as backends


@pytest.mark.skipif(
    not hasattr(backends, "_setup_privateuseone_for_python_backend") or bool(torch.version.cuda),
    reason="needs a CPU build of a torch that takes backends written in Python",
)
def test_everything_runs_on_the_stand_in_device(tmp_path):
    options = ["-q", "--tb=short", "-p", "tests.device.standin", "--basetemp", tmp_path / "inner"]
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "tests/device/test_on_device.py"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "skipped" not in finished.stdout
