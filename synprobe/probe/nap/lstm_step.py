"""One step of the probe's LSTM, for the many hypotheses of a search."""

import torch
from torch import Tensor, nn

from synprobe.hardware import Hardware
from synprobe.probe.nap.layout import filled

# Gates take several times the room of a state, so they are made for this many rows at a time.
_CPU_ROWS = 256  # which stay in a core's cache
_DEVICE_ROWS = 32_768


class LstmStep:
    def __init__(self, embedding: nn.Embedding, lstm: nn.LSTM, hardware: Hardware) -> None:
        self._hardware = hardware
        weights = dict(lstm.named_parameters())
        # tanh(x) is 2 sigmoid(2x) - 1, so one sigmoid serves all gates. It is also the faster.
        scale = torch.ones(4 * lstm.hidden_size, device=hardware.device)
        scale.chunk(4)[2].fill_(2)
        # The LSTM's input is one of few actions, so its product is a table.
        inputs = embedding.weight @ weights["weight_ih_l0"].T
        self._inputs = (inputs + weights["bias_ih_l0"] + weights["bias_hh_l0"]) * scale
        self._recurrent = hardware.fixed_linear(weights["weight_hh_l0"] * scale[:, None])

    def __call__(
        self, hidden: Tensor, cell: Tensor, parents: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The hidden state and the cell after each action, from those of its parent's row."""
        cells = cell.index_select(0, parents)
        # Only products read the hidden state, so it is cast for them once.
        following = torch.empty_like(cells, dtype=self._hardware.dtype)
        # Loading the compiled step takes longer than a small search.
        is_fused = self._hardware.is_cpu and len(parents) > _CPU_ROWS
        size = _CPU_ROWS if is_fused else _DEVICE_ROWS
        parts = (tensor.split(size) for tensor in (following, cells, parents, actions))
        for new_hidden, *part in zip(*parts, strict=True):
            new_hidden.copy_((self._fused if is_fused else self._stepped)(hidden, *part))
        return following, cells

    def _stepped(self, hidden: Tensor, cells: Tensor, parents: Tensor, actions: Tensor) -> Tensor:
        """Updates `cells`, and returns the hidden states."""
        products = self._recurrent(hidden.index_select(0, parents))
        gates = self._inputs.index_select(0, actions).add_(products)
        entry, forget, update, exit_ = gates.sigmoid_().chunk(4, dim=1)
        cells.mul_(forget).sub_(entry).addcmul_(entry, update, value=2)
        return cells.mul(2).sigmoid_().mul_(2).sub_(1).mul_(exit_)

    def _fused(self, hidden: Tensor, cells: Tensor, parents: Tensor, actions: Tensor) -> Tensor:
        """The same, where siblings share their product. On a device, counting them is a wait."""
        from synprobe.probe.nap.lstm_cells import next_states

        distinct, sibling_of = parents.unique_consecutive(return_inverse=True)
        shared = hidden.index_select(0, torch.from_numpy(filled(distinct.numpy())))
        products, found = self._recurrent(shared).float(), torch.empty_like(cells)
        arguments = (self._inputs, actions, products, sibling_of, cells, found)
        next_states(*(tensor.numpy() for tensor in arguments))
        return found
