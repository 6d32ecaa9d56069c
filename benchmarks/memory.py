"""The peak memory of each kind of probe under `--memory 1GB`, on a synthetic layer that would take
about as much itself."""

import tempfile
from pathlib import Path

from benchmarks.common import format_peak, format_seconds, print_header, print_row, timed_command
from benchmarks.streaming import synthetic_cache

PROBES = (
    "--encoding relative,2-planar,tetratagging",
    "--encoding relative --control --mdl",
    "--encoding relative --recipe paper --epochs 1",
    "--encoding relative --hidden 512 --epochs 1",
    "--probe structural,depprobe --epochs 1",
    "--probe bilinear,polar --epochs 1",
    "--strategy left-corner --setup frz --score joint --epochs 1 --beam 10",
)
# On a few sentences, or it would take hours
HUGE_BEAM = "--strategy left-corner --setup frz --score joint --epochs 1 --beam 20000"


def main(inputs):
    print_header("`probe --memory 1GB`", "Words", "Time", "Peak")
    for words, probes in ((300_000, PROBES), (100, [HUGE_BEAM] * (not inputs.quick))):
        with tempfile.TemporaryDirectory() as folder:
            cache = synthetic_cache(Path(folder) / "cache", inputs.scaled(words), 768)
            where = ["--cache", cache.path, "--workspace", folder, "--device", inputs.device]
            for options in probes:
                timing = timed_command("probe", *options.split(), "--memory", "1GB", *where)
                count = f"{cache.manifest.treebank.splits['train'].words:,}"
                print_row(f"`{options}`", count, format_seconds(timing), format_peak(timing))
