"""Run the benchmarks, each in a process of its own, and print their tables."""

import argparse
import multiprocessing
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.common import RATIO_COLUMNS, describe, print_header
from benchmarks.inputs import Inputs

RATIOS = (
    "extraction",
    "cold_start",
    "linear_fit",
    "evidence",
    "finetuning",
    "nap",
    "pairs",
    "streaming",
    "reading",
    "start_up",
)
OWN_TABLES = ("decoding", "memory", "large_models", "scaling", "precision", "planted")


def main():
    every = (*RATIOS, *OWN_TABLES)
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Default: all of {', '.join(every)}.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--folder", help="Keep the caches here, for the next run.")
    parser.add_argument("--offline", action="store_true", help="Use stand-ins of the real size.")
    parser.add_argument("--quick", action="store_true", help="Use tiny ones, to try the code.")
    given = parser.parse_args()
    if unknown := {*given.names} - {*every}:
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(every)}")
    names = [name for name in every if name in given.names or not given.names]
    os.environ |= {"TQDM_DISABLE": "1", "TRANSFORMERS_VERBOSITY": "error"}
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(
            folder=Path(given.folder or scratch).absolute(),
            device=given.device,
            offline=given.offline or given.quick,
            quick=given.quick,
        )
        inputs.folder.mkdir(parents=True, exist_ok=True)
        print(describe(inputs.hardware), *["on stand-ins"] * inputs.offline, flush=True)
        if names[0] in RATIOS:
            print_header(*RATIO_COLUMNS)
        failed = []
        for name in names:
            benchmark = import_module(f"benchmarks.{name}").main
            process = multiprocessing.get_context("spawn").Process(target=benchmark, args=[inputs])
            process.start()
            process.join()
            failed += [name] * bool(process.exitcode)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
