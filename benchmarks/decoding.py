"""Decoding: its share of a probe run, and how its time grows with a sentence's length."""

import tempfile
import time
from unittest.mock import patch

import numpy as np

from benchmarks.common import print_header, print_row
from synprobe import ProbeSpec, run_probes
from synprobe.probe.linear import encoded
from synprobe.syntax.decoding import decode
from synprobe.syntax.encodings import ENCODINGS
from synprobe.syntax.trees import Sentence

TREEBANKS = {"dependencies": "Welsh", "constituents": "GUM"}
LAYER = 7
LENGTHS = (50, 500, 5000)


def timed_run(cache, encoding, device):
    """The CPU time of a run; and for each call of `decode` in it, that and the arguments."""
    calls = []

    def timed_decode(*arguments):
        started = time.thread_time()
        decoded = decode(*arguments)
        calls.append((time.thread_time() - started, arguments))
        return decoded

    spec = ProbeSpec(encodings=[encoding], layers=LAYER, setups=["frz", "lookup"], device=device)
    with tempfile.TemporaryDirectory() as folder, patch.object(encoded, "decode", timed_decode):
        started = time.process_time()
        run_probes(spec, cache=cache, workspace=folder)
        return time.process_time() - started, calls


def seconds_a_word(arguments, length, words):
    """A run's own scores, repeated and cut into sentences of this length."""
    encoding, decoder, classes, scores, _ = arguments
    sentences = [Sentence(words=("word",) * length)] * (words // length)
    scores = [np.resize(head, (len(sentences) * length, head.shape[1])) for head in scores]
    started = time.perf_counter()
    decode(encoding, decoder, classes, scores, sentences)
    return (time.perf_counter() - started) / len(scores[0])


def main(inputs):
    caches = {kind: inputs.cache("mBERT", name, LAYER) for kind, name in TREEBANKS.items()}
    lengths = [inputs.scaled(length) for length in LENGTHS]
    columns = [f"A word, in sentences of {length:,}" for length in lengths]
    print_header("Encoding", "Treebank", "CPU time of a run", "Share spent decoding", *columns)
    for name, encoding in ENCODINGS.items():
        # The first of two runs pays for imports and compiling.
        for _ in range(2):
            seconds, calls = timed_run(caches[encoding.kind], name, inputs.device)
        share = sum(taken for taken, _ in calls) / seconds
        each = [seconds_a_word(calls[0][1], length, lengths[-1]) for length in lengths]
        cells = f"{seconds:.1f} s", f"{share:.0%}", *(f"{1e6 * word:.0f} µs" for word in each)
        print_row(f"`{name}`", TREEBANKS[encoding.kind], *cells)
