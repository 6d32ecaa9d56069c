"""Large models and their twins on a CPU: loaded whole, and streamed within a budget.

Each extraction is a process of its own. This needs 14 GB of disk.
"""

import resource
import tempfile

from benchmarks.common import format_peak, format_seconds, print_header, print_row, timed_command
from benchmarks.shaped_models import shaped_llama
from synprobe import open_cache
from synprobe.hardware import Hardware


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def extracted(model, treebank, memory):
    """Its timing, its CPU time, and its manifest, which has a checksum of every chunk."""
    with tempfile.TemporaryDirectory() as workspace:
        options = ["--model", model, "--test", treebank, "--workspace", workspace]
        before = cpu_seconds()
        timing = timed_command(
            "extract", "--device", "cpu", *options, *["--memory", memory] * bool(memory)
        )
        return timing, cpu_seconds() - before, open_cache(workspace=workspace).manifest


def print_run(size, memory, run, check):
    timing, cpu, manifest = run
    words = f"{manifest.treebank.splits['test'].words:,}"
    cells = format_peak(timing), format_seconds(timing), f"{cpu:.0f} s"
    print_row(f"{size} and its twin", words, memory or "none", *cells, check)


def main(inputs):
    print_header("Llama-shaped model", "Words", "--memory", "Peak", "Time", "CPU time", "Check")
    treebank = inputs.synthetic("long", "dependencies", inputs.scaled(180), clauses=(1, 3))
    with shaped_llama(inputs, "1.2B") as (model, size):
        whole = extracted(model, treebank, None)
        size *= Hardware.choose("cpu").dtype.itemsize / 2
        print_run("1.2B", None, whole, f"{whole[0].peak / size:.2f} times its weights")
        streamed = extracted(model, treebank, "1.5GB")
    same = "the same" if streamed[2].arrays == whole[2].arrays else "OTHER"
    ratios = streamed[0].seconds / whole[0].seconds, streamed[1] / whole[1]
    check = f"{same} vectors; {ratios[0]:.2f} times as long, {ratios[1]:.2f} in CPU time"
    print_run("1.2B", "1.5GB", streamed, check)

    treebank = inputs.synthetic("short", "dependencies", 8, clauses=(1, 3))
    with shaped_llama(inputs, "7B") as (model, size):
        run = extracted(model, treebank, "4GB")
    print_run("7B", "4GB", run, f"its weights are {size / 1e9:.1f} GB in bfloat16")
