"""How far bfloat16 products move a score, in extraction and in the probe together."""

import tempfile

from benchmarks.common import print_header, print_row
from synprobe import ExtractSpec, ProbeSpec, extract_and_probe


def main(inputs):
    if inputs.hardware.precision != "bfloat16":
        print("\nPrecision is not compared: this device has no bfloat16.")
        return
    model, treebank = inputs.model("mBERT"), inputs.treebank("Welsh")
    scores = []
    for precision in ("float32", "bfloat16"):
        common = {"layers": "8,last", "setups": ["frz"], "precision": precision}
        extract = ExtractSpec(model=model, treebank=treebank, device=inputs.device, **common)
        encodings = ["relative", "2-planar", "arc-hybrid"]
        probe = ProbeSpec(encodings=encodings, device=inputs.device, **common)
        with tempfile.TemporaryDirectory() as folder:
            scores.append(extract_and_probe(extract, probe, workspace=folder))
    print_header("Encoding", "Layer", "LAS in float32", "Change in bfloat16")
    for full, reduced in zip(*scores, strict=True):
        change = reduced["test"] - full["test"]
        print_row(full["encoding"], str(full["layer"]), f"{full['test']:.2f}", f"{change:+.2f}")
