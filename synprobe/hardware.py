"""Which device runs, and which kernel and precision its matrix products use."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from synprobe.errors import SynprobeError

_MAX_WORKERS = 8
_Job = TypeVar("_Job")
_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str  # of matrix products alone; all else is float32

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        chosen = _device(device)
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(chosen) else "float32"
        return cls(chosen, precision)

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bfloat16" else torch.float32

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    def autocast(self) -> AbstractContextManager[Any]:
        enabled = self.precision == "bfloat16"
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=enabled)

    def fixed_linear(
        self, weight: Tensor, bias: Tensor | None = None
    ) -> Callable[[Tensor], Tensor]:
        """`x @ weight.T + bias` by the fastest kernel, for constant weights and no gradient."""
        dtype = self.dtype
        weight = weight.detach().to(dtype)
        bias = None if bias is None else bias.detach().to(dtype)
        if not (self.is_cpu and prefers_onednn(dtype)):
            return lambda x: torch.nn.functional.linear(x.to(dtype), weight, bias)
        onednn = torch.ops.mkldnn
        packed = onednn._reorder_linear_weight(weight.contiguous(), 1024)
        return lambda x: onednn._linear_pointwise(x.to(dtype), packed, bias, "none", [], "")

    def freeze_products(self, model: nn.Module) -> None:
        """Move the model, with its linear layers cast and packed once and not for every batch."""
        layers = cast_products(model, self.dtype)
        model.to(self.device)
        if self.is_cpu:
            for layer in layers:
                layer.forward = self.fixed_linear(layer.weight, layer.bias)

    def map(
        self, work: Callable[[_Job], _Outcome], jobs: Iterable[_Job], *, in_turn: bool = False
    ) -> Generator[_Outcome, None, None]:
        """Results in order, computed a little ahead of the caller. On a CPU the cores are
        split among the jobs, which is faster than all of them waiting on each small kernel."""
        threads = torch.get_num_threads()
        most = _MAX_WORKERS if self.is_cpu and not in_turn else 1
        workers = max(count for count in range(1, most + 1) if threads % count == 0)
        pool = ThreadPoolExecutor(
            workers, initializer=torch.set_num_threads, initargs=(threads // workers,)
        )
        running: deque[Future[_Outcome]] = deque()
        try:
            for job in jobs:
                running.append(pool.submit(work, job))
                if len(running) > 2 * workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)


def cast_products(model: nn.Module, dtype: torch.dtype) -> list[Any]:
    """Freeze the model, cast its linear layers alone, and return them."""
    model.requires_grad_(False)
    return [module.to(dtype) for module in model.modules() if type(module) is nn.Linear]


@cache
def prefers_onednn(dtype: torch.dtype) -> bool:
    """A rule and not a timing, so that a rerun uses the same kernel and gives the same bits."""
    if not torch.backends.mkldnn.is_available():
        return False
    cpu = torch.cpu.get_capabilities()
    if dtype == torch.bfloat16:
        return bool(cpu.get("avx512_bf16") and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    # MKL, torch's default for float32, leaves AVX-512 unused on AMD processors.
    return bool(cpu.get("avx512_f") and "AMD" in cpu.get("cpu_name", ""))


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and prefers_onednn(torch.bfloat16)


def _device(name: str) -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    present = [kind for kind, count in counts.items() if count] + ["cpu"]
    if name == "auto":
        return torch.device(present[0])
    kind, _, index = name.partition(":")
    if kind not in present or (
        index and not (index.isdigit() and int(index) < counts.get(kind, 1))
    ):
        raise SynprobeError(f"no device {name!r} here; choose from auto, {', '.join(present)}")
    return torch.device(name)


def mean_of_rows(rows: Tensor, starts: Tensor, stops: Tensor) -> Tensor:
    """The mean of `rows[start:stop]` for each pair. Ranges may overlap."""
    sizes = stops - starts
    if bool((sizes == 1).all()):
        return rows.index_select(0, starts)
    offsets = sizes.cumsum(0) - sizes
    members = torch.arange(int(sizes.sum()), device=rows.device)
    members += (starts - offsets).repeat_interleave(sizes)
    return torch.nn.functional.embedding_bag(members, rows.float(), offsets, mode="mean")
