"""Timing, and the machine's matrix-product rate."""

import argparse
import time

import torch

from synprobe.hardware import Hardware


def arguments(description, **defaults):
    """Options from keywords. One whose default is None is required."""
    parser = argparse.ArgumentParser(description=description)
    for name, default in {"device": "auto", **defaults}.items():
        kind = str if default is None else type(default)
        option = "--" + name.replace("_", "-")
        parser.add_argument(option, default=default, type=kind, required=default is None)
    return parser.parse_args()


def timed(work):
    """Seconds, and what the work returned."""
    started = time.perf_counter()
    outcome = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started, outcome


def product_rate(hardware: Hardware):
    """FLOP/s of a large product, the best of several, in the hardware's precision."""
    rows = 2048 if hardware.is_cpu else 32768
    inputs = torch.randn(rows, 768, device=hardware.device, dtype=hardware.dtype)
    product = hardware.fixed_linear(torch.randn(3072, 768, device=hardware.device))
    seconds = min(timed(lambda: product(inputs))[0] for _ in range(10))
    return 2 * rows * 768 * 3072 / seconds


def describe(hardware: Hardware):
    if hardware.device.type == "cuda":
        name = torch.cuda.get_device_name(hardware.device)
    else:
        name = f"{torch.cpu.get_capabilities().get('cpu_name')}, {torch.get_num_threads()} threads"
    rate = product_rate(hardware)
    print(f"{name}; {hardware.precision} products at {rate / 1e9:.0f} GFLOP/s")
    return rate
