"""The gradient trainer: updates, schedules, early stopping, checkpoints and progress."""

import math
import time
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import nn

from synprobe.errors import SynprobeError
from synprobe.hardware import Hardware
from synprobe.probe.training.checkpoints import Checkpoint, Weights
from synprobe.probe.training.schedules import Schedule
from synprobe.progress import progress_bar

# A quick fit ends before it shows a bar or writes a checkpoint.
_QUIET_SECONDS = 20


def train(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
    gradients: Callable[[int], Iterable[float]],
    loss: Callable[[], float],
    hardware: Hardware,
    *,
    description: str,
    checkpoint: Checkpoint | None = None,
    generator: np.random.Generator | None = None,
    is_slow: bool = False,
) -> list[float]:
    """Leaves the model at the epoch that the schedule keeps, and returns each epoch's `loss()`.

    `gradients(epoch)` gathers one batch's gradients at a time, and after each yields the share
    of the epoch that is done. A `generator` that it draws on across epochs is resumed too.
    """
    rates = [group["lr"] for group in optimiser.param_groups]
    losses, best = checkpoint.restore(model, optimiser, generator) if checkpoint else ([], {})
    quiet, saved = 0 if is_slow else _QUIET_SECONDS, time.monotonic()
    total = schedule.last_epoch(losses)
    with progress_bar(
        description, total=total, unit="epochs", done=len(losses), delay=quiet
    ) as bar:
        while len(losses) < (last := schedule.last_epoch(losses)):
            bar.total, before = last, 0.0
            for share in gradients(len(losses)):
                factor = schedule.factor(losses, before)
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * factor
                optimiser.step()
                optimiser.zero_grad(set_to_none=False)
                bar.n = round(len(losses) + share, 2)
                bar.update(0)
                hardware.end_step()
                before = share
            losses.append(loss())
            if not math.isfinite(losses[-1]):
                raise SynprobeError(
                    f"{description} diverged: its loss is not finite; "
                    "try --precision float32 or --recipe standard"
                )
            if schedule.keeps_best and losses[-1] < min(losses[:-1], default=math.inf):
                best = _copied(model)
            if checkpoint and time.monotonic() - saved >= quiet:
                checkpoint.save(model, optimiser, generator, losses, best)
                saved = time.monotonic()
    model.load_state_dict(best, strict=False)
    optimiser.zero_grad()
    return losses


def _copied(model: nn.Module) -> Weights:
    return {name: value.detach().to("cpu", copy=True) for name, value in model.named_parameters()}
