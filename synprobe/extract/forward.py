"""One forward pass over padded token ids, whose layers are handed on as they appear."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.errors import ModelError
from synprobe.hardware import upload

Take = Callable[[int, Tensor], None]  # is given a layer's number and its states


class _EnoughLayers(Exception):
    pass


@dataclass
class _Recording:
    take: Take
    wanted: Collection[int]
    layer: int = 0


# Threads share a model, and so do the batches that wait for a streamed block.
_recording: ContextVar[_Recording | None] = ContextVar("recording", default=None)


def block_input(args: Any, kwargs: Any) -> Any:
    return args[0] if args else kwargs.get("hidden_states")


def _record_input(_: nn.Module, args: Any, kwargs: Any) -> None:
    if recording := _recording.get():
        if recording.layer in recording.wanted:
            recording.take(recording.layer, block_input(args, kwargs))
        if recording.layer == max(recording.wanted):
            # A model that was loaded with fewer blocks would move its final norm.
            raise _EnoughLayers
        recording.layer += 1


class Forward:
    """Runs a model whose every layer has one state for each token."""

    def __init__(self, model: Any, model_name: str, pad_id: int) -> None:
        self.model = model
        self.device = torch.device("cpu")
        self.pad_id = pad_id
        self.vocabulary = self._vocabulary_size()
        self._name = model_name
        self._last_layer: int | None = None

    def follow(self, chain: str, layers: int) -> None:
        """From now on the layers are the inputs of these blocks, and then the model's output."""
        for block in self.model.get_submodule(chain):
            block.register_forward_pre_hook(_record_input, with_kwargs=True)
        self._last_layer = layers - 1

    def run(
        self, inputs: Sequence[list[int]], layers: Collection[int], take: Take, *, mask: bool
    ) -> None:
        """Gives `take` these layers in rising order, each as [inputs, longest input, width]."""
        if self._last_layer is None:
            states = self.reported(inputs, mask=mask)[0]
            for layer in sorted(layers):
                take(layer, states[layer])
            return
        previous = _recording.set(_Recording(take, layers))
        try:
            with suppress(_EnoughLayers):
                output = self.model(**self._arguments(inputs, mask), output_hidden_states=False)
                take(self._last_layer, output.last_hidden_state)
        finally:
            _recording.reset(previous)

    def reported(self, inputs: Sequence[list[int]], *, mask: bool) -> tuple[list[Tensor], Any]:
        """What the model calls its hidden states, and its last one."""
        output = self.model(**self._arguments(inputs, mask), output_hidden_states=True)
        longest = max(map(len, inputs))
        states = [self._per_token(state, longest) for state in output.hidden_states]
        return states, getattr(output, "last_hidden_state", None)

    def table(self) -> nn.Embedding | None:
        """The input embeddings, if they are a plain table."""
        table = self.model.get_input_embeddings()
        return table if isinstance(table, nn.Embedding) else None

    def spare_positions(self) -> int:
        return max(self._padded_length(length) - length for length in range(1, 9))

    def layer_descriptions(self, count: int) -> list[str]:
        names = ["embeddings", *(f"output of block {block}" for block in range(1, count))]
        return [*names[:-1], f"{names[-1]}, after the final norm if the model has one"]

    def require_embeddings(self, highest_id: int) -> None:
        if highest_id >= self.vocabulary:
            raise ModelError(
                f"the tokenizer of {self._name} gives the id {highest_id}, but the model "
                f"has only {self.vocabulary} embeddings"
            )

    def _arguments(self, inputs: Sequence[list[int]], mask: bool) -> dict[str, Any]:
        """Padding is on the right, where a causal model never looks; the mask comes from
        lengths, since any id may also be a word's."""
        lengths = np.array([len(ids) for ids in inputs])
        length = self._padded_length(int(lengths.max()))
        ids = np.array([ids + [self.pad_id] * (length - len(ids)) for ids in inputs], np.int64)
        self.require_embeddings(int(ids.max()))
        arguments: dict[str, Any] = {"input_ids": upload(ids, self.device), "return_dict": True}
        if mask:
            visible = np.arange(length) < lengths[:, None]
            arguments["attention_mask"] = upload(visible.astype(np.int64), self.device)
        return arguments

    def _vocabulary_size(self) -> int:
        return int(self.model.get_input_embeddings().num_embeddings)

    def _padded_length(self, longest: int) -> int:
        return longest

    def _per_token(self, state: Tensor, longest: int) -> Tensor:
        return state
