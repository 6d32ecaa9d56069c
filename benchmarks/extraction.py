"""Extraction of every frozen layer, against a transformers loop over one sentence at a time.

Both sides load the model, tokenize, run, and write float16 states to disk.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import arguments, describe, timed
from synprobe import ExtractSpec, TreebankSpec, load_treebank
from synprobe.hardware import Hardware
from synprobe.study.extraction import extract_features


@torch.inference_mode()
def plain_loop(name, treebank, device, folder):
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    model.to(device, torch.float32)
    with (Path(folder) / "states.npy").open("wb") as file:
        for sentences in load_treebank(treebank).splits.values():
            for sentence in sentences:
                inputs = tokenizer(" ".join(sentence.words), return_tensors="pt").to(device)
                states = model(**inputs, output_hidden_states=True).hidden_states
                np.save(file, torch.cat(states).half().cpu().numpy())
    return sum(m.weight.numel() for m in model.modules() if isinstance(m, torch.nn.Linear))


def main():
    given = arguments(__doc__, treebank=None, model="bert-base-multilingual-cased")
    hardware = Hardware.choose(given.device)
    treebank = TreebankSpec(path=given.treebank)
    spec = ExtractSpec(model=given.model, treebank=treebank, setups=["frz"], device=given.device)
    AutoModel.from_pretrained(given.model)  # so that neither side pays for a download or an import
    rate = describe(hardware)
    with tempfile.TemporaryDirectory() as folder:
        ours, cache = timed(lambda: extract_features(spec, workspace=folder))
    with tempfile.TemporaryDirectory() as folder:
        plain, weights = timed(lambda: plain_loop(given.model, treebank, hardware.device, folder))
    tokens = sum(split.tokens for split in cache.manifest.treebank.splits.values())
    print(f"plain loop  {plain:7.1f} s  {tokens / plain:7.0f} tokens/s")
    print(f"synprobe    {ours:7.1f} s  {tokens / ours:7.0f} tokens/s")
    print(f"ratio {plain / ours:.2f}; {2 * weights * tokens / ours / rate:.0%} of the product rate")


if __name__ == "__main__":
    main()
