"""Time and peak memory, and the table that they go into. Memory is read from Linux's /proc."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from synprobe.hardware import Hardware


class Timing(NamedTuple):
    seconds: float
    peak: int  # bytes of main memory
    outcome: Any = None

    def per(self, count):
        return self._replace(seconds=self.seconds / count)


def peak_memory(process="self"):
    found = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(found[0]) if found else 0


def timed(work):
    with suppress(OSError):  # which some containers forbid
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    started = time.perf_counter()
    outcome = work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return Timing(time.perf_counter() - started, peak_memory(), outcome)


def timed_command(*arguments, program=("-m", "synprobe")):
    """In a process of its own. The outcome is what it printed."""
    command = [sys.executable, *program, *map(str, arguments)]
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, stdout=output, stderr=errors) as process:
            while process.poll() is None:
                # getrusage would count this parent's memory too.
                peak = max(peak, peak_memory(process.pid))
                time.sleep(0.01)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed: {errors.read()}")
        return Timing(seconds, peak, output.read())


def product_rate(hardware: Hardware):
    """FLOP/s of a large product, the best of several, in the hardware's precision."""
    rows = 2048 if hardware.is_cpu else 32768
    inputs = torch.randn(rows, 768, device=hardware.device, dtype=hardware.dtype)
    product = hardware.fixed_linear(torch.randn(3072, 768, device=hardware.device))
    seconds = min(timed(lambda: product(inputs)).seconds for _ in range(10))
    return 2 * rows * 768 * 3072 / seconds


def describe(hardware):
    if hardware.device.type == "cuda":
        name = torch.cuda.get_device_name(hardware.device)
    else:
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = f"{found[1] if found else 'CPU'}, {torch.get_num_threads()} threads"
    return f"{name}; {hardware.precision} products at {product_rate(hardware) / 1e9:.0f} GFLOP/s"


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|", flush=True)


def format_seconds(timing):
    decimals = sum(int(timing.seconds < bound) for bound in (10, 100))
    return f"{timing.seconds:.{decimals}f} s"


def format_peak(timing):
    return f"{timing.peak / 1e9:.2f} GB"


RATIO_COLUMNS = ("What", "Time", "Peak", "Baseline", "Its time", "Ratio", "Check")


def print_ratio(what, ours, baseline, theirs, check=""):
    ratio = f"{theirs.seconds / ours.seconds:.2f}"
    times = format_seconds(ours), format_seconds(theirs)
    print_row(what, times[0], format_peak(ours), baseline, times[1], ratio, check)
