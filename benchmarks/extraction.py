"""Extraction of every frozen layer, against two transformers loops: a plain one over one sentence
at a time, and a tuned one, sorted by length, batched and in bfloat16.

Each side loads the model, tokenizes, runs, and writes float16 states to disk.
"""

import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import print_ratio, product_rate, timed
from benchmarks.shaped_models import shaped_llama
from synprobe import ExtractSpec, extract_features, load_treebank
from synprobe.batching import batches


@torch.inference_mode()
def plain_loop(name, treebank, device, folder):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name, use_kernels=False)
    model.to(device, torch.float32)
    with (Path(folder) / "states.npy").open("wb") as file:
        for sentences in load_treebank(treebank).splits.values():
            for sentence in sentences:
                inputs = tokenizer(" ".join(sentence.words), return_tensors="pt").to(device)
                states = model(**inputs, output_hidden_states=True).hidden_states
                np.save(file, torch.cat(states).half().cpu().numpy())
    return sum(m.weight.numel() for m in model.modules() if isinstance(m, torch.nn.Linear))


@torch.inference_mode()
def sorted_loop(name, treebank, hardware, folder):
    """In bfloat16 throughout where the device has it, which is less exact than extraction."""
    tokenizer, device = AutoTokenizer.from_pretrained(name), hardware.device
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = AutoModel.from_pretrained(
        name, dtype=hardware.dtype, device_map=device, use_kernels=False
    )
    model.config.use_cache = False
    texts = [" ".join(s.words) for split in load_treebank(treebank).splits.values() for s in split]
    ids = sorted(tokenizer(texts).input_ids, key=len, reverse=True)
    with (Path(folder) / "states.npy").open("wb") as file:
        for span in batches([len(row) for row in ids], 1024 if hardware.is_cpu else 8192):
            inputs = tokenizer.pad({"input_ids": ids[span]}, return_tensors="pt").to(device)
            visible = inputs.attention_mask.bool()
            for state in model(**inputs, output_hidden_states=True).hidden_states:
                np.save(file, state[visible].half().cpu().numpy())


def in_scratch(work):
    with tempfile.TemporaryDirectory() as folder:
        return timed(lambda: work(folder))


def against_sorted_loop(what, model, treebank, inputs):
    """Prints a row, and returns our timing and tokens a second."""
    spec = ExtractSpec(model=model, treebank=treebank, setups=["frz"], device=inputs.device)
    hardware = inputs.hardware
    ours = in_scratch(lambda folder: extract_features(spec, workspace=folder))
    tuned = in_scratch(lambda folder: sorted_loop(model, treebank, hardware, folder))
    speed = sum(s.tokens for s in ours.outcome.manifest.treebank.splits.values()) / ours.seconds
    baseline = f"A sorted, batched {hardware.precision} transformers loop"
    print_ratio(what, ours, baseline, tuned, f"{speed:,.0f} tokens/s")
    return ours, speed


def main(inputs):
    model, treebank, hardware = inputs.model("mBERT"), inputs.treebank("Welsh"), inputs.hardware
    # So that no side pays for a download or an import
    AutoModel.from_pretrained(model, use_kernels=False)
    import_module("synprobe.study.extraction")
    rate = product_rate(hardware)
    ours, speed = against_sorted_loop("Extraction", model, treebank, inputs)
    plain = in_scratch(lambda folder: plain_loop(model, treebank, hardware.device, folder))
    check = f"{2 * plain.outcome * speed / rate:.0%} of the product rate"
    print_ratio("Extraction", ours, "A transformers loop, a sentence at a time", plain, check)
    if inputs.quick or not hardware.is_cpu:  # a CPU would take an hour
        treebank = inputs.synthetic("large", "dependencies", inputs.scaled(1000), clauses=(1, 3))
        with shaped_llama(inputs, "8B") as (model, _):
            against_sorted_loop("Extraction, 8B-shaped", model, treebank, inputs)
