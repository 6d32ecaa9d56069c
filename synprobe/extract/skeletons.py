"""A model without its matrices, and where those come from. Architectures' quirks stay here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

LARGE = 2**20  # values in a tensor


class Weights(ABC):
    """A model's parameters and stored buffers by name, each made only when it is asked for."""

    @abstractmethod
    def read(self, name: str) -> Tensor:
        """In the type that it comes in. It may be shared, so copy it to change or to keep it."""

    def rows(self, name: str, ids: Tensor) -> Tensor:
        """Some rows of a table, for ids in rising order."""
        table = self.read(name)
        return table[ids.to(table.device)]


def build_skeleton(construct: Callable[..., Any], config: Any, seed: int) -> Any:
    """Matrices are on the meta device. Vectors and buffers are real, as the seed draws them."""
    if config.model_type == "big_bird":  # it would switch to this in the middle of a pass
        config.attention_type = "original_full"
    hook = register_module_parameter_registration_hook(_without_matrix)
    try:
        with seeded(seed), _LargeOnMeta():
            # A config may name an attention kernel to be fetched from the Hub.
            return construct(config, dtype=torch.float32, attn_implementation=None)
    finally:
        hook.remove()


def _without_matrix(module: nn.Module, _: str, value: Tensor | None) -> Any:
    if value is None or value.is_meta or value.dim() < 2:
        return None
    if value.numel() < LARGE and not isinstance(module, nn.Linear | nn.Embedding | Conv1D):
        return None
    return nn.Parameter(value.to("meta"), value.requires_grad)


class _LargeOnMeta(TorchFunctionMode):
    """Even untouched, a large model's matrices can pass a limit on address space."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensor = (kwargs or {}).get("tensor")
        if tensor is not None and tensor.is_meta and func.__module__ == nn.init.__name__:
            return tensor  # it would be slow to do nothing
        if func is torch.empty:
            shell = func(*args, **(kwargs or {}) | {"device": "meta"})
            if shell.numel() >= LARGE:
                return shell
        return func(*args, **kwargs or {})


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the CPU's generator, and leaves the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def has_decoder(model: Any) -> bool:
    return hasattr(model, "encoder") and hasattr(model, "decoder")


def made_ready(model: Any) -> tuple[Any, str]:
    """The part that runs, in evaluation mode, and its name within the whole."""
    part, name = (model.encoder, "encoder") if has_decoder(model) else (model, "")
    for module in list(part.modules()):
        if isinstance(module, transformers.PreTrainedModel):
            module.config.use_cache = False
        for child_name, child in module.named_children():
            is_hooked = child._forward_hooks or child._forward_pre_hooks  # by its user
            if isinstance(child, NewGELUActivation) and not is_hooked:
                setattr(module, child_name, nn.GELU(approximate="tanh"))  # one kernel, not eight
    return part.eval(), name


def forestall_rescaling(model: Any) -> dict[str, float]:
    """RWKV divides some weights at its first pass, when not all of them need be loaded.
    This stops it, and gives the divisors by weight."""
    if getattr(model, "layers_are_rescaled", True):
        return {}
    model.layers_are_rescaled = True
    every = model.config.rescale_every
    return {
        f"blocks.{block}.{layer}.weight": 2.0 ** (block // every)
        for block in range(len(model.blocks) if every > 0 else 0)
        for layer in ("attention.output", "feed_forward.value")
    }


def is_plain_product(module: nn.Module) -> bool:
    """Whether all that it does is `x @ matrix.T + bias`."""
    kind = type(module)
    is_known = (
        kind.forward in (nn.Linear.forward, Conv1D.forward) or kind.__name__ == "FalconLinear"
    )
    return is_known and "forward" not in vars(module) and "weight" in module._parameters


def as_matrix(module: nn.Module, weight: Tensor) -> Tensor:
    """[outputs, inputs]. Conv1D is GPT-2's name for a transposed linear layer."""
    return weight.T if isinstance(module, Conv1D) else weight


def multiplies_by(module: nn.Module, parameter: Tensor) -> bool:
    """Whether the parameter is an operand of matrix products, and so takes their precision."""
    is_experts = "Experts" in type(module).__name__ and parameter.dim() == 3
    return is_experts or isinstance(module, nn.Linear | Conv1D)


def set_tensor(module: nn.Module, name: str, value: Tensor) -> None:
    """Replace a parameter, which is then frozen, or a buffer."""
    is_parameter = name in module._parameters
    setattr(module, name, nn.Parameter(value, requires_grad=False) if is_parameter else value)


def tensors_in(nested: Any) -> list[Tensor]:
    """Those among a call's arguments or results."""
    if isinstance(nested, tuple | list | dict):
        parts = nested.values() if isinstance(nested, dict) else nested
        return [tensor for part in parts for tensor in tensors_in(part)]
    return [nested] if isinstance(nested, Tensor) else []


def joined(*names: str) -> str:
    return ".".join(filter(None, names))


def position_limit(model: Any, tokenizer: Any, spare: int) -> int:
    """The longest input that leaves `spare` of the model's positions for padding."""
    limits = [tokenizer.model_max_length, 2**15]
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    if positions is not None and positions > 0:
        # RoBERTa and its kin count positions from after the padding index.
        table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        limits.append(positions - spare - (0 if padding is None else padding + 1))
    return int(min(limits))
