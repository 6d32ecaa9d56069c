"""How far bfloat16 products move a score, in extraction and in the probe together.

A CPU without bfloat16 runs it many times slower than float32. There the products are emulated:
inputs and results are rounded to bfloat16 and summed in float32, as the hardware does.
"""

import tempfile
from contextlib import nullcontext
from unittest import mock

from torch import Tensor
from torch.nn import functional

from benchmarks.common import arguments
from synprobe import ExtractSpec, ProbeSpec, TreebankSpec, extract_and_probe
from synprobe.hardware import Hardware
from synprobe.probe import logistic


def emulated_linear(self, weight, bias=None):
    weight, bias = weight.float(), None if bias is None else bias.float()

    def product(rows):
        with Hardware(self.device, "float32").autocast():
            return functional.linear(rows.bfloat16().float(), weight, bias).bfloat16()

    return product


def emulated_fit(*arguments, fit=logistic.fit_heads):
    def product(left, right):
        return left.float().matmul(right.float()).to(left.dtype)

    with mock.patch.object(Tensor, "__matmul__", product):
        return fit(*arguments)


def main():
    given = arguments(
        __doc__, treebank=None, model="bert-base-multilingual-cased", layer="8,last", workspace=""
    )
    scores = {}
    for precision in ("float32", "bfloat16"):
        common = {
            "layers": given.layer,
            "setups": ["frz"],
            "precision": precision,
            "device": given.device,
        }
        extract = ExtractSpec(
            model=given.model, treebank=TreebankSpec(path=given.treebank), **common
        )
        probe = ProbeSpec(encodings=["relative", "2-planar", "arc-hybrid"], **common)
        emulate = precision == "bfloat16" and Hardware.choose(given.device).precision != precision
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(Hardware, "fixed_linear", emulated_linear)
            if emulate
            else nullcontext(),
            mock.patch("synprobe.probe.linear.fit_heads", emulated_fit)
            if emulate
            else nullcontext(),
        ):
            scores[precision] = extract_and_probe(
                extract, probe, workspace=given.workspace or folder
            )
    print("bfloat16 was", "emulated" if emulate else "native")
    for full, reduced in zip(*scores.values(), strict=True):
        change = reduced["test"] - full["test"]
        print(f"{full['encoding']:11} layer {full['layer']:2}  {full['test']:.2f}  {change:+.2f}")


if __name__ == "__main__":
    main()
