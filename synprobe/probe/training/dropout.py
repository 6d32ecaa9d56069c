"""Dropout that follows a seed."""

import numpy as np
import torch
from torch import Tensor


def dropout(rows: Tensor, rate: float, generator: np.random.Generator) -> Tensor:
    """Seeded dropout. On a CPU, numpy's raw bits are several times faster than torch's draws."""
    if not rate:
        return rows
    if rows.device.type == "cpu":
        bits = generator.bit_generator.random_raw(-(-rows.numel() // 4)).view(np.uint16)
        kept = torch.from_numpy(bits[: rows.numel()] >= round(rate * 2**16)).view(rows.shape)
    else:
        draws = torch.Generator(rows.device).manual_seed(int(generator.integers(2**63)))
        kept = torch.rand(rows.shape, generator=draws, device=rows.device) >= rate
    return rows * kept.view(torch.uint8).to(rows.dtype).div_(1 - rate)
