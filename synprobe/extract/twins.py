"""A model's random twin, drawn one matrix at a time by the model's own initialisers.

Each matrix has its own seed, and is drawn in float32 on the CPU. So it is the same whatever the
device, the budget, the number of threads and the order in which matrices are asked for.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers
import xxhash
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers.pytorch_utils import Conv1D

from synprobe.errors import ModelError
from synprobe.extract.skeletons import LARGE, Weights, seeded, set_tensor

_TABLE_ROWS = 1024  # the input embeddings are drawn this many at a time


class TwinWeights(Weights):
    """`skeleton` was built with the seed, and is this object's alone. `table` names the input
    embeddings, of which a treebank needs few."""

    def __init__(self, skeleton: Any, seed: int, table: str | None) -> None:
        self._skeleton, self._seed = skeleton, seed
        self._shells = skeleton.state_dict(keep_vars=True)
        self._drawn: dict[str, Tensor] = {
            n: t.detach().clone() for n, t in self._shells.items() if not t.is_meta
        }
        first_names = {id(shell): name for name, shell in reversed(self._shells.items())}
        self._owner = {name: first_names[id(shell)] for name, shell in self._shells.items()}
        self._table = self._owner[table] if table and self._is_row_wise(table) else None

    def read(self, name: str) -> Tensor:
        if name in self._drawn:
            return self._drawn[name]
        if self._owner[name] == self._table:
            return self.rows(name, torch.arange(len(self._shells[name])))
        return self._draw(self._owner[name], self._shells[name].shape)

    def rows(self, name: str, ids: Tensor) -> Tensor:
        if self._owner[name] != self._table:
            return super().rows(name, ids)
        rows = torch.empty(len(ids), self._shells[name].shape[1])
        for start in ((ids // _TABLE_ROWS).unique() * _TABLE_ROWS).tolist():
            within = (ids >= start) & (ids < start + _TABLE_ROWS)
            rows[within] = self._draw_rows(name, start, _TABLE_ROWS)[ids[within] - start]
        return rows

    def _is_row_wise(self, table: str) -> bool:
        """Not so if, as under Xavier's rule, the scale depends on the number of rows."""
        few, more = (self._draw_rows(table, 0, count)[:16] for count in (32, 64))
        return torch.equal(few, more)

    def _draw_rows(self, name: str, start: int, count: int) -> Tensor:
        name = self._owner[name]
        table = self._skeleton.get_submodule(name.rpartition(".")[0])
        padding = table.padding_idx
        is_within = padding is not None and start <= padding < start + count
        table.padding_idx = padding - start if is_within else None
        try:
            return self._draw(name, (count, self._shells[name].shape[1]), start)
        finally:
            table.padding_idx = padding

    def _draw(self, name: str, shape: Any, part: int = 0) -> Tensor:
        *path, attribute = name.split(".")
        lineage = [self._skeleton.get_submodule(".".join(path[:n])) for n in range(len(path) + 1)]
        module = lineage[-1]
        # torch's generator keeps only 32 bits of a seed.
        seed = xxhash.xxh32_intdigest(f"{self._seed}/{name}/{part}".encode())
        try:
            with torch.inference_mode(False), torch.no_grad(), seeded(seed), _NormalsInParallel():
                set_tensor(module, attribute, torch.full(shape, torch.nan))
                _initialise(lineage)
                if _is_unset(getattr(module, attribute)):
                    _initialise_as_constructed(module)
                    _initialise(lineage)
            values: Tensor = getattr(module, attribute).detach()
        finally:
            setattr(module, attribute, self._shells[name])
        if _is_unset(values):
            raise ModelError(
                f"this model has no random twin: its _init_weights leaves {name} unset; "
                "extract with --setup frz"
            )
        return values


def _is_unset(values: Tensor) -> bool:
    return bool(values.sum().isnan())


def _initialise_as_constructed(module: Any) -> None:
    if isinstance(module, Conv1D):
        nn.init.normal_(module.weight, std=0.02)
    elif hasattr(module, "reset_parameters"):
        module.reset_parameters()


def _initialise(lineage: list[Any]) -> None:
    """As transformers does: children before parents, each by the model that is nearest to it."""
    steps, model = [], lineage[0]
    for module in lineage:
        model = module if isinstance(module, transformers.PreTrainedModel) else model
        steps.append((model, module))
    for model, module in reversed(steps):
        model._init_weights(module)


class _NormalsInParallel(TorchFunctionMode):
    """torch draws on one core, at a few seconds for each billion values."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not nn.init.normal_ or "tensor" not in kwargs:
            return func(*args, **kwargs)
        tensor = kwargs["tensor"]
        if tensor.is_meta:
            return tensor
        if tensor.numel() <= LARGE or not tensor.is_contiguous():
            return func(*args, **kwargs)

        def fill(part: Tensor, seed: int) -> None:
            generator = torch.Generator().manual_seed(seed)
            part.normal_(kwargs["mean"], kwargs["std"], generator=generator)

        parts = tensor.detach().view(-1).split(LARGE)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(fill, parts, torch.randint(2**32, (len(parts),)).tolist()))
        return tensor
