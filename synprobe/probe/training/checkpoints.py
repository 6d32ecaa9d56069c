"""Trained weights and training state as safetensors, written whole or not at all."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.store.files import digest, identity_of
from synprobe.store.outputs import replacing_output

Weights = dict[str, Tensor]


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Any) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing_output(path) as scratch:
        save_file(on_cpu, scratch, {"synprobe": json.dumps(notes), "digest": _digest(on_cpu)})


def load_tensors(path: Path) -> tuple[Weights, Any]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata()
        if metadata["digest"] != _digest(tensors):
            raise ValueError("its checksum differs")
        return tensors, json.loads(metadata["synprobe"])
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise SynprobeError(f"{path} is damaged ({error})") from None


def _digest(tensors: Weights) -> str:
    return identity_of({name: digest(tensor.numpy()) for name, tensor in tensors.items()})


def under(prefix: str, tensors: Mapping[str, Tensor]) -> Weights:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Weights:
    return {prefix + name: tensor for name, tensor in tensors.items()}


class Checkpoint:
    """All that training needs to go on from the end of an epoch."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def save(
        self,
        model: nn.Module,
        optimiser: torch.optim.Optimizer,
        generator: np.random.Generator | None,
        losses: list[float],
        best: Weights,
    ) -> None:
        tensors = prefixed("model/", dict(model.named_parameters())) | prefixed("best/", best)
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= prefixed(f"optimiser/{index}/", state)
        save_tensors(self.path, tensors, [losses, generator and generator.bit_generator.state])

    def restore(
        self,
        model: nn.Module,
        optimiser: torch.optim.Optimizer,
        generator: np.random.Generator | None,
    ) -> tuple[list[float], Weights]:
        """Each finished epoch's loss, and the best weights so far."""
        if not self.path.exists():
            return [], {}
        try:
            tensors, (losses, draws) = load_tensors(self.path)
        except SynprobeError as error:
            notice(f"{error}. Training starts anew.")
            return [], {}
        notice(f"Resuming after epoch {len(losses)}.")
        if generator:
            generator.bit_generator.state = draws
        with torch.no_grad():
            for name, parameter in model.named_parameters():
                parameter.copy_(tensors[f"model/{name}"])
        state: dict[int, Weights] = {}
        for name, tensor in under("optimiser/", tensors).items():
            index, key = name.split("/")
            state.setdefault(int(index), {})[key] = tensor
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return losses, under("best/", tensors)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
