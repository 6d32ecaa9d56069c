"""Which device runs, and which kernel and precision its matrix products use."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from synprobe.errors import SynprobeError, lacks_memory
from synprobe.host_memory import available_bytes
from synprobe.progress import notice

_MAX_WORKERS = 8
_Job = TypeVar("_Job")
_Outcome = TypeVar("_Outcome")

# oneDNN builds a kernel for each shape of product, and by default it and torch each keep 1,024,
# which take gigabytes. Both read these variables at the first product.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "16")

_MPS_STEPS_A_CLEARING = 64
_mps_steps = count(1)


class OrderedMap(Protocol):
    """Like the built-in `map`."""

    def __call__(
        self, work: Callable[[_Job], _Outcome], jobs: Iterable[_Job], /
    ) -> Iterator[_Outcome]: ...


@dataclass(frozen=True)
class Hardware:
    """A device, and the precision to use on it."""

    device: torch.device
    precision: str  # of matrix products alone; all else is float32

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        """From the values of `--device` and `--precision`. This starts the device."""
        chosen = _device(device)
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(chosen) else "float32"
        if chosen.type == "cuda":
            # cuDNN's LSTMs and convolutions round float32 to 10 bits unless they are told not to.
            torch.backends.cudnn.allow_tf32 = precision != "float32"
            torch.backends.cuda.matmul.allow_tf32 = False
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

    def free_memory(self) -> int:
        """The bytes that can be allocated on this device, beyond what is in use now."""
        if self.device.type == "cuda":
            # To the driver, the blocks that torch keeps for reuse are taken.
            cuda, device = torch.cuda, self.device
            cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
            return cuda.mem_get_info(device)[0] + cached
        if self.device.type == "mps":
            used = torch.mps.current_allocated_memory()
            cached = torch.mps.driver_allocated_memory() - used
            return min(torch.mps.recommended_max_memory() - used, available_bytes() + cached)
        return available_bytes()

    @staticmethod
    def is_out_of_memory(error: BaseException) -> bool:
        """Whether less work at once might have passed, on any device."""
        return lacks_memory(error)

    def end_step(self) -> None:
        """Call this after each batch. MPS keeps a compiled graph for every shape that it has
        seen, until it is told to let go."""
        if self.device.type == "mps" and next(_mps_steps) % _MPS_STEPS_A_CLEARING == 0:
            torch.mps.empty_cache()

    def fixed_linear(
        self, weight: Tensor, bias: Tensor | None = None
    ) -> Callable[[Tensor], Tensor]:
        """`x @ weight.T + bias` by the fastest kernel, for constant weights and no gradient."""
        dtype = self.dtype
        weight = weight.detach().to(dtype)
        bias = None if bias is None else bias.detach().to(dtype)
        if self.is_cpu and prefers_onednn(dtype) and _can_pack(dtype):
            return _packed_linear(weight, bias)
        return lambda x: torch.nn.functional.linear(x.to(dtype), weight, bias)

    def map(
        self, work: Callable[[_Job], _Outcome], jobs: Iterable[_Job], *, in_turn: bool = False
    ) -> Generator[_Outcome, None, None]:
        """Results in order, computed a little ahead of the caller. On a CPU the cores are
        split among the jobs, which is faster than all of them waiting on each small kernel."""
        if self.device.type == "mps":  # it aborts the process if two threads use it
            for job in jobs:
                yield work(job)
                self.end_step()
        else:
            with _pool(1 if in_turn else self.workers) as ordered_map:
                yield from ordered_map(work, jobs)

    @property
    def workers(self) -> int:
        """How many jobs `map` runs at once."""
        return self._workers(_MAX_WORKERS)

    def _workers(self, most: int) -> int:
        threads, most = torch.get_num_threads(), most if self.is_cpu else 1
        return max(workers for workers in range(1, most + 1) if threads % workers == 0)

    @contextmanager
    def side_by_side(self, most: int = _MAX_WORKERS) -> Iterator[OrderedMap]:
        """A `map` for many short rounds of jobs, whose threads last from one to the next.
        A job gets the same share of the cores however many there are, and so the same bits."""
        workers = self._workers(most)
        if workers == 1:
            yield map
            return
        with _pool(workers) as ordered_map:
            # The caller's idle threads would spin on the workers' cores.
            torch.set_num_threads(torch.get_num_threads() // workers)
            yield ordered_map


@contextmanager
def _pool(workers: int) -> Iterator[OrderedMap]:
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(
        workers, initializer=torch.set_num_threads, initargs=(threads // workers,)
    )

    def ordered_map(work: Callable[[_Job], _Outcome], jobs: Iterable[_Job]) -> Iterator[_Outcome]:
        running: deque[Future[_Outcome]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    try:
        yield ordered_map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """The array on the device. A plain `to` would first wait for all of CUDA's queued work."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=device.type != "mps")  # which would read it too late


def padded_rows(pieces: Sequence[Tensor]) -> Tensor:
    """The rows end to end. Where a kernel is built for each shape of product, which can take as
    long as the product, rows of zeros follow, so that there are few shapes."""
    first, rows = pieces[0], sum(map(len, pieces))
    if len(pieces) == 1 and (whole := getattr(first, "padded", None)) is not None:
        return cast(Tensor, whole)
    builds = first.is_mps or (first.is_cpu and first.dtype == torch.bfloat16)
    zeros = -rows % max(32, 2 ** rows.bit_length() // 32) if builds else 0
    if len(pieces) == 1 and not zeros:
        return first
    return torch.cat([*pieces, first.new_zeros(zeros, first.shape[1])])


def ready_for_padding(rows: Tensor) -> Tensor:
    """The same rows, for which `padded_rows` then makes no copy. For those that are read often."""
    if (whole := padded_rows([rows])) is not rows:
        rows = whole[: len(rows)]
        rows.padded = whole  # type: ignore[attr-defined]
    return rows


def exponentiate(values: Tensor) -> Tensor:
    """In place. On AMD processors, torch's `exp` takes four times as long as its `exp2`."""
    return values.mul_(1 / math.log(2)).exp2_() if values.is_cpu else values.exp_()


@cache
def prefers_onednn(dtype: torch.dtype) -> bool:
    """A rule and not a timing, so that a rerun uses the same kernel and gives the same bits."""
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.bfloat16:
        # This private call is the one that knows of limits set through ONEDNN_MAX_CPU_ISA.
        allowed = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
        return "avx512_bf16" in _cpu_description() and bool(allowed())
    # MKL, torch's default for float32, leaves AVX-512 unused on AMD processors.
    return {"avx512f", "AuthenticAMD"} <= _cpu_description()


def _cpu_description() -> set[str]:
    """The first core's maker and instruction sets, among other words. Empty outside Linux."""
    path = Path("/proc/cpuinfo")
    return set(path.read_text().partition("\n\n")[0].split()) if path.exists() else set()


def _packed_linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    onednn, dtype = torch.ops.mkldnn, weight.dtype
    packed = onednn._reorder_linear_weight(weight.contiguous(), 1024)
    return lambda x: onednn._linear_pointwise(x.to(dtype), packed, bias, "none", [], "")


@cache
def _can_pack(dtype: torch.dtype) -> bool:
    """The packed kernels are private to torch, so any release may drop or change them."""
    weight = torch.arange(6, dtype=dtype, device="cpu").view(3, 2)
    try:
        found = _packed_linear(weight, weight[:, 0].clone())(weight)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.equal(found, weight @ weight.T + weight[:, 0])


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and prefers_onednn(torch.bfloat16)


def _device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device(name)
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    present = [kind for kind, count in counts.items() if count] + ["cpu"]
    kind, _, index = (present[0] if name == "auto" else name).partition(":")
    if kind not in present or (
        index and not (index.isdecimal() and int(index) < counts.get(kind, 1))
    ):
        raise SynprobeError(f"no device {name!r} here; choose from auto, {', '.join(present)}")
    if kind != "cuda":
        return torch.device(kind)
    try:
        return _started_cuda(int(index) if index else None)
    except (AssertionError, RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0]
        if name != "auto":
            raise SynprobeError(f"{name} cannot start ({cause}); try --device cpu") from error
        notice(f"CUDA cannot start ({cause}), so this runs on the CPU.")
        return torch.device("cpu")


def _started_cuda(index: int | None) -> torch.device:
    """A card is counted even if its driver is too old or torch has no kernels for it."""
    device = torch.device("cuda", torch.cuda.current_device() if index is None else index)
    torch.ones(1, device=device).item()
    return device


def mean_of_rows(rows: Tensor, starts: Tensor, stops: Tensor) -> Tensor:
    """The mean of `rows[start:stop]` for each pair. Ranges may overlap, and may be given on the
    host, which spares a device from waiting."""
    first, sizes = starts.cpu().numpy(), (stops - starts).cpu().numpy()
    if (sizes == 1).all():
        return rows.index_select(0, upload(first, rows.device))
    offsets = sizes.cumsum() - sizes
    members = np.arange(sizes.sum()) + np.repeat(first - offsets, sizes)
    return torch.nn.functional.embedding_bag(
        upload(members, rows.device), rows.float(), upload(offsets, rows.device), mode="mean"
    )
