"""A model as a function from token ids to one state per token and layer."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synprobe.batching import batches
from synprobe.extract.forward import Forward
from synprobe.extract.skeletons import Weights, joined, made_ready, set_tensor
from synprobe.extract.trial import Behaviour
from synprobe.extract.windows import windows
from synprobe.hardware import Hardware, upload
from synprobe.store.alignment import Indices, joined_ranges
from synprobe.store.manifest import ModelInfo


def in_turn(passes: Iterable[Callable[[], None]]) -> None:
    for run in passes:
        run()


class Encoder:
    """It begins as a skeleton. `load_whole` makes it trainable, and a `FrozenModel` fast."""

    def __init__(
        self,
        skeleton: Any,
        weights: Weights,
        forward: Callable[[Any], Forward],
        behaviour: Behaviour,
        info: ModelInfo,
    ) -> None:
        self.model, self._part = made_ready(skeleton)
        self.forward = forward(self.model)
        self.pad_id = self.forward.pad_id
        self.behaviour = behaviour
        self.info = info
        self.run_passes = in_turn  # how the forward passes of one batch are run
        self._weights = weights
        if behaviour.chain:
            self.forward.follow(behaviour.chain, len(info.layers))
        matrices = [name for name, w in self.model.named_parameters() if w.dim() == 2 and w.is_meta]
        self._sampled = matrices[len(matrices) // 2]

    @property
    def device(self) -> torch.device:
        return self.forward.device

    @device.setter
    def device(self, device: torch.device) -> None:
        self.forward.device = device

    def read(self, name: str, rows: Tensor | None = None) -> Tensor:
        """The values of one of `model`'s parameters or stored buffers, or some rows of them."""
        name = joined(self._part, name)
        return self._weights.read(name) if rows is None else self._weights.rows(name, rows)

    def weight_sample(self) -> list[float]:
        """A few weights, by which two twins are told apart."""
        sample: list[float] = self.read(self._sampled)[-1, :8].tolist()
        return sample

    def load_buffers(self) -> None:
        stored = self.model.state_dict().keys()
        for path, module in self.model.named_modules():
            for name, buffer in list(module.named_buffers(recurse=False)):
                values = self.read(joined(path, name)) if joined(path, name) in stored else buffer
                dtype = torch.float32 if buffer.is_floating_point() else buffer.dtype
                set_tensor(module, name, values.to("cpu", dtype, copy=True))

    def load_whole(self) -> None:
        """Every weight, in float32 on the CPU and with gradients."""
        self.load_buffers()
        shells = list(self.model.named_parameters(remove_duplicate=False))
        loaded: dict[int, torch.nn.Parameter] = {}
        for name, shell in shells:
            if id(shell) not in loaded:
                values = self.read(name).to("cpu", shell.dtype, copy=True).contiguous()
                loaded[id(shell)] = torch.nn.Parameter(values, shell.requires_grad)
            path, _, attribute = name.rpartition(".")
            setattr(self.model.get_submodule(path), attribute, loaded[id(shell)])

    def token_states(
        self,
        sentences: Sequence[Indices],
        layers: Sequence[int],
        hardware: Hardware,
        budget: int,
        take: Callable[[int, Tensor], None] | None = None,
    ) -> list[Tensor]:
        """For each layer, [tokens, width]: the sentences end to end, without special tokens.

        No pass has more than `budget` tokens, unless one sentence has. With `take`, each layer
        is handed to it as soon as it is whole, and none is kept or returned.
        """
        prefix, suffix = self.info.prefix_ids, self.info.suffix_ids
        pieces = [
            (ids, window)
            for ids in sentences
            for window in windows(len(ids), self.info.window, causal=self.info.causal)
        ]
        inputs = [[*prefix, *ids[w.start : w.stop].tolist(), *suffix] for ids, w in pieces]
        skipped = np.array([len(prefix) + w.keep_start - w.start for _, w in pieces])
        kept = np.array([w.keep_stop - w.keep_start for _, w in pieces])
        lengths = [len(ids) for ids in inputs]
        parts = list(batches(lengths, budget, least_filled=not self.behaviour.pads_safely))
        found: dict[int, list[Tensor]] = {layer: [] for layer in layers}
        whole: dict[int, Tensor] = {}

        def run(part: slice) -> None:
            starts = np.arange(part.stop - part.start) * max(lengths[part]) + skipped[part]
            index = upload(joined_ranges(starts, kept[part]), self.device)

            def gather(layer: int, state: Tensor) -> None:
                rows = state.flatten(0, 1).index_select(0, index.to(state.device))
                # Parts that wait for the others do so on the host.
                found[layer].append(rows.cpu() if take and len(parts) > 1 else rows)
                if len(found[layer]) == len(parts):
                    all_rows = (
                        torch.cat(found.pop(layer)) if len(parts) > 1 else found.pop(layer)[0]
                    )
                    (take or whole.__setitem__)(layer, all_rows)

            with hardware.autocast():
                self.forward.run(inputs[part], set(layers), gather, mask=not self.info.causal)

        self.run_passes([partial(run, part) for part in parts])
        return [] if take else [whole[layer] for layer in layers]
