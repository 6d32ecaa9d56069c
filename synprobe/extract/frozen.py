"""An encoder's weights as they are held for extraction: by block, with only products narrowed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.extract.encoder import Encoder
from synprobe.extract.skeletons import (
    as_matrix,
    forestall_rescaling,
    joined,
    multiplies_by,
    set_tensor,
)
from synprobe.extract.trial import blocks_of
from synprobe.extract.wide_attention import is_attention, keep_wide, needs_float32
from synprobe.hardware import Hardware
from synprobe.store.alignment import Indices

REST = ""  # stands for all that is in no block
_SPECIAL_IDS = 256  # a model may look up a special token's row for itself, by its id


class FrozenModel:
    """Loads and unloads the blocks that these layers need. Of the input embeddings it holds
    only the rows of `ids`: a treebank needs few, and the table can outweigh several blocks."""

    def __init__(self, encoder: Encoder, hardware: Hardware, ids: Indices, top_layer: int) -> None:
        self.encoder = encoder
        self._hardware = hardware
        model, behaviour, info = encoder.model, encoder.behaviour, encoder.info
        self.blocks = [block for block, first in behaviour.blocks.items() if first <= top_layer]
        self._divisors = forestall_rescaling(model)
        block_of = {
            name: block
            for block, module in blocks_of(model)
            for name, _ in module.named_modules(prefix=block)
        }
        self._outside_blocks = {name for name, _ in model.named_modules()} - block_of.keys()
        self._modules: dict[str, dict[str, nn.Module]] = {b: {} for b in (REST, *behaviour.blocks)}
        for name, module in model.named_modules():
            block = block_of.get(name, REST)
            self._modules[block if block in self._modules else REST][name] = module
        frame = [*info.prefix_ids, *info.suffix_ids, encoder.pad_id]
        encoder.forward.require_embeddings(int(max(ids.max(), *frame)))
        self._table = encoder.forward.table()
        special = np.arange(min(_SPECIAL_IDS, encoder.forward.vocabulary))
        self._ids = torch.from_numpy(np.unique(np.concatenate([special, frame, ids])))
        encoder.load_buffers()
        self._wide = set(self._keep_attention_wide() if hardware.dtype != torch.float32 else ())
        if self._table is not None:
            self._narrow_table(self._table)

    def size(self, block: str) -> int:
        """Its bytes when it is loaded."""
        return sum(
            value.numel() * self._dtype(module, value).itemsize
            for module, value in self._parameters(block)
        )

    def largest_matrix(self) -> int:
        """In values, among all that are loaded."""
        return max(v.numel() for b in (REST, *self.blocks) for _, v in self._parameters(b))

    def load(self, block: str, device: torch.device) -> None:
        with torch.autocast(self._hardware.device.type, enabled=False):
            for path, module in self._modules[block].items():
                self._load_module(path, module, device)

    def unload(self, block: str) -> None:
        for path, module in self._modules[block].items():
            if path in self.encoder.behaviour.products:
                vars(module).pop("forward", None)
            self._blank(module, self._hardware.device)

    def unload_all(self) -> None:
        for block in self._modules:
            self.unload(block)

    def _keep_attention_wide(self) -> Iterator[str]:
        """Take attention with large biases out of autocast, and name its linear layers."""
        products = self.encoder.behaviour.products
        for block in self.blocks:
            for path, module in self._modules[block].items():
                if not is_attention(module) or path == block:
                    continue
                narrow = {
                    name: part
                    for name, part in module.named_modules(prefix=path)
                    if any(multiplies_by(part, value) for value in part.parameters(recurse=False))
                }
                biases = (f"{name}.bias" for name, part in narrow.items() if part.bias is not None)
                if narrow.keys() <= products and needs_float32(
                    module, map(self.encoder.read, biases)
                ):
                    keep_wide(module, self._hardware.device)
                    yield from narrow

    def _parameters(self, block: str) -> Iterator[tuple[nn.Module, Tensor]]:
        for module in self._modules[block].values():
            yield from ((module, value) for value in module.parameters(recurse=False))

    def _dtype(self, module: nn.Module, parameter: Tensor) -> torch.dtype:
        if not parameter.is_floating_point():
            return parameter.dtype
        return self._hardware.dtype if multiplies_by(module, parameter) else torch.float32

    def _load_module(self, path: str, module: nn.Module, device: torch.device) -> None:
        loaded = {}
        for name, shell in module.named_parameters(recurse=False):
            rows = self._ids if module is self._table and name == "weight" else None
            values = self.encoder.read(joined(path, name), rows)
            if (divisor := self._divisors.get(joined(path, name), 1)) != 1:
                values = values.float() / divisor
            is_wide = name == "bias" and path in self._wide
            dtype = torch.float32 if is_wide else self._dtype(module, shell)
            loaded[name] = values.to(device, dtype, copy=True)
            del values  # unmaps its file, before the packed copy is made
        for name, buffer in list(module.named_buffers(recurse=False)):
            set_tensor(module, name, buffer.to(device))
        if path in self.encoder.behaviour.products:
            matrix = as_matrix(module, loaded["weight"])
            bias = loaded.get("bias")
            if path in self._wide:
                module.forward = partial(_widened, self._hardware.fixed_linear(matrix), bias)
            elif path in self._outside_blocks:  # it may begin the residual stream
                module.forward = partial(_widened, self._hardware.fixed_linear(matrix, bias), None)
            else:
                module.forward = self._hardware.fixed_linear(matrix, bias)
            self._blank(module, device)
        else:
            for name, values in loaded.items():
                set_tensor(module, name, values)

    def _blank(self, module: nn.Module, device: torch.device) -> None:
        """Weights that take no memory. Any use of them gives states that are refused."""
        for name, shell in list(module.named_parameters(recurse=False)):
            if shell.is_floating_point():
                nothing = torch.full((), torch.nan, dtype=self._dtype(module, shell), device=device)
                set_tensor(module, name, nothing.expand(shell.shape))

    def _narrow_table(self, table: nn.Embedding) -> None:
        row_of = torch.zeros(table.num_embeddings, dtype=torch.int64)
        row_of[self._ids] = torch.arange(len(self._ids))
        table.register_buffer("row_of", row_of, persistent=False)
        set_tensor(table, "weight", torch.empty(len(self._ids), table.embedding_dim, device="meta"))
        table.padding_idx = None  # it matters to gradients alone
        table.forward = partial(_looked_up, table, table.forward)  # type: ignore[method-assign]


def _widened(product: Callable[[Tensor], Tensor], bias: Tensor | None, inputs: Tensor) -> Tensor:
    return product(inputs).float() if bias is None else product(inputs) + bias


def _looked_up(table: Any, look_up: Callable[[Tensor], Tensor], ids: Tensor) -> Tensor:
    return look_up(table.row_of[ids])
