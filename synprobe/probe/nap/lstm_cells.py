"""All of an LSTM step but its product, in one pass over each row. It is compiled for the CPU."""

import numpy as np
from numpy.typing import NDArray

from synprobe.store.alignment import Indices
from synprobe.syntax.decoding.compiling import compiled

_Rows = NDArray[np.float32]
_F = np.float32


@compiled
def _sigmoid(x: np.float32) -> np.float32:
    """Within 1e-6. Unlike a call of `exp`, a series and five squarings can be vectorised."""
    t = min(max(x, _F(-17)), _F(17)) * _F(-1 / 32)
    e = _F(1 / 24) + t * (_F(1 / 120) + t * _F(1 / 720))
    e = _F(1) + t * (_F(1) + t * (_F(1 / 2) + t * (_F(1 / 6) + t * e)))
    for _ in range(5):
        e *= e
    return _F(1) / (_F(1) + e)


@compiled
def next_states(
    inputs: _Rows,
    actions: Indices,
    products: _Rows,
    sibling_of: Indices,
    cells: _Rows,
    hidden: _Rows,
) -> None:
    """Updates `cells`, and fills `hidden`. A row's gates are `inputs[action]` plus
    `products[sibling_of]`, with the third gate doubled so that a sigmoid gives its tanh."""
    width = cells.shape[1]
    gates = np.empty(4 * width, _F)
    entry, forget = gates[:width], gates[width : 2 * width]
    update, exit_ = gates[2 * width : 3 * width], gates[3 * width :]
    for row in range(len(actions)):
        own, shared = inputs[actions[row]], products[sibling_of[row]]
        for gate in range(4 * width):
            gates[gate] = _sigmoid(own[gate] + shared[gate])
        cell, state = cells[row], hidden[row]
        for unit in range(width):
            value = cell[unit] * forget[unit] + entry[unit] * (_F(2) * update[unit] - _F(1))
            cell[unit] = value
            state[unit] = exit_[unit] * (_F(2) * _sigmoid(_F(2) * value) - _F(1))
