"""Passes that end in the head, and so give log-probabilities in place of vectors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from synprobe.errors import ModelError
from synprobe.extract.edited_passes import Edit, EditedPasses
from synprobe.extract.encoder import Encoder
from synprobe.extract.heads import Head
from synprobe.extract.model_inputs import Inputs, ancestors
from synprobe.extract.passes import Batch, Job, Passes
from synprobe.extract.placement import Limits, usual_batch_tokens
from synprobe.extract.tokens import TokenisedSplit
from synprobe.hardware import Hardware, upload
from synprobe.host_memory import held_bytes
from synprobe.specs.values import Pool, parse_size
from synprobe.store.alignment import Alignment, Indices

_HEAD_SHARE = 0.25  # of the memory at hand; a larger head is read again for each batch
_COPIES_OF_A_SLAB = 3  # of its logits, or of its weights as they are loaded


def tree_arguments(depths: Indices, device: torch.device) -> dict[str, Tensor]:
    """With these, each token of a tree stands where it does in its text, and sees that alone."""
    mask = np.where(ancestors(depths), np.float32(0), np.float32(-np.inf))[:, None]
    return {"position_ids": upload(depths, device), "attention_mask": upload(mask, device)}


class _Answers:
    """The destination: for the intact model and each edit, [queries, columns]."""

    pool: Pool | None = None
    batch_tokens: int | None = None

    def __init__(self, encoder: Encoder, inputs: Inputs, conditions: int, columns: int) -> None:
        info = encoder.info
        self.name = info.name
        self.values = np.empty((conditions, len(inputs.targets), columns), np.float32)
        self._inputs, self._pads = inputs, encoder.behaviour.pads_safely
        self._last_layer = len(info.layers) - 1
        self._is_done = np.zeros(len(inputs.lengths), dtype=bool)
        tokens = inputs.lengths - len(info.prefix_ids + info.suffix_ids)
        no_words = np.zeros_like(tokens), np.empty((0, 3), np.int64)
        self._split = TokenisedSplit(
            ids=np.unique(inputs.ids),
            alignment=Alignment.lay_out(tokens, *no_words, word_rows=False),
            unknown_words=0,
            tokenless_words=0,
        )

    def jobs(self, batch_tokens: int) -> list[Job]:
        return [
            Job(
                Batch(self._split, batch, 0, 0),
                {self._last_layer: torch.float32},
                partial(self._store, batch),
            )
            for batch in self._inputs.batches(batch_tokens, padded=self._pads)
            if not self._is_done[batch].all()
        ]

    def cut_batches(self, batch_tokens: int) -> None:
        self.batch_tokens = batch_tokens

    def _store(self, batch: Indices, _: int, values: Tensor, peak: Tensor) -> None:
        if not peak.isfinite():
            raise ModelError(f"{self.name} gave probabilities that are not finite")
        self.values[:, self._inputs.queries(batch)] = values.numpy()
        self._is_done[batch] = True


class ScoringPasses(Passes):
    """`classes` is [vocabulary, k]: sets of tokens whose mass is wanted beside each target's."""

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        inputs: Inputs,
        hardware: Hardware,
        limits: Limits,
        *,
        edits: Sequence[Edit],
        skips: bool,
        classes: NDArray[np.float32] | None,
    ) -> None:
        self._head, self._inputs, self._edits = head, inputs, edits
        self._model = EditedPasses(encoder.model, encoder.behaviour.chain, skips=skips)
        self._classes = None if classes is None else upload(classes, hardware.device)
        columns = 1 if classes is None else 1 + classes.shape[1]
        self._answers = _Answers(encoder, inputs, 1 + len(edits), columns)
        super().__init__(encoder, self._answers, hardware, limits)

    def log_probabilities(self) -> NDArray[np.float32]:
        """[1 + edits, the texts' tokens, 1 + classes], in nats."""
        try:
            self._make_room()
            self.run()
        finally:
            self._head.unload()
        return self._answers.values[:, self._inputs.answers]

    def _make_room(self) -> None:
        """Load the head, and tell the plan of the blocks what it and the edits take."""
        encoder, head, hardware = self._encoder, self._head, self._hardware
        room, budget = hardware.free_memory(), self._limits.memory
        if budget:
            room = min(room, parse_size(budget) - held_bytes() * hardware.is_cpu)
        holds = head.size <= _HEAD_SHARE * room
        head.load(hardware.device, hold=holds)
        if holds and budget and not hardware.is_cpu:  # on a CPU the plan sees what is taken
            left = (parse_size(budget) - head.size) / 1e6
            self._limits = replace(self._limits, memory=f"{left:f}MB")
        behaviour, layers = encoder.behaviour, {edit.layer for edit in self._edits}
        kept = 4 * max(behaviour.widths) * (len(layers) + 3) * bool(layers)
        slab = 0 if holds else head.size * head.columns // head.vocabulary
        logits = 4 * head.columns + slab // usual_batch_tokens(encoder.info, hardware)
        encoder.behaviour = replace(
            behaviour,
            waiting_bytes=behaviour.waiting_bytes + kept,
            working_bytes=max(behaviour.working_bytes, _COPIES_OF_A_SLAB * logits) + kept,
        )

    def _compute(
        self, job: Job, deliver: Callable[[int, Tensor, Tensor], None], non_blocking: bool = False
    ) -> None:
        inputs, batch, device = self._inputs, job.batch.sentences, self._hardware.device
        arguments, is_text = self._arguments(batch)
        queries = inputs.queries(batch)
        starts = np.arange(len(batch)) * is_text.shape[1]
        places = starts.repeat(inputs.asked[batch]) + inputs.places[queries]
        # Where texts part, one state answers several queries.
        read, rows, targets = (
            upload(values, device)
            for values in (*np.unique(places, return_inverse=True), inputs.targets[queries])
        )
        with self._hardware.autocast():
            found = [
                self._head.log_probabilities(
                    states.flatten(0, 1).index_select(0, read), rows, targets, self._classes
                )
                for states in self._model.last_states(arguments, self._edits, is_text)
            ]
        values = torch.stack(found)
        parts = values, values[..., 0].abs().max()
        deliver(0, *(part.to("cpu", non_blocking=non_blocking) for part in parts))

    def _arguments(self, batch: Indices) -> tuple[dict[str, Any], Tensor]:
        """Also which of its tokens are of a text, and no special token or padding."""
        inputs, info, device = self._inputs, self._encoder.info, self._hardware.device
        ids = inputs.table(inputs.ids, batch, self._encoder.pad_id)
        place, lengths = np.arange(ids.shape[1]), inputs.lengths[batch, None]
        arguments = {"input_ids": upload(ids, device)}
        if inputs.depths is not None and inputs.are_trees(batch):
            arguments |= tree_arguments(inputs.table(inputs.depths, batch, 0), device)
        elif not info.causal:
            arguments["attention_mask"] = upload((place < lengths).astype(np.int64), device)
        is_text = (place >= len(info.prefix_ids)) & (place < lengths - len(info.suffix_ids))
        return arguments, upload(is_text, device)
