"""Forward passes with one layer's states changed, which take up the intact pass at that layer."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from synprobe.extract.forward import block_input


class Edit(NamedTuple):
    layer: int
    apply: Callable[[Tensor], Tensor]  # float32 states [..., width] to others of that shape


@dataclass
class _Pass:
    wanted: set[int]
    skips: bool
    states: dict[int, Tensor] = field(default_factory=dict)  # of the intact pass, by layer
    first_output: Any = None
    edited: tuple[int, Tensor] | None = None


# Threads share a model, and so do the batches that wait for a streamed block.
_current: ContextVar[_Pass] = ContextVar("edited pass")


class EditedPasses:
    """`chain` names the blocks whose inputs are the layers. Unless it `skips`, those below an
    edit run again, as they must where later blocks read more of them than their output."""

    def __init__(self, model: Any, chain: str | None, *, skips: bool) -> None:
        self._model, self._skips = model, skips
        self._blocks = model.get_submodule(chain) if chain else []
        for number, block in enumerate(self._blocks):
            block.forward = partial(_block, number, block.forward)

    def last_states(
        self, arguments: dict[str, Any], edits: Sequence[Edit], is_text: Tensor
    ) -> Iterator[Tensor]:
        """[inputs, longest, width]: intact, then under each edit of the tokens that `is_text`."""
        run = _Pass({edit.layer for edit in edits}, self._skips)
        intact = run.states[len(self._blocks)] = self._run(run, arguments)
        yield intact
        for layer, apply in edits:
            states = run.states[layer]
            with torch.autocast(states.device.type, enabled=False):
                changed = apply(states.float()).to(states.dtype)
            run.edited = layer, torch.where(is_text.to(states.device)[..., None], changed, states)
            yield run.edited[1] if layer == len(self._blocks) else self._run(run, arguments)

    def _run(self, run: _Pass, arguments: dict[str, Any]) -> Tensor:
        previous = _current.set(run)
        try:
            states: Tensor = self._model(**arguments, return_dict=True).last_hidden_state
        finally:
            _current.reset(previous)
        return states


def _block(number: int, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    run = _current.get()
    if run.edited is None:
        if number in run.wanted:
            run.states[number] = block_input(args, kwargs).clone()
        output = forward(*args, **kwargs)
        if number == 0 and run.wanted:
            run.first_output = output
        return output
    layer, states = run.edited
    if number < layer and run.skips:
        return run.first_output  # only its form matters: the edited block gets other states
    if number != layer:
        return forward(*args, **kwargs)
    if args:
        return forward(states, *args[1:], **kwargs)
    return forward(**kwargs | {"hidden_states": states})
