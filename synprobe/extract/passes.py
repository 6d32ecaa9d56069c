"""Running batches of sentences through a model, as it was placed, until all have their rows."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from synprobe.batching import batches
from synprobe.errors import ModelError
from synprobe.extract.encoder import Encoder, in_turn
from synprobe.extract.frozen import REST, FrozenModel
from synprobe.extract.placement import Limits, Placement, plan_placement, usual_batch_tokens
from synprobe.extract.streaming import give_back_memory, in_step, wait_for
from synprobe.extract.tokens import TokenisedSplit, sentence_ids
from synprobe.hardware import Hardware, mean_of_rows
from synprobe.progress import notice, progress_bar
from synprobe.specs.values import Pool
from synprobe.store.alignment import Indices

_MOST_BATCHES_A_PASS = 2_048
_WORTH_GIVING_BACK = 1e6  # bytes


@dataclass(frozen=True)
class Batch:
    split: TokenisedSplit
    sentences: Indices
    start: int  # its rows
    stop: int

    @property
    def lengths(self) -> Indices:
        return self.split.alignment.token_counts[self.sentences]


def batches_of(split: TokenisedSplit, tokens: int, pool: Pool | None) -> Iterator[Batch]:
    """In the order of their rows."""
    alignment = split.alignment
    order = alignment.stored_order
    rows = alignment.word_counts if pool else alignment.token_counts
    for span in batches(alignment.token_counts[order].tolist(), tokens):
        start = int(alignment.first_rows[order[span.start]])
        yield Batch(split, order[span], start, start + int(rows[order[span]].sum()))


@dataclass(frozen=True)
class Job:
    batch: Batch
    dtypes: Mapping[int, torch.dtype]  # by layer, for those that are wanted of it
    # Is given a layer, its rows on the host, and their largest magnitude before narrowing
    store: Callable[[int, Tensor, Tensor], None]


class Destination(Protocol):
    """Where rows go. The jobs of a layer are stored in their order."""

    name: str
    pool: Pool | None
    batch_tokens: int | None  # if batches have been cut

    def jobs(self, batch_tokens: int) -> list[Job]:
        """What is still to do."""

    def cut_batches(self, batch_tokens: int) -> None:
        """Other batches round differently, so no array may have rows of both."""


class Passes:
    """Fills a destination. When memory is short it first holds fewer weights and sentences at
    once, which changes no vector, and only then cuts the batches."""

    def __init__(
        self, encoder: Encoder, destination: Destination, hardware: Hardware, limits: Limits
    ) -> None:
        self._encoder, self._destination = encoder, destination
        self._hardware, self._limits = hardware, limits
        usual = limits.batch_tokens or usual_batch_tokens(encoder.info, hardware)
        self._batch_tokens = min(usual, destination.batch_tokens or usual)
        self._frame = len(encoder.info.prefix_ids + encoder.info.suffix_ids)

    def run(self) -> None:
        jobs = self._jobs()
        if not jobs:
            return
        splits = {id(job.batch.split): job.batch.split.ids for job in jobs}
        top_layer = max(max(job.dtypes) for job in jobs)
        model = FrozenModel(
            self._encoder, self._hardware, np.concatenate([*splits.values()]), top_layer
        )
        placement: Placement | None = self._plan(model, jobs)
        while placement and not self._attempt(model, placement):
            if not (jobs := self._jobs()):
                return
            placement = placement.with_less_memory(
                max(map(self._padded, jobs)), sum(map(self._padded, jobs))
            )
            if placement is None and max(len(job.batch.sentences) for job in jobs) > 1:
                self._cut(jobs)
                placement = self._plan(model, self._jobs())
        if placement is None:
            raise ModelError(
                f"{self._hardware.device} has no memory for one sentence and one block of "
                f"{self._encoder.info.name}; free some, or choose another --device"
            )

    def _jobs(self) -> list[Job]:
        return self._destination.jobs(self._batch_tokens)

    def _padded(self, job: Job) -> int:
        return len(job.batch.sentences) * (int(job.batch.lengths.max()) + self._frame)

    def _plan(self, model: FrozenModel, jobs: Sequence[Job]) -> Placement:
        give_back_memory()
        while True:
            longest = max(int(job.batch.lengths.max()) for job in jobs)
            longest = min(longest, self._encoder.info.window) + self._frame
            tokens = min(max(map(self._padded, jobs)), 2 * max(self._batch_tokens, longest))
            layers = max(len(job.dtypes) for job in jobs)
            placement = plan_placement(
                model, self._hardware, self._limits, tokens=tokens, longest=longest, layers=layers
            )
            if placement.fits or min(self._batch_tokens, tokens) <= longest:
                return placement
            self._cut(jobs)
            jobs = self._jobs()

    def _cut(self, jobs: Sequence[Job]) -> None:
        largest = max(map(self._padded, jobs))
        self._batch_tokens //= 2
        while self._batch_tokens >= largest:
            self._batch_tokens //= 2
        notice(f"Memory is short, so batches are cut to {self._batch_tokens:,} tokens.")
        self._destination.cut_batches(self._batch_tokens)

    def _attempt(self, model: FrozenModel, placement: Placement) -> bool:
        """Whether memory sufficed."""
        try:
            with self._placed(model, placement):
                # A second round happens only for layers that turned out to need float32.
                while jobs := self._jobs():
                    total = sum(int(job.batch.lengths.sum()) for job in jobs)
                    with progress_bar(self._destination.name, total=total, unit="tokens") as bar:
                        if placement.pass_tokens is None:
                            self._run_loaded(jobs, placement, bar)
                        else:
                            self._run_streamed(model, jobs, placement, bar)
        except (RuntimeError, MemoryError) as error:
            if not self._hardware.is_out_of_memory(error):
                raise
            traceback.clear_frames(error.__traceback__)  # they hold the failed pass's activations
            return False
        return True

    @contextmanager
    def _placed(self, model: FrozenModel, placement: Placement) -> Iterator[None]:
        home = self._encoder.device = self._hardware.device
        with ExitStack() as undo:
            undo.callback(give_back_memory)
            undo.callback(model.unload_all)
            model.unload_all()
            model.load(REST, home)
            for name in model.blocks:
                block = self._encoder.model.get_submodule(name)
                if name not in placement.devices:
                    undo.enter_context(block.register_forward_pre_hook(partial(wait_for, name)))
                    continue
                model.load(name, device := placement.devices[name])
                if device != home:
                    there, back = partial(_moved_inputs, device), partial(_moved_output, home)
                    undo.enter_context(block.register_forward_pre_hook(there, with_kwargs=True))
                    undo.enter_context(block.register_forward_hook(back))
            self._encoder.run_passes = in_turn if placement.pass_tokens is None else in_step
            if len(devices := dict.fromkeys([home, *placement.devices.values()])) > 1:
                notice(f"Spreading the model over {', '.join(map(str, devices))}.")
            yield

    def _run_loaded(self, jobs: Sequence[Job], placement: Placement, bar: Any) -> None:
        on_cuda = self._hardware.device.type == "cuda"

        @torch.inference_mode()
        def compute(job: Job) -> list[tuple[int, Tensor, Tensor]]:
            layers: list[tuple[int, Tensor, Tensor]] = []
            # A non-blocking copy from CUDA lands in pinned memory.
            self._compute(job, lambda *layer: layers.append(layer), non_blocking=on_cuda)
            if on_cuda:
                for device in {self._hardware.device, *placement.devices.values()}:
                    torch.cuda.synchronize(device)
            return layers

        with closing(self._hardware.map(compute, jobs, in_turn=placement.in_turn)) as computed:
            for job, layers in zip(jobs, computed, strict=True):
                for layer in layers:
                    job.store(*layer)
                bar.update(int(job.batch.lengths.sum()))

    def _run_streamed(
        self, model: FrozenModel, jobs: Sequence[Job], placement: Placement, bar: Any
    ) -> None:
        passes = list(self._passes(jobs, placement.pass_tokens or 0))
        streamed = [block for block in model.blocks if block not in placement.devices]
        notice(
            f"Streaming {len(streamed)} blocks, since the model does not fit; "
            f"each is read {'once' if len(passes) == 1 else f'{len(passes)} times'}."
        )
        loaded: list[str] = []

        def load(done: int, tokens: int, block: str) -> None:
            if block not in loaded:
                while loaded:
                    model.unload(loaded.pop())
                if model.size(block) > _WORTH_GIVING_BACK:
                    give_back_memory()
                loaded.append(block)
                model.load(block, self._hardware.device)
            self._hardware.end_step()
            bar.update(max(done + tokens * streamed.index(block) // len(streamed) - bar.n, 0))

        for together in passes:
            done, tokens = bar.n, sum(int(job.batch.lengths.sum()) for job in together)
            # These belong to the thread, which the paused batches share.
            with torch.inference_mode(), self._hardware.autocast():
                work = [partial(self._compute, job, job.store) for job in together]
                in_step(work, partial(load, done, tokens))
            bar.update(done + tokens - bar.n)

    def _passes(self, jobs: Sequence[Job], most_tokens: int) -> Iterator[list[Job]]:
        together: list[Job] = []
        tokens = 0
        for job in jobs:
            # Each token of a windowed sentence is read twice.
            is_windowed = job.batch.lengths.max() > self._encoder.info.window
            size = self._padded(job) * (2 if is_windowed else 1)
            if together and (tokens + size > most_tokens or len(together) == _MOST_BATCHES_A_PASS):
                yield together
                together, tokens = [], 0
            together.append(job)
            tokens += size
        yield together

    def _compute(
        self, job: Job, deliver: Callable[[int, Tensor, Tensor], None], non_blocking: bool = False
    ) -> None:
        """Each layer is pooled, narrowed and moved off the device as soon as it appears."""
        split, sentences, pool = job.batch.split, job.batch.sentences, self._destination.pool
        ranges = split.alignment.pooled_tokens(sentences, pool) if pool else ()

        def take(layer: int, rows: Tensor) -> None:
            if ranges:
                rows = mean_of_rows(rows, *map(torch.from_numpy, ranges))
            peak = torch.maximum(rows.max(), -rows.min()).float()
            parts = rows.to(job.dtypes[layer]), peak
            deliver(layer, *(part.to("cpu", non_blocking=non_blocking) for part in parts))

        ids = sentence_ids(split.ids, split.alignment, sentences)
        budget = self._batch_tokens + len(ids) * self._frame
        self._encoder.token_states(ids, list(job.dtypes), self._hardware, budget, take)


def _moved_inputs(device: torch.device, _: Any, args: Any, kwargs: Any) -> Any:
    return send_to_device((args, kwargs), device)


def _moved_output(device: torch.device, _: Any, __: Any, output: Any) -> Any:
    return send_to_device(output, device)
