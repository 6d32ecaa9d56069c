"""Ready an encoder for fine-tuning on one treebank."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.extract.encoder import Encoder
from synprobe.extract.wide_attention import is_attention, keep_wide, needs_float32
from synprobe.hardware import Hardware
from synprobe.store.alignment import Indices

_IDS = "embedding_ids"


def make_trainable(encoder: Encoder, token_ids: Indices, hardware: Hardware) -> None:
    if encoder.info.unit == "token":
        frame = [*encoder.info.prefix_ids, *encoder.info.suffix_ids, encoder.pad_id]
        _keep_embeddings(encoder.model, np.union1d(token_ids, frame))
    for module in filter(is_attention, encoder.model.modules()):
        linear = (part for part in module.modules() if isinstance(part, nn.Linear))
        if needs_float32(module, (part.bias for part in linear if part.bias is not None)):
            keep_wide(module, hardware.device)
    encoder.model.to(hardware.device)
    encoder.device = hardware.device


def tuned_weights(model: Any) -> dict[str, Tensor]:
    """Its parameters. Of the embeddings just the treebank's, with their ids."""
    weights: dict[str, Tensor] = dict(model.named_parameters())
    table = next((module for module in model.modules() if hasattr(module, "kept_ids")), None)
    return weights if table is None else weights | {_IDS: table.kept_ids}


@torch.no_grad()
def load_tuned(model: Any, weights: dict[str, Tensor]) -> None:
    """Into a model with all its embeddings, or with those of any treebank."""
    table = model.get_input_embeddings() if _IDS in weights else None
    for name, parameter in model.named_parameters():
        if table is None or parameter is not table.weight:
            parameter.copy_(weights[name])
            continue
        ours = getattr(table, "kept_ids", torch.arange(len(parameter))).cpu().numpy()
        _, here, there = np.intersect1d(ours, weights[_IDS].numpy(), return_indices=True)
        parameter[torch.from_numpy(here)] = weights[name][there].to(parameter)


def _keep_embeddings(model: nn.Module, ids: Indices) -> None:
    """Drop the embeddings that the treebank never uses. With no gradient and no weight decay
    they would never change, yet they are half of mBERT and would be updated at every step."""
    table = model.get_input_embeddings()  # type: ignore[operator]
    kept = torch.from_numpy(ids)
    row_of = torch.zeros(table.num_embeddings, dtype=torch.int64)
    row_of[kept] = torch.arange(len(kept))
    table.weight = nn.Parameter(table.weight.detach()[kept])
    if table.padding_idx is not None:
        table.padding_idx = int(row_of[table.padding_idx]) if table.padding_idx in ids else None
    table.register_buffer("kept_ids", kept, persistent=False)
    table.register_buffer("row_of", row_of, persistent=False)
    table.register_forward_pre_hook(lambda module, inputs: (module.row_of[inputs[0]],))
