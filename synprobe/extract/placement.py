"""Put an encoder on its device, or spread it over several when one cannot hold it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from synprobe.errors import SynprobeError
from synprobe.extract.encoder import Encoder
from synprobe.hardware import Hardware, cast_products
from synprobe.progress import notice
from synprobe.specs.values import parse_size

_MOST_OF_A_GPU = 0.7  # the rest is for activations


@contextmanager
def placed(encoder: Encoder, hardware: Hardware, device_map: str | None) -> Iterator[bool]:
    """Yields whether the model is spread. Such a model can run one batch at a time only."""
    model = encoder.model
    encoder.device = hardware.device
    cast_products(model, hardware.dtype)
    if device_map is None and _fits(model, hardware.device):
        hardware.freeze_products(model)
        yield False
        return
    import accelerate

    whole = list(model._no_split_modules or ())
    limits = _limits(device_map or "auto") or accelerate.utils.get_balanced_memory(
        model, no_split_module_classes=whole
    )
    places = accelerate.infer_auto_device_map(model, limits, no_split_module_classes=whole)
    notice(f"Spreading the model over {', '.join(dict.fromkeys(map(str, places.values())))}.")
    with tempfile.TemporaryDirectory() as folder:
        accelerate.dispatch_model(model, places, offload_dir=folder, force_hooks=True)
        yield True


def _fits(model: Any, device: torch.device) -> bool:
    size = sum(parameter.nbytes for parameter in model.parameters())
    return device.type != "cuda" or size < _MOST_OF_A_GPU * torch.cuda.mem_get_info(device)[0]


def _limits(device_map: str) -> dict[int | str, int] | None:
    if device_map == "auto":
        return None
    limits: dict[int | str, int] = {}
    for item in device_map.split(","):
        device, _, size = item.strip().partition("=")
        if device != "cpu" and not (device.isdigit() and int(device) < torch.cuda.device_count()):
            raise SynprobeError(
                f"--device-map names {device!r}, which is not here; "
                "write auto, or limits such as 0=20GB,1=20GB,cpu=60GB"
            )
        limits[int(device) if device.isdigit() else device] = parse_size(size)
    return limits
