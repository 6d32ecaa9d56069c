"""Ready an encoder for fine-tuning on one treebank."""

import numpy as np
import torch
from torch import nn

from synprobe.extract.encoder import Encoder
from synprobe.hardware import Hardware
from synprobe.store.alignment import Indices


def make_trainable(encoder: Encoder, token_ids: Indices, hardware: Hardware) -> None:
    if encoder.info.unit == "token":
        frame = [*encoder.info.prefix_ids, *encoder.info.suffix_ids, encoder.pad_id]
        _keep_embeddings(encoder.model, np.union1d(token_ids, frame))
    encoder.model.to(hardware.device)
    encoder.device = hardware.device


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
    table.register_buffer("row_of", row_of, persistent=False)
    table.register_forward_pre_hook(lambda module, inputs: (module.row_of[inputs[0]],))
