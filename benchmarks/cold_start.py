"""78 probes from nothing, through the command line, against two epochs of the paper's frozen
training. That runs the encoder in every epoch, in float32, and takes 20 for one probe."""

import json
import tempfile

import numpy as np

from benchmarks.common import Timing, print_ratio, timed_command
from benchmarks.stock_trainer import step_seconds
from synprobe import open_cache


def main(inputs):
    model, treebank = inputs.model("mBERT"), inputs.treebank("Welsh")
    with tempfile.TemporaryDirectory() as folder:
        common = ("--workspace", folder, "--device", inputs.device)
        extract = timed_command("extract", "--model", model, "--treebank", treebank, *common)
        probe = timed_command("probe", "--encoding=relative,2-planar,arc-hybrid", "--json", *common)
        cache = open_cache(workspace=folder)
        order = np.random.default_rng(0).permutation(len(cache.sentences("train")))
        steps = step_seconds(model, cache, inputs.hardware, order, frozen=True, bfloat16=False)
    print_ratio(
        f"{len(json.loads(probe.outcome))} probes from a cold start",
        Timing(extract.seconds + probe.seconds, max(extract.peak, probe.peak)),
        "Twice one epoch of the paper's frozen training",
        Timing(2 * steps.sum(), 0),
        f"`extract` {extract.seconds:.0f} s, `probe` {probe.seconds:.0f} s",
    )
