"""A model that the user has already loaded. It is copied, so that theirs stays as it is."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
import transformers
from accelerate.hooks import remove_hook_from_module
from torch import Tensor, nn

from synprobe.errors import ModelError
from synprobe.extract.models import ModelSource, quantised
from synprobe.extract.skeletons import Weights, set_tensor
from synprobe.specs.extraction import ModelObject
from synprobe.store.files import printable


class ObjectWeights(Weights):
    def __init__(self, model: nn.Module) -> None:
        self._tensors = model.state_dict()

    def read(self, name: str) -> Tensor:
        tensor: Tensor = self._tensors[name]
        return tensor


@dataclass(frozen=True, kw_only=True)
class ObjectSource(ModelSource):
    given: ModelObject

    @classmethod
    def of(cls, given: ModelObject, *, trust_remote_code: bool) -> Self:
        """Still without its revision, which takes running it."""
        if not hasattr(given.model, "base_model") or not callable(given.tokenizer):
            raise ModelError("ModelObject takes a transformers model, then its tokenizer")
        if scheme := getattr(given.model.config, "quantization_config", None):
            raise quantised(given.name, scheme)
        if any(p.is_meta or not p.is_floating_point() for p in given.model.parameters()):
            raise ModelError(f"{given.name} is quantised or offloaded; load it whole")
        return cls(
            location="", revision="", local=True, trust_remote_code=trust_remote_code, given=given
        )

    @property
    def name(self) -> str:
        return printable(self.given.name)

    @property
    def home(self) -> torch.device:
        """A user's hook may add a vector that is on the model's device."""
        device: torch.device = next(self._bare.parameters()).device
        return device

    def config(self) -> Any:
        return copy.deepcopy(self.given.model.config)

    def tokenizer(self) -> Any:
        return self.given.tokenizer

    def skeleton(self) -> Any:
        """A copy with its hooks and replaced modules, and none of its weights."""
        shells = {
            id(weights): nn.Parameter(torch.empty(weights.shape, device="meta"))
            for weights in self._bare.parameters()
        }
        with self.loading("modules"):
            model = copy.deepcopy(self._bare, shells)
            remove_hook_from_module(model, recurse=True)  # they tie it to where it was loaded
            for module in model.modules():
                for name, buffer in list(module.named_buffers(recurse=False)):
                    set_tensor(
                        module, name, buffer.float() if buffer.is_floating_point() else buffer
                    )
                _without_kernels(module)
            if model.config._attn_implementation not in ("eager", "sdpa"):
                model.set_attn_implementation("eager")  # the others are for CUDA alone
        return model

    def weights(self, skeleton: Any) -> Weights:
        return ObjectWeights(self._bare)

    def fetch(self) -> None:
        """It has no files."""

    def description(self) -> str:
        return f"{self._bare}{self.config().to_json_string()}"

    def tensors(self) -> Iterable[Tensor]:
        tensors: Iterable[Tensor] = self._bare.parameters()
        return tensors

    @property
    def _bare(self) -> Any:
        model = self.given.model
        while model.base_model is not model:  # past a task head, or an adapter's wrapper
            model = model.base_model
        return model


def _without_kernels(module: nn.Module) -> None:
    """On CUDA, transformers swaps in kernels from the Hub, as methods of single modules."""
    for part in (module, *getattr(module, "_kernel_funcs", {}).values()):
        if hasattr(type(part), "kernel_layer_name"):
            vars(part).pop("forward", None)
    if isinstance(module, transformers.PreTrainedModel):
        module._use_kernels = False  # or `train` and `eval` would fetch them again
