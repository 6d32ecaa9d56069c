"""The maximum spanning arborescence with one root, after Chu and Liu, Edmonds, and Tarjan.

Groups of words take their best arc from outside, and merge when those arcs form a cycle. A group
takes an arc from the root only if it has no other, so a tree with one root wins if there is one.
"""

import numpy as np
from numpy.typing import NDArray

from synprobe.errors import SynprobeError
from synprobe.syntax.decoding.compiling import compiled

_Integers = NDArray[np.int32]
_Floats = NDArray[np.float32]
_NONE = -1


def best_heads(scores: NDArray[np.floating]) -> list[int]:
    """The heads of the best tree with one root. `scores[i, h]` is for word i + 1 having head h,
    where 0 is the root. Arcs that score minus infinity or NaN are used only if no tree avoids them.
    """
    words = len(scores)
    if scores.shape != (words, words + 1):
        raise SynprobeError(f"scores of arcs must be [words, 1 + words], not {scores.shape}")
    scores = np.ascontiguousarray(scores, dtype=np.float32)
    sources = np.arange(words, dtype=np.int32)
    columns = np.empty(words, dtype=np.int32)
    if words and not best_arcs(scores, sources, 0, columns):
        usable = np.isfinite(scores)
        worst = -2 * words * (1 + np.abs(scores, where=usable, out=np.zeros_like(scores)).max())
        best_arcs(np.where(usable, scores, np.float32(max(worst, -1e38))), sources, 0, columns)
    return list(columns.tolist())


@compiled
def best_arcs(scores: _Floats, sources: _Integers, slope: int, columns: _Integers) -> bool:
    """Fill `columns` with each word's arc, or return False if there is no tree.

    Column 0 of `scores` is the root. For word i, counted from 0, column c + 1 is the arc from
    word `sources[c] + slope * i`. Memory is linear in the size of `scores`.
    """
    words = len(scores)
    # Each word's arcs, as a heap from which those inside its group are dropped as they surface
    heaps = np.empty((words, min(len(sources), words)), np.int32)
    sizes = np.zeros(words, np.int32)
    shifts = np.zeros(words)  # what merging has added to each word's arcs
    following = np.full(words, _NONE, np.int32)  # the next word of the group that has arcs left
    # Groups: first the words, then the cycles in the order that they are merged
    leader = np.arange(2 * words).astype(np.int32)
    merged_into = np.full(2 * words, _NONE, np.int32)
    first = leader.copy()
    root_word = leader.copy()
    root_score = np.full(2 * words, -np.inf)
    arc_word = np.full(2 * words, _NONE, np.int32)
    arc_column = np.zeros(2 * words, np.int32)
    arc_score = np.zeros(2 * words)
    walk_of = np.full(2 * words, _NONE, np.int32)
    for word in range(words):
        if scores[word, 0] > -np.inf:
            root_score[word] = scores[word, 0]
        for column in range(1, len(sources) + 1):
            source = sources[column - 1] + slope * word
            if 0 <= source < words and source != word and scores[word, column] > -np.inf:
                heaps[word, sizes[word]] = column
                sizes[word] += 1
        for place in range(sizes[word] // 2 - 1, -1, -1):
            _sift(heaps, scores, word, place, sizes[word])

    groups, rooted = words, False
    path = np.empty(words, np.int32)
    for origin in range(words):
        group, length = _find(leader, origin), 0
        while walk_of[group] == _NONE:
            walk_of[group] = origin
            path[length] = group
            length += 1
            best, word, before = -np.inf, first[group], _NONE
            while word != _NONE:
                while sizes[word] and scores[word, heaps[word, 0]] + shifts[word] > best:
                    column = heaps[word, 0]
                    if _find(leader, sources[column - 1] + slope * word) != group:
                        best = scores[word, column] + shifts[word]
                        arc_word[group], arc_column[group] = word, column
                    else:
                        sizes[word] -= 1
                        heaps[word, 0] = heaps[word, sizes[word]]
                        _sift(heaps, scores, word, 0, sizes[word])
                if sizes[word]:
                    before = word
                elif before == _NONE:
                    first[group] = following[word]
                else:
                    following[before] = following[word]
                word = following[word]
            if arc_word[group] == _NONE:
                if rooted or root_score[group] == -np.inf:
                    return False
                rooted, arc_word[group] = True, root_word[group]
                break
            arc_score[group] = best
            group = _find(leader, sources[arc_column[group] - 1] + slope * arc_word[group])
            if walk_of[group] != origin:
                continue
            cycle, member = groups, _NONE
            groups += 1
            first[cycle] = _NONE
            while member != group:
                length -= 1
                member = path[length]
                leader[member] = merged_into[member] = cycle
                if root_score[member] - arc_score[member] > root_score[cycle]:
                    root_score[cycle] = root_score[member] - arc_score[member]
                    root_word[cycle] = root_word[member]
                word = first[member]
                while word != _NONE:
                    shifts[word] -= arc_score[member]
                    after = following[word]
                    following[word], first[cycle] = first[cycle], word
                    word = after
            group = cycle

    # From the outside in, a group's arc displaces those of the groups inside it that it enters.
    for group in range(groups - 1, -1, -1):
        inner = arc_word[group]
        if inner != _NONE:
            columns[inner] = arc_column[group]
            while inner != group:
                arc_word[inner] = _NONE
                inner = merged_into[inner]
    return True


@compiled
def _find(leader: _Integers, group: int) -> int:
    while leader[group] != group:
        leader[group] = leader[leader[group]]
        group = leader[group]
    return group


@compiled
def _sift(heaps: _Integers, scores: _Floats, word: int, place: int, size: int) -> None:
    column = heaps[word, place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += int(scores[word, heaps[word, child + 1]] > scores[word, heaps[word, child]])
        if scores[word, heaps[word, child]] <= scores[word, column]:
            break
        heaps[word, place] = heaps[word, child]
        place = child
    heaps[word, place] = column
