"""The best projective tree for labels of bits, by Eisner's chart.

A word's label is scored once both its halves are known, so an arc remembers whether its dependent
has a half on the head's side, and a half remembers whether its head is done with that side.
"""

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.decoding.compiling import compiled

ROOT = 2  # beside 0 for a left dependent and 1 for a right one


@compiled
def best_projective(
    scores: NDArray[np.float32], moves: NDArray[np.int32], chosen: NDArray[np.int32]
) -> float:
    """Write each word's move to `chosen`, and return their total; minus infinity if there is no
    tree. `moves[side, is outermost, has left dependents, has right ones]` is -1 where unknown."""
    words = len(scores)
    # halves[done, h, e]: head h with its dependents as far as word e
    halves = np.zeros((2, words, words))
    outermost = np.empty((2, words, words), np.int32)
    # arcs[outer, done, h, d]: h's half as far as its dependent d, with d's label, which also says
    # whether d has an outer half
    arcs = np.empty((2, 2, words, words))
    has_inner = np.empty((2, 2, words, words), np.int32)
    meeting = np.empty((words, words), np.int32)  # where h's half stops if d has an inner one
    for length in range(1, words):
        for side in range(2):
            step = 2 * side - 1
            for head in range(length * (1 - side), words - length * side):
                end = head + step * length
                without, within = halves[0, head, end - step], -np.inf
                for split in range(head, end - step, step):
                    total = halves[0, head, split] + halves[1, end, split + step]
                    if total > within:
                        within, meeting[head, end] = total, split
                for done in range(2):
                    for outer in range(2):
                        bare = without + _score(scores, end, _move(moves, side, done, 0, outer))
                        full = within + _score(scores, end, _move(moves, side, done, 1, outer))
                        arcs[outer, done, head, end] = max(bare, full)
                        has_inner[outer, done, head, end] = full > bare
                    best, last = arcs[0, done, head, end], end
                    for word in range(head + step, end, step):
                        total = arcs[1, done, head, word] + halves[1, word, end]
                        if total > best:
                            best, last = total, word
                    halves[done, head, end], outermost[done, head, end] = best, last

    best, root = -np.inf, 0
    for word in range(words):
        own = _score(scores, word, moves[ROOT, 1, min(word, 1), min(words - 1 - word, 1)])
        total = halves[1, word, 0] + own + halves[1, word, words - 1]
        if total > best:
            best, root = total, word
    if best == -np.inf:
        return -np.inf
    chosen[root] = moves[ROOT, 1, min(root, 1), min(words - 1 - root, 1)]
    pending = [(root, 0), (root, words - 1)]
    while pending:
        head, end = pending.pop()
        side, done = 1 if end > head else 0, 1
        step = 2 * side - 1
        while end != head:
            word = outermost[done, head, end]
            outer = 0 if word == end else 1
            inner = has_inner[outer, done, head, word]
            chosen[word] = _move(moves, side, done, inner, outer)
            pending.append((word, end))
            end, done = meeting[head, word] if inner else word - step, 0
            pending.append((word, end + step))
    return float(best)


@compiled
def _move(moves: NDArray[np.int32], side: int, done: int, inner: int, outer: int) -> int:
    return int(moves[side, done, inner, outer] if side else moves[side, done, outer, inner])


@compiled
def _score(scores: NDArray[np.float32], word: int, move: int) -> float:
    return float(scores[word, move]) if move >= 0 else -np.inf
