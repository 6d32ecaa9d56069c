"""The actions that led to each hypothesis of a search."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from synprobe.probe.nap.data import SHIFT_ID
from synprobe.store.alignment import Indices

_NONE = -1


class History:
    """A hypothesis holds a node, which names its last action and the node before. When a token
    is done, only the actions of its pool are kept."""

    def __init__(self) -> None:
        self._nodes: list[Tensor] = []  # [nodes, 2]: the node before, the action
        self._origins = torch.empty(0)
        # Per token, for each member of its pool: its origin in the pool before, then its actions
        self._paths: list[Tensor] = []
        self._scores: list[Tensor] = []
        self._counts: list[Indices] = []

    def open_token(self, origins: Tensor) -> Tensor:
        """The nodes of hypotheses that come from these rows of the last pool."""
        self._nodes, self._origins = [], origins
        return self.extend(_numbers(0, origins), torch.full_like(origins, _NONE))

    def extend(self, nodes: Tensor, actions: Tensor) -> Tensor:
        start = sum(map(len, self._nodes))
        self._nodes.append(torch.stack([nodes, actions], dim=1).int())
        return _numbers(start, nodes)

    def close_token(self, nodes: Tensor, scores: Tensor, counts: Indices) -> None:
        """Keep the pool, whose rows are grouped by sentence."""
        table, backwards = torch.cat(self._nodes), []
        for _ in self._nodes[1:]:  # a token's first nodes lead to themselves
            nodes, actions = table.index_select(0, nodes).unbind(1)
            backwards.append(actions)
        origins = self._origins.index_select(0, nodes).int()
        self._paths.append(torch.stack([origins, *reversed(backwards)], dim=1))
        self._scores.append(scores)
        self._counts.append(counts)

    def tracer(self) -> Callable[[int, int], list[tuple[list[int], float]]]:
        """Fetches all from the device. The function that it returns takes a sentence and a number
        of SHIFTs, and gives the actions and score of each member of that pool."""
        paths, scores = _fetched(self._paths), _fetched(self._scores)

        def trace(sentence: int, shifts: int) -> list[tuple[list[int], float]]:
            if not shifts:
                return [([], 0.0)]
            counts = self._counts[shifts - 1]
            members = rows = counts[:sentence].sum() + np.arange(counts[sentence])
            backwards = []
            for path in reversed(paths[:shifts]):
                backwards += [np.full((len(rows), 1), SHIFT_ID), path[rows, 1:]]
                rows = path[rows, 0]
            actions = [line[line != _NONE].tolist() for line in np.hstack(backwards[::-1])]
            return list(zip(actions, scores[shifts - 1][members].tolist(), strict=True))

        return trace


def _numbers(start: int, like: Tensor) -> Tensor:
    return torch.arange(start, start + len(like), device=like.device)


def _fetched(tensors: list[Tensor]) -> list[np.ndarray]:
    """With one wait."""
    if not tensors:
        return []
    flat = torch.cat([tensor.flatten() for tensor in tensors]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(t.shape).numpy() for part, t in zip(parts, tensors, strict=True)]
