"""Checkpoints in the shapes of large Llamas, written a block at a time and so never held."""

import json
import shutil
from contextlib import contextmanager
from itertools import groupby

import torch
import transformers
from safetensors.torch import save_file

from tests import tiny_models

_FIELDS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_key_value_heads",
    "vocab_size",
)
SHAPES = {
    "1.2B": (2048, 8192, 16, 8, 128_256),  # Llama 3.2
    "7B": (4096, 11_008, 32, 32, 32_000),  # Llama 2
    "8B": (4096, 14_336, 32, 8, 128_256),  # Llama 3
}
_QUICK = (64, 128, 3, 8, 1000)


@contextmanager
def shaped_llama(inputs, size):
    """Yields its folder, and the bytes of its weights in bfloat16. It is deleted afterwards."""
    folder = inputs.folder / "models" / f"llama-{size}"
    shape = dict(zip(_FIELDS, _QUICK if inputs.quick else SHAPES[size], strict=True))
    config = transformers.LlamaConfig(**shape, num_attention_heads=32, dtype="bfloat16")
    with torch.device("meta"):
        shells = transformers.LlamaModel(config).state_dict()
    try:
        config.save_pretrained(folder)
        tiny_models.byte_level().save_pretrained(folder)
        _write_shards(shells, folder)
        yield str(folder), sum(2 * shell.numel() for shell in shells.values())
    finally:
        shutil.rmtree(folder)


def _write_shards(shells, folder):
    generator, files = torch.Generator().manual_seed(0), {}

    def values(shape):
        if len(shape) == 1:
            return torch.ones(shape, dtype=torch.bfloat16)
        # Drawing every value would take longer than the benchmark. A prime period keeps rows apart.
        pool = (0.02 * torch.randn(1_000_003, generator=generator)).bfloat16()
        return pool.repeat(shape.numel() // len(pool) + 1)[: shape.numel()].view(shape)

    for number, (_, names) in enumerate(groupby(shells, lambda name: name.split(".")[:2])):
        shard, file = {n: values(shells[n].shape) for n in names}, f"model-{number}.safetensors"
        save_file(shard, folder / file, metadata={"format": "pt"})
        files |= dict.fromkeys(shard, file)
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
