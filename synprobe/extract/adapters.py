"""LoRA adapters. peft merges each into its matrix as that is read, so they can be streamed."""

import copy
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from synprobe.errors import ModelError
from synprobe.extract.checkpoints import read_whole
from synprobe.extract.skeletons import Weights, joined, seeded, set_tensor
from synprobe.extras import require_extra
from synprobe.store.model_folders import ADAPTER_CONFIG, read_json

_PREFIX = "base_model.model."
_LORA_PART = re.compile(r"\.(lora_.*)")
# With these an adapter is no fixed change to the matrices of linear layers and embeddings.
_UNMERGEABLE = (
    "layer_replication",
    "alora_invocation_tokens",
    "target_parameters",
    "trainable_token_indices",
)
_ADVICE = "merge it with peft's merge_and_unload, and give the saved folder"


class AdaptedWeights(Weights):
    def __init__(self, base: Weights, path: Path, skeleton: Any, model_name: str) -> None:
        fields = read_json(path.with_name(ADAPTER_CONFIG))
        if (kind := fields.get("peft_type")) != "LORA":
            raise ModelError(f"{model_name} is a {kind} adapter, and only LoRA is read; {_ADVICE}")
        if option := next(filter(fields.get, _UNMERGEABLE), None):
            raise ModelError(f"the adapter {model_name} uses {option}; {_ADVICE}")
        require_extra("lora", "peft", f"the LoRA adapter of {model_name}")
        import peft

        self._config = peft.LoraConfig.from_pretrained(str(path.parent))
        self._base = base
        # Copied now, since placing the model changes its modules
        self._modules: dict[str, tuple[str, nn.Module]] = {}
        self._factors: dict[str, dict[str, Tensor]] = {}
        self._replaced: dict[str, Tensor] = {}
        shapes = {name: tensor.shape for name, tensor in skeleton.state_dict().items()}
        own_parts = {skeleton.base_model_prefix, *dict(skeleton.named_children())}
        for key, values in read_whole(path).items():
            key = key.removeprefix(_PREFIX)
            place, *factor = _LORA_PART.split(key.replace(".base_layer.", "."))
            name = f"{place}.weight" if factor else place
            name = name if name in shapes else name.removeprefix(f"{skeleton.base_model_prefix}.")
            if key.partition(".")[0] not in own_parts:
                continue  # of a task's head
            if name not in shapes or not (factor or values.shape == shapes[name]):
                raise ModelError(f"{key} of {model_name} does not fit its base model; {_ADVICE}")
            if factor:
                module = name.removesuffix(".weight")
                self._modules[module] = place, copy.deepcopy(skeleton.get_submodule(module))
                self._factors.setdefault(module, {})[key] = values
            else:
                self._replaced[name] = values
        if not self._factors and not self._replaced:
            raise ModelError(f"the adapter {model_name} changes no weight of its base model")
        self._model_name = model_name

    def read(self, name: str) -> Tensor:
        module, _, attribute = name.rpartition(".")
        if module not in self._factors or (attribute != "weight" and not self._config.lora_bias):
            return self._unmerged(name)
        try:
            merged: Tensor = getattr(self._merged(module), attribute).detach()
        except (RuntimeError, ValueError, TypeError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            reason = " ".join(str(error).split())[:300]
            raise ModelError(f"cannot apply {self._model_name} to {module}: {reason}") from error
        return merged

    def rows(self, name: str, ids: Tensor) -> Tensor:
        is_changed = name in self._replaced or name.rpartition(".")[0] in self._factors
        return super().rows(name, ids) if is_changed else self._base.rows(name, ids)

    def _unmerged(self, name: str) -> Tensor:
        return self._replaced[name] if name in self._replaced else self._base.read(name)

    @torch.inference_mode(False)
    @torch.no_grad()
    def _merged(self, module: str) -> nn.Module:
        """peft gets a model of this one layer, under the name by which it was trained."""
        import peft

        place, shell = self._modules[module]
        layer = copy.deepcopy(shell)
        for attribute, _ in shell.named_parameters(recurse=False):
            values = self._unmerged(joined(module, attribute))
            set_tensor(layer, attribute, values.to(torch.float32, copy=True))
        model = layer
        for name in reversed(place.split(".")):
            parent = nn.Module()
            parent.add_module(name, model)
            model = parent
        config = copy.copy(self._config)
        config.target_modules, config.task_type = re.escape(place), None
        config.layers_to_transform = config.layers_pattern = None
        config.modules_to_save = config.exclude_modules = None
        with warnings.catch_warnings(action="ignore"), seeded(0):
            peft.inject_adapter_in_model(config, model)
            report: Any = peft.set_peft_model_state_dict(model, dict(self._factors[module]))
        if faulty := [k for k in (*report.missing_keys, *report.unexpected_keys) if "lora_" in k]:
            raise ValueError(f"its file and its config disagree on {faulty[0]}")
        adapted: Any = model.get_submodule(place)
        adapted.merge()
        return layer
