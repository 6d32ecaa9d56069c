"""A model as a function from token ids to one state per token and layer."""

from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.batching import batches
from synprobe.errors import ModelError
from synprobe.extract.models import ModelSource, position_limit
from synprobe.extract.tokens import Aligner
from synprobe.extract.windows import windows
from synprobe.hardware import Hardware
from synprobe.store.alignment import Indices, joined_ranges
from synprobe.store.manifest import LayerInfo, ModelInfo

_TRIAL_TOKENS = 6


class _EnoughLayers(Exception):
    pass


# The block inputs seen so far and how many are wanted; per thread, since threads share a model.
_recording: ContextVar[tuple[list[Tensor], int] | None] = ContextVar("recording", default=None)


def _record_input(_: nn.Module, args: Any, kwargs: Any) -> None:
    if recording := _recording.get():
        states, wanted = recording
        states.append(args[0] if args else kwargs.get("hidden_states"))
        if len(states) == wanted:
            raise _EnoughLayers


class Encoder:
    """How the model behaves is found by trying it, which holds for any architecture."""

    def __init__(self, model: Any, source: ModelSource, tokenizer: Any, aligner: Aligner) -> None:
        self.model = model
        self.device = torch.device("cpu")
        self.pad_id: int = tokenizer.pad_token_id or 0
        self._hooked_blocks = 0
        self._name = source.name
        try:
            self._vocabulary = self._vocabulary_size()
            with torch.no_grad():
                causal, self._pads_safely, layers = self._try_out()
        except (TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise ModelError(
                f"{source.name} does not turn token ids into hidden states: {error}"
            ) from error
        prefix, suffix = aligner.frame(causal=causal)
        self.info = ModelInfo(
            name=source.name,
            revision=source.revision,
            local=source.local,
            causal=causal,
            unit=aligner.unit,
            layers=layers,
            prefix_ids=prefix,
            suffix_ids=suffix,
            window=position_limit(model, tokenizer, self._spare_positions())
            - len(prefix)
            - len(suffix),
        )

    def weight_sample(self) -> list[float]:
        matrices = [parameter for parameter in self.model.parameters() if parameter.dim() == 2]
        sample: list[float] = matrices[len(matrices) // 2][-1, :8].tolist()
        return sample

    def token_states(
        self, sentences: Sequence[Indices], layers: Sequence[int], hardware: Hardware, budget: int
    ) -> list[Tensor]:
        """For each layer, [tokens, width]: the sentences end to end, without special tokens."""
        prefix, suffix = self.info.prefix_ids, self.info.suffix_ids
        pieces = [
            (ids, window)
            for ids in sentences
            for window in windows(len(ids), self.info.window, causal=self.info.causal)
        ]
        inputs = [[*prefix, *ids[w.start : w.stop].tolist(), *suffix] for ids, w in pieces]
        skipped = np.array([len(prefix) + w.keep_start - w.start for _, w in pieces])
        kept = np.array([w.keep_stop - w.keep_start for _, w in pieces])
        parts = []
        for batch in batches(
            [len(ids) for ids in inputs], budget, least_filled=not self._pads_safely
        ):
            with hardware.autocast():
                states = self._forward(inputs[batch], layers, mask=not self.info.causal)
            count, length = states[0].shape[:2]
            rows = joined_ranges(np.arange(count) * length + skipped[batch], kept[batch])
            index = torch.from_numpy(rows).to(states[0].device)
            parts.append([s.flatten(0, 1).index_select(0, index.to(s.device)) for s in states])
        return parts[0] if len(parts) == 1 else [torch.cat(p) for p in zip(*parts, strict=True)]

    def _forward(
        self, inputs: Sequence[list[int]], layers: Sequence[int] | None = None, *, mask: bool = True
    ) -> list[Tensor]:
        """For each layer, [inputs, length, width]. Padding is on the right, where a causal model
        never looks; the mask comes from lengths, since any id may also be a word's."""
        lengths = torch.tensor([len(ids) for ids in inputs])
        longest = int(lengths.max())
        length = self._padded_length(longest)
        ids = torch.tensor([ids + [self.pad_id] * (length - len(ids)) for ids in inputs])
        if ids.max() >= self._vocabulary:
            raise ModelError(
                f"the tokenizer of {self._name} gives the id {int(ids.max())}, but the model "
                f"has only {self._vocabulary} embeddings"
            )
        arguments = {"input_ids": ids.to(self.device)}
        if mask:
            visible = torch.arange(length) < lengths[:, None]
            arguments["attention_mask"] = visible.long().to(self.device)
        if layers is not None and max(layers) < self._hooked_blocks:
            states = self._block_inputs(arguments, max(layers) + 1)
        else:
            states = self.model(**arguments, output_hidden_states=True).hidden_states
        wanted = states if layers is None else [states[layer] for layer in layers]
        return [self._per_token(state, length, longest) for state in wanted]

    def _vocabulary_size(self) -> int:
        return int(self.model.get_input_embeddings().num_embeddings)

    def _padded_length(self, longest: int) -> int:
        return longest

    def _spare_positions(self) -> int:
        return max(self._padded_length(length) - length for length in range(1, 9))

    def _per_token(self, state: Tensor, padded: int, longest: int) -> Tensor:
        return state

    def _layer_descriptions(self, count: int) -> list[str]:
        names = ["embeddings", *(f"output of block {block}" for block in range(1, count))]
        return [*names[:-1], f"{names[-1]}, after the final norm if the model has one"]

    def _block_inputs(self, arguments: dict[str, Tensor], count: int) -> list[Tensor]:
        """Stop early with a hook: a model loaded with fewer blocks would move its final norm."""
        states: list[Tensor] = []
        previous = _recording.set((states, count))
        try:
            with suppress(_EnoughLayers):
                self.model(**arguments)
        finally:
            _recording.reset(previous)
        return states

    def _try_out(self) -> tuple[bool, bool, tuple[LayerInfo, ...]]:
        """Whether the model is causal, whether padding leaves it alone, and its layers."""
        ids = [self._vocabulary // 2 + step for step in range(_TRIAL_TOKENS)]
        states = self._forward([ids])
        if any(state.shape[:-1] != (1, _TRIAL_TOKENS) for state in states):
            raise ValueError("some of its layers have no state for each token")
        changed_end = self._forward([[*ids[:-2], *ids[:2]]])[-1]
        causal = _close(changed_end[:, :-2], states[-1][:, :-2], 1e-6)
        padded = self._forward([ids, ids + ids], mask=not causal)[-1]
        pads_safely = _close(padded[:1, :_TRIAL_TOKENS], states[-1], 1e-4)
        self._hooked_blocks = self._hook_blocks(ids, states)
        described = zip(self._layer_descriptions(len(states)), states, strict=True)
        layers = tuple(LayerInfo(description=text, width=s.shape[-1]) for text, s in described)
        return causal, pads_safely, layers

    def _hook_blocks(self, ids: list[int], states: Sequence[Tensor]) -> int:
        """Hook the modules whose inputs are the hidden states, if the model has such a list."""
        arguments = {"input_ids": torch.tensor([ids], device=self.device)}
        for blocks in self.model.modules():
            if isinstance(blocks, nn.ModuleList) and len(blocks) == len(states) - 1:
                hooks = [
                    b.register_forward_pre_hook(_record_input, with_kwargs=True) for b in blocks
                ]
                found = self._block_inputs(arguments, len(blocks))
                if len(found) == len(blocks) and all(map(_close, found, states)):
                    return len(blocks)
                for hook in hooks:
                    hook.remove()
        return 0


def _close(found: Any, expected: Tensor, tolerance: float = 1e-5) -> bool:
    return (
        isinstance(found, Tensor)
        and found.shape == expected.shape
        and bool((found.to(expected.device) - expected).norm() <= tolerance * expected.norm())
    )
