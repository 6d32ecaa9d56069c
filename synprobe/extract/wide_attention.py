"""Attention that bfloat16 would ruin, and that therefore stays in float32."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

# Pythia's queries and keys, and Qwen's, are a large bias plus a small signal. Rounded together to
# bfloat16 they put pythia-70m's later layers 40% off, so such attention is kept in float32.
_LARGE_BIAS = 8.0


def is_attention(module: nn.Module) -> bool:
    return "Attention" in type(module).__name__


def needs_float32(attention: nn.Module, biases: Iterable[Tensor]) -> bool:
    # The first DeBERTa adds a bias of its own, and then fails under autocast.
    return hasattr(attention, "q_bias") or any(bias.abs().max() > _LARGE_BIAS for bias in biases)


def keep_wide(module: nn.Module, device: torch.device) -> None:
    """Take it out of autocast."""
    module.forward = partial(_uncast, device, module.forward)


def _uncast(device: torch.device, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(device.type, enabled=False):
        return forward(*args, **kwargs)
