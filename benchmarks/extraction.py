"""Extraction of every frozen layer, against a transformers loop over one sentence at a time.

Both sides load the model, tokenize, run, and write float16 states to disk.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import print_ratio, product_rate, timed
from synprobe import ExtractSpec, extract_features, load_treebank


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


def main(inputs):
    model, treebank, hardware = inputs.model("mBERT"), inputs.treebank("Welsh"), inputs.hardware
    spec = ExtractSpec(model=model, treebank=treebank, setups=["frz"], device=inputs.device)
    AutoModel.from_pretrained(model)  # so that neither side pays for a download or an import
    rate = product_rate(hardware)
    with tempfile.TemporaryDirectory() as folder:
        ours = timed(lambda: extract_features(spec, workspace=folder))
    with tempfile.TemporaryDirectory() as folder:
        plain = timed(lambda: plain_loop(model, treebank, hardware.device, folder))
    speed = sum(s.tokens for s in ours.outcome.manifest.treebank.splits.values()) / ours.seconds
    check = f"{speed:,.0f} tokens/s, {2 * plain.outcome * speed / rate:.0%} of the product rate"
    print_ratio("Extraction", ours, "A transformers loop, a sentence at a time", plain, check)
