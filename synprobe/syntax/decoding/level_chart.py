"""The best tree for `levels` by a chart over spans, when depth and category score apart.

A word's change in depth is the number of nodes that start at it, or minus the number that stop
there. A child that is not its parent's last has settled the nodes that stop with it, and one that
is not the first has settled those that start with it; so no item has to count both.
"""

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.decoding.compiling import compiled

_Floats = NDArray[np.float32]
_Integers = NDArray[np.int32]

# Items are built in two mirrored halves. `counted[side, i, j, n]` is the best subtree over words i
# to j of which n nodes share its edge on that side, where its label is not yet scored.
_LEFT, _RIGHT = 0, 1


@compiled
def best_levels(depths: _Floats, categories: _Floats, columns: _Integers, named: _Integers) -> bool:
    """For each word but the last, write its column of `depths`, whose middle one is for no change,
    and of `categories`. False if there is no tree."""
    words, reach = len(depths), depths.shape[1] // 2
    size = min(reach, words) + 1
    edges = np.empty((2, words, size + 1), np.float32)  # [side, word, nodes with that edge there]
    for word in range(words):
        for count in range(size + 1):
            known = count <= reach
            edges[_LEFT, word, count] = depths[word, reach + count] if known else -np.inf
            edges[_RIGHT, word, count] = depths[word, reach - count] if known else -np.inf
            if word == words - 1:  # its label is the same in every tree, so nodes are not counted
                edges[_LEFT, word, count] = edges[_RIGHT, word, count] = 0

    counted = np.empty((2, words, words, size), np.float32)
    middle = np.empty((words, words), np.float32)  # a child that is neither first nor last
    outer = np.empty((2, words, words), np.float32)  # the first or last, with its parent's edge
    # A run is a node's children from its edge on one side up to a gap, with the gaps among them.
    # [left, i, k] is over words i to k and the gap after k; [right, j, k] over that gap to word j.
    runs = np.empty((2, words, words, categories.shape[1]), np.float32)
    best_runs = np.empty((2, words, words), np.float32)
    for last in range(words):
        step = int(last < words - 1)
        for first in range(last, -1, -1):
            for count in range(size):
                counted[_LEFT, first, last, count] = counted[_RIGHT, first, last, count] = -np.inf
            if first == last:
                counted[_LEFT, first, last, 0] = counted[_RIGHT, first, last, 0] = 0
            else:
                _fill_run(runs, best_runs, middle, outer, categories, _RIGHT, last, first)
            for gap in range(first, last):
                rest, start = best_runs[_RIGHT, last, gap], best_runs[_LEFT, first, gap]
                for count in range(min(size - 1, gap - first + 1)):
                    total = counted[_LEFT, first, gap, count] + rest
                    most = counted[_LEFT, first, last, count + 1]
                    counted[_LEFT, first, last, count + 1] = total if total > most else most
                for count in range(min(size - step, last - gap)):
                    total = counted[_RIGHT, gap + 1, last, count] + start
                    most = counted[_RIGHT, first, last, count + step]
                    counted[_RIGHT, first, last, count + step] = total if total > most else most
            middle[first, last] = _settled(counted, edges, _LEFT, first, last, 0)[0]
            for side in range(2):
                outer[side, first, last] = _settled(counted, edges, side, first, last, 1)[0]
            if last < words - 1:
                _fill_run(runs, best_runs, middle, outer, categories, _LEFT, first, last)
    if words > 1 and not middle[0, words - 1] > -np.inf:
        return False

    # Back down the chart. An entry is a subtree whose edge is unsettled, and the nodes above it.
    pending = [(_LEFT, 0, words - 1, 0)]
    while pending:
        side, first, last, above = pending.pop()
        count = _settled(counted, edges, side, first, last, above)[1]
        if side == _LEFT:
            columns[first] = reach + count + above
        else:
            columns[last] = reach - count - above
        while first < last:
            # Split off the child at the counted edge. The other children are a run.
            other, edge = 1 - side, last if side == _LEFT else first
            count -= int(side == _LEFT or last < words - 1)
            best, gap = -np.inf, first
            for split in range(first, last):
                start, stop = (first, split) if side == _LEFT else (split + 1, last)
                total = counted[side, start, stop, count] + best_runs[other, edge, split]
                if total > best:
                    best, gap = total, split
            first, last = (first, gap) if side == _LEFT else (gap + 1, last)
            category = 0
            while runs[other, edge, gap, category] < best_runs[other, edge, gap]:
                category += 1
            while gap >= 0:
                named[gap] = category
                start, stop, gap = _child(runs, middle, outer, other, edge, gap, category)
                pending.append((other, start, stop, 1) if gap < 0 else (_LEFT, start, stop, 0))
    columns[words - 1] = reach
    return True


@compiled
def _settled(
    counted: _Floats, edges: _Floats, side: int, first: int, last: int, above: int
) -> tuple[float, int]:
    """A span's best score with its edge's label, if `above` more nodes share that edge; and how
    many of its own then do."""
    word = first if side == _LEFT else last
    best, best_count = -np.inf, 0
    for count in range(min(counted.shape[3], last - first + 1)):
        total = counted[side, first, last, count] + edges[side, word, count + above]
        if total > best:
            best, best_count = total, count
    return best, best_count


@compiled
def _fill_run(
    runs: _Floats,
    best_runs: _Floats,
    middle: _Floats,
    outer: _Floats,
    categories: _Floats,
    side: int,
    edge: int,
    gap: int,
) -> None:
    run = runs[side, edge, gap]
    alone = outer[side, edge, gap] if side == _LEFT else outer[side, gap + 1, edge]
    for category in range(len(run)):
        run[category] = alone
    start, stop = (edge, gap) if side == _LEFT else (gap + 1, edge)
    for split in range(start, stop):
        child = middle[split + 1, gap] if side == _LEFT else middle[gap + 1, split]
        # Most splits cannot beat the single child in any category.
        if child + best_runs[side, edge, split] > alone:
            for category in range(len(run)):
                total = child + runs[side, edge, split, category]
                run[category] = total if total > run[category] else run[category]
    best = np.float32(-np.inf)
    for category in range(len(run)):
        run[category] += categories[gap, category]
        best = run[category] if run[category] > best else best
    best_runs[side, edge, gap] = best


@compiled
def _child(
    runs: _Floats, middle: _Floats, outer: _Floats, side: int, edge: int, gap: int, category: int
) -> tuple[int, int, int]:
    """A run's child beside `gap`: its first and last word, and the gap beyond it or -1."""
    start, stop = (edge, gap) if side == _LEFT else (gap + 1, edge)
    best, found = outer[side, start, stop], (start, stop, -1)
    for split in range(start, stop):
        first, last = (split + 1, gap) if side == _LEFT else (gap + 1, split)
        total = middle[first, last] + runs[side, edge, split, category]
        if total > best:
            best, found = total, (first, last, split)
    return found
