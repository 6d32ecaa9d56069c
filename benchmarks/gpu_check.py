"""Run the tests and benchmarks that need a GPU, offline, and write all they say to one file."""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

# The most telling come first, since what is not done in time is left out.
BENCHMARKS = ("extraction", "linear_fit", "nap", "finetuning", "evidence")
PACKAGES = ("synprobe", "torch", "transformers", "huggingface_hub", "numpy")


def run_part(arguments, seconds):
    """How it ended, and what it printed."""
    if seconds <= 0:
        return "not started: out of time", ""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, "-u", "-m", *arguments],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            start_new_session=True,  # so that its own children can be stopped with it
        )
        try:
            ending = "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            ending = "stopped: out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        return ending, output.read()


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--device", default="cuda", help="For the benchmarks.")
    parser.add_argument("--minutes", type=float, default=7.5, help="Stop after this long.")
    parser.add_argument("--quick", action="store_true", help="Use tiny models, to try the code.")
    given = parser.parse_args()
    deadline = time.monotonic() + 60 * given.minutes
    from benchmarks.common import describe
    from synprobe import SynprobeError
    from synprobe.hardware import Hardware

    try:
        machine = describe(Hardware.choose(given.device))
    except SynprobeError as error:
        sys.exit(f"{error}. To try the check without a GPU, add --device cpu --quick.")
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES)
    report = f"# GPU check\n\n{machine}\n\nPython {platform.python_version()}, {versions}\n"
    endings = []
    with tempfile.TemporaryDirectory() as folder:
        options = ["--device", given.device, "--folder", folder, "--offline"]
        options += ["--quick"] * given.quick
        parts = {"tests": ["pytest", "-q", "-m", "gpu and not hub", "--tb=short"]}
        parts |= {name: ["benchmarks", name, *options] for name in BENCHMARKS}
        for name, arguments in parts.items():
            started = time.monotonic()
            ending, output = run_part(arguments, deadline - started)
            heading = f"{name}: {ending} ({time.monotonic() - started:.0f} s)"
            print(heading, flush=True)
            report += f"\n## {heading}\n\n```\n{output.strip()}\n```\n"
            given.out.write_text(report)
            endings.append(ending)
    print(f"Wrote {given.out}")
    sys.exit(any(ending != "passed" for ending in endings))


if __name__ == "__main__":
    main()
