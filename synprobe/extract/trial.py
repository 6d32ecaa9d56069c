"""How a model behaves is found by trying it, which holds for any architecture.

It is tried with cheap stand-ins for its weights. So no checkpoint is read, a large model takes
no longer than a small one, and a model and its twins get one and the same judgement.
"""

import math
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from synprobe.extract.forward import Forward, block_input
from synprobe.extract.skeletons import (
    LARGE,
    as_matrix,
    forestall_rescaling,
    is_plain_product,
    seeded,
    set_tensor,
    tensors_in,
)

_TOKENS = 6
# Rounding moves states by up to 1e-6, as when experts get other tokens; a real effect, by 1e-2.
_NO_CHANGE = 1e-4


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """Modules are named from the part of the model that runs."""

    causal: bool
    pads_safely: bool
    widths: tuple[int, ...]  # by layer
    chain: str | None  # the list of blocks whose inputs are the layers, if there is one
    omits_embeddings: bool  # from what it reports as its hidden states
    # The blocks whose weights are needed only while they run, each with the first layer that
    # depends on it. That is infinite for one that text never reaches.
    blocks: dict[str, float]
    products: frozenset[str]  # linear layers whose weights no other code reads
    waiting_bytes: int  # of activations for each token, between two blocks
    working_bytes: int  # and at their peak


def blocks_of(model: nn.Module, name: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The members of its outermost lists of modules."""
    for child_name, child in model.named_children():
        path = f"{name}.{child_name}".lstrip(".")
        if isinstance(model, nn.ModuleList) and not isinstance(child, nn.ModuleList):
            yield path, child
        else:
            yield from blocks_of(child, path)


@torch.no_grad()
def try_out(forward: Forward) -> Behaviour:
    """This uses up the skeleton that `forward` runs."""
    model = forward.model
    products = {name for name, module in model.named_modules() if is_plain_product(module)}
    forestall_rescaling(model)
    with seeded(0):
        give_stand_ins(model, forward.device)
    ids = [forward.vocabulary // 2 + step for step in range(_TOKENS)]
    with _Watcher(model, products) as first:
        reported, output = forward.reported([ids], mask=True)
    if any(state.shape[:-1] != (1, _TOKENS) for state in reported):
        raise ValueError("some of its layers have no state for each token")
    chain, states = _find_chain(first.calls, reported, output)
    if not all(state.isfinite().all() for state in states):
        raise ValueError("its states are not finite")
    if chain:
        forward.follow(chain, len(states))

    def keeps_start(inputs: list[list[int]], tokens: int, *, mask: bool) -> bool:
        same = []

        def compare(layer: int, state: Tensor) -> None:
            same.append(is_close(state[:1, :tokens], states[layer][:, :tokens]))

        forward.run(inputs, range(len(states)), compare, mask=mask)
        return all(same)

    def watched(inputs: list[list[int]]) -> _Watcher:
        watcher = _Watcher(model, products, keep_inputs=False)
        with watcher:
            forward.run(inputs, range(len(states)), lambda *_: None, mask=not causal)
        return watcher

    causal = keeps_start([[*ids[:-2], *ids[:2]]], _TOKENS - 2, mask=True)
    one, two = watched([ids]), watched([ids, ids])  # their difference is what tokens take
    row = 4 * max(state.shape[-1] for state in states)
    return Behaviour(
        causal=causal,
        pads_safely=keeps_start([ids, ids + ids], _TOKENS, mask=not causal),
        widths=tuple(state.shape[-1] for state in states),
        chain=chain,
        omits_embeddings=not is_close(reported[0], states[0]),
        blocks=first.self_contained_blocks(chain),
        products=frozenset(products - first.read_directly),
        waiting_bytes=max((two.waiting - one.waiting) // _TOKENS, row),
        working_bytes=max((two.peak - one.peak) // _TOKENS, 8 * row),
    )


def _find_chain(
    calls: Sequence[tuple[str, Any]], reported: list[Tensor], output: Any
) -> tuple[str | None, list[Tensor]]:
    """The list of blocks whose inputs are the layers, and the layers with the embeddings first."""
    for chain in dict.fromkeys(_list_of(block) for block, _ in calls):
        inputs = [state for block, state in calls if _list_of(block) == chain]
        if len(inputs) == len(reported) - 1 and all(map(is_close, [*inputs, output], reported)):
            return chain, reported
        # Mamba and RWKV report each block's output, and then the last one again after its norm.
        is_late = len(reported) - len(inputs) in (0, 1) and not is_close(inputs[0], reported[0])
        is_alike = getattr(inputs[0], "shape", None) == reported[0].shape
        if is_late and is_alike and all(map(is_close, inputs[1:], reported)):
            first_of_all = calls[0][0].startswith(f"{chain}.")
            if first_of_all and is_close(output, reported[-1]):
                return chain, [*inputs, output]
    return None, reported


def _list_of(block: str) -> str:
    return block.rpartition(".")[0]


def is_close(found: Any, expected: Tensor) -> bool:
    """Whether they differ by no more than rounding."""
    return (
        isinstance(found, Tensor)
        and found.shape == expected.shape
        and bool((found - expected).norm() <= _NO_CHANGE * expected.norm())
    )


def give_stand_ins(model: nn.Module, device: torch.device) -> None:
    """Any function of each position alone leaves the flow between positions as it is."""
    for module in model.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if parameter.is_floating_point():
                set_tensor(module, name, _stand_in(module, name, parameter.shape, device))
        for name, buffer in list(module.named_buffers(recurse=False)):
            set_tensor(module, name, buffer.to(device))
        if is_plain_product(module):
            outputs, inputs = as_matrix(module, module.get_parameter("weight")).shape
            picks, scales = torch.randint(inputs, (outputs,)), 0.5 * torch.randn(outputs)
            module.forward = partial(_picked, picks.to(device), scales.to(device))
        elif hasattr(module, "is_transposed"):  # transformers' mark on a layer's fused experts
            module.forward = partial(_unrouted, module)


def _stand_in(module: nn.Module, name: str, shape: torch.Size, device: torch.device) -> Tensor:
    if len(shape) < 2:
        return (0.1 * torch.randn(shape) + ("bias" not in name)).to(device)
    scale = 1 if isinstance(module, nn.Embedding) else shape[-1] ** -0.5
    if shape.numel() < LARGE and not is_plain_product(module):
        return (scale * torch.randn(shape)).to(device)
    # Each row is the one before it, moved by one.
    return (scale * torch.randn(sum(shape))).to(device).as_strided(shape, [1] * len(shape))


def _picked(picks: Tensor, scales: Tensor, inputs: Tensor) -> Tensor:
    return inputs.index_select(-1, picks).mul_(scales)


def _unrouted(experts: nn.Module, states: Tensor, chosen: Tensor, *_: Any, **__: Any) -> Tensor:
    width = sum(sum(p.shape[1:]) for p in experts.parameters() if p.dim() == 3)
    states.new_empty(chosen.numel(), width)  # so that the memory of real experts is counted
    return states.clone()


class _Watcher(TorchFunctionMode):
    """Notes during one pass which blocks run, where weights are used, and the bytes alive."""

    def __init__(self, model: nn.Module, products: set[str], *, keep_inputs: bool = True) -> None:
        super().__init__()
        self.calls: list[tuple[str, Any]] = []  # each block's name and input
        self.read_directly: set[str] = set()
        self.peak = self.waiting = 0
        self._keep_inputs = keep_inputs
        self._blocks = dict(blocks_of(model))
        self._running: str | None = None
        self._open: set[str] = set()  # blocks whose weights were used while they did not run
        self._alive: dict[int, int] = {}
        modules = dict(model.named_modules())
        self._owners = {id(p): n for n, m in modules.items() for p in m.parameters(recurse=False)}
        self._block_of = {
            name: block
            for block, module in self._blocks.items()
            for name, _ in module.named_modules(prefix=block)
        }
        self._hooks = [
            modules[n].register_forward_pre_hook(partial(self._use, n)) for n in products
        ]
        for name, block in self._blocks.items():
            begin = partial(self._begin, name)
            self._hooks.append(
                block.register_forward_pre_hook(begin, with_kwargs=True, prepend=True)
            )
            self._hooks.append(block.register_forward_hook(self._end))

    def __exit__(self, *error: Any) -> None:
        for hook in self._hooks:
            hook.remove()
        super().__exit__(*error)  # type: ignore[no-untyped-call]

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if outputs := tensors_in(result):
            inputs = tensors_in((args, kwargs))
            for owner in (self._owners[id(t)] for t in inputs if id(t) in self._owners):
                self.read_directly.add(owner)
                self._use(owner)
            self._count(outputs, inputs)
        return result

    def self_contained_blocks(self, chain: str | None) -> dict[str, float]:
        first_layers: dict[str, float] = {}
        layer = 0
        for block, _ in self.calls:
            layer += _list_of(block) == chain
            first_layers.setdefault(block, layer)
        first_layers |= dict.fromkeys(self._blocks.keys() - first_layers.keys(), math.inf)
        return {block: first for block, first in first_layers.items() if block not in self._open}

    def _begin(self, block: str, _: nn.Module, args: Any, kwargs: Any) -> None:
        self._running = block
        self.waiting = max(self.waiting, sum(self._alive.values()))
        state = block_input(args, kwargs)
        if self._keep_inputs:
            self.calls.append((block, state.clone() if isinstance(state, Tensor) else None))

    def _end(self, *_: Any) -> None:
        self._running = None

    def _use(self, module: str, *_: Any) -> None:
        if (block := self._block_of.get(module, self._running)) != self._running:
            self._open.add(str(block))

    def _count(self, outputs: list[Tensor], inputs: list[Tensor]) -> None:
        if self._keep_inputs:
            return
        known = {id(tensor.untyped_storage()) for tensor in inputs}
        for storage in (tensor.untyped_storage() for tensor in outputs):
            if id(storage) not in known and id(storage) not in self._alive:
                self._alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._alive.pop, id(storage))
        self.peak = max(self.peak, sum(self._alive.values()))
