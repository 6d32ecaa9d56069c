"""Plan where a model's blocks go and how much text it takes at once, within a memory budget."""

from dataclasses import dataclass, replace

import torch

from synprobe.errors import ModelError, SynprobeError
from synprobe.extract.frozen import REST, FrozenModel
from synprobe.hardware import Hardware
from synprobe.host_memory import held_bytes
from synprobe.specs.values import parse_size
from synprobe.store.files import format_size
from synprobe.store.manifest import ModelInfo

# A CPU is at full rate once a batch's activations fill its cache; a GPU needs far more.
_CPU_BATCH_TOKENS = 512
_GPU_BATCH_TOKENS = 16_384
_GPU_BATCH_VALUES = 2**30  # in all its layers together
_LIBRARY_BYTES = 150e6  # code and kernels that the first pass brings in
_CHUNK_BYTES = 6e6  # of each layer, on its way to the disk
_FRAGMENTATION = 1.3  # of activations
_MOST_OF_A_GPU = 0.9


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The options that say how a model may use the machine."""

    memory: str | None = None
    device_map: str | None = None
    batch_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class Placement:
    devices: dict[str, torch.device]  # of the blocks that stay loaded; the others are streamed
    pass_tokens: int | None  # how many take a streamed block together; None if none is streamed
    in_turn: bool  # one batch at a time
    fits: bool = True  # if not, smaller batches are called for

    def with_less_memory(self, batch_tokens: int, all_tokens: int) -> "Placement | None":
        """One that gives the same vectors, if there is one."""
        if self.pass_tokens is None or self.devices:
            return replace(self, devices={}, pass_tokens=16 * batch_tokens, in_turn=True)
        tokens = min(self.pass_tokens, all_tokens)
        return replace(self, pass_tokens=tokens // 4) if tokens > batch_tokens else None


def usual_batch_tokens(model: ModelInfo, hardware: Hardware) -> int:
    """By the model's shape and the kind of device. Free memory, which varies, has no say."""
    tokens = _CPU_BATCH_TOKENS if hardware.is_cpu else _GPU_BATCH_TOKENS
    if model.unit == "character":
        tokens *= 4  # most of its layers have a state for every fourth character
    while tokens * sum(layer.width for layer in model.layers) > _GPU_BATCH_VALUES:
        tokens //= 2
    return tokens


def plan_placement(
    model: FrozenModel,
    hardware: Hardware,
    limits: Limits,
    *,
    tokens: int,
    longest: int,
    layers: int,
) -> Placement:
    """For batches of `tokens`, whose inputs are at most `longest`, and so many layers of them."""
    behaviour, config = model.encoder.behaviour, model.encoder.model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 0)
    attention = 8 * longest * (heads if isinstance(heads, int) else max(heads))
    working = _FRAGMENTATION * tokens * (behaviour.working_bytes + attention)
    finished = 2 * tokens * layers * max(behaviour.widths)
    # A matrix is in memory as it is stored, as it is cast, and as it is packed.
    loading = model.largest_matrix() * (8 if hardware.is_cpu else 4)
    overhead = _LIBRARY_BYTES + layers * _CHUNK_BYTES if hardware.is_cpu else 0
    budget, taken = _budget(hardware, limits.memory)
    room = budget - taken - overhead - model.size(REST)
    allowed = _weight_limits(hardware, limits.device_map)
    home = hardware.device

    weights = sum(map(model.size, model.blocks))
    for workers in (hardware.workers, 1):
        # Finished batches queue on the host.
        running = workers * working + (2 * workers + 1) * finished * hardware.is_cpu
        if weights <= min(room - max(running, loading), allowed[home] - model.size(REST)):
            devices = dict.fromkeys(model.blocks, home)
            return Placement(devices=devices, pass_tokens=None, in_turn=workers == 1)

    streamed = max(map(model.size, model.blocks), default=0) + loading
    if room < streamed:
        least = format_size(int(1.1 * (budget - room + streamed)))
        where = "this process" if hardware.is_cpu else str(home)
        raise ModelError(
            f"{model.encoder.info.name} needs at least {least} in {where}, even a block at a time, "
            f"and has {format_size(budget)}; raise --memory or free some"
        )
    room -= streamed + working
    waiting = _FRAGMENTATION * (behaviour.waiting_bytes + 4 * longest)  # with its mask
    devices = {}
    if len(allowed) > 1:
        rooms = {d: size if d == home else size - working - loading for d, size in allowed.items()}
        rooms[home] = min(rooms[home] - model.size(REST), room - 16 * tokens * waiting)
        devices = _spread(model, rooms)
        room -= sum(model.size(block) for block, device in devices.items() if device == home)
    if len(devices) == len(model.blocks):
        return Placement(devices=devices, pass_tokens=None, in_turn=True, fits=room >= 0)
    pass_tokens = tokens + max(int(room / waiting), 0)
    return Placement(devices=devices, pass_tokens=pass_tokens, in_turn=True, fits=room >= 0)


def _budget(hardware: Hardware, memory: str | None) -> tuple[int, int]:
    """The bytes in all, and those of them that are already taken."""
    taken = held_bytes() if hardware.is_cpu else 0
    budget = taken + hardware.free_memory()
    budget = budget if memory is None else min(budget, parse_size(memory))
    return budget, taken if hardware.is_cpu else int((1 - _MOST_OF_A_GPU) * budget)


def _spread(model: FrozenModel, rooms: dict[torch.device, float]) -> dict[str, torch.device]:
    devices = {}
    for block in model.blocks:
        if device := next((d for d, room in rooms.items() if model.size(block) <= room), None):
            devices[block] = device
            rooms[device] -= model.size(block)
    return devices


def _weight_limits(hardware: Hardware, device_map: str | None) -> dict[torch.device, float]:
    """What each device may hold of the model, beginning with the one that was chosen."""
    limits = {hardware.device: float("inf")}
    cards = torch.cuda.device_count() if hardware.device.type == "cuda" else 0
    items = [item.strip().partition("=") for item in (device_map or "").split(",")]
    named = dict.fromkeys(map(str, range(cards))) if device_map == "auto" else {}
    if device_map not in (None, "auto"):
        named = {name: parse_size(size) for name, _, size in items}
    for name, size in named.items():
        if name != "cpu" and not (name.isdecimal() and int(name) < cards):
            raise SynprobeError(
                f"--device-map names {name!r}, which is not here; "
                "write auto, or limits such as 0=20GB,1=20GB"
            )
        # Beside a GPU, main memory needs no limit: blocks are streamed from the checkpoint.
        if name != "cpu" or hardware.is_cpu:
            device = hardware.device if name == "cpu" else torch.device("cuda", int(name))
            free = _MOST_OF_A_GPU * replace(hardware, device=device).free_memory()
            limits[device] = min(free, size or free)
    return limits
