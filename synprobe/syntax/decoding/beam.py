"""The compiled search over one sentence: a beam, led by what each view says the rest will cost.

Scores are taken as regrets, by how much a move falls short of the word's best. A backward pass
gives each view's least regret from every state to the end. A hypothesis ranks by its own regret
plus that of all its views; its own plus that of the worst view is a bound on what it can become.
"""

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.decoding.compiling import compiled
from synprobe.syntax.decoding.grammar import Machine

# Operations on arcs, whose argument is a plane. Each plane has a stack of dependents that wait for
# a head to their right, and a stack of heads that wait for dependents.
NEXT_WORD = 0
TAKE = 1  # the word becomes the head of the top waiting dependents
WAIT = 2  # it waits for a head
JOIN = 3  # it waits for the same head as the top waiting dependents
ATTACH = 4  # it becomes a dependent of the top waiting head
DROP = 5  # the top waiting head has all its dependents
OFFER = 6  # it waits for dependents
BE_ROOT = 7
NO_HEADS = 8  # no head may be waiting
STAY_ROOTED = 9  # after the root, later words need a way to descend from it
# Operations that keep the arcs of one plane from crossing. A waiting head notes how many places of
# waiting dependents lie before it, and how many may be filled when a word attaches to it.
NOTE = 10  # for the top head
NOTE_WAITING = 11  # likewise, if that word waits in this plane: its arcs may go either side of that
PASS_OVER = 12  # an arc of the top dependents starts or ends here
CHECK_ATTACH = 13
CHECK_TAKEN = 14  # no head under an arc that ended here may still wait
CHECK_ROOT = 15
# Operations on a stack of open nodes
OPEN = 16  # this many nodes, which have no category yet
CLOSE = 17  # this many, each of which must have one
NAME = 18  # the top node has this category

# What a search lets the arcs of one plane do. STACKED also keeps an arc from covering its head's
# head; that is rare, and often leads to a dead end that shows only at the end of the sentence.
CROSSING, NESTED, STACKED = range(3)

# A hypothesis is a row of integers. For arcs: the depths of the four stacks, whether there is a
# root, then the owners of the current word and of each waiting head, planes interleaved. An owner
# is the topmost known ancestor: the root, the current word, or a place in a stack of dependents.
# That is enough to refuse cycles, and hypotheses with the same row have the same future.
# For nodes, the first plane's heads are the open nodes' categories, and its number of dependents
# is how many of them have none.
_DEPENDENTS, _HEADS, _ROOTED, _CURRENT, _ENTRIES = 0, 2, 4, 5, 6
_ROOT, _SELF, _FIRST_PLACE = 0, 1, 2
_BEFORE, _FILLED = 1 << 10, 1 << 20  # a head's notes are added to its owner in these multiples
_UNNAMED = -1

_Rows = NDArray[np.int32]


@compiled
def favoured_depth(favourites: NDArray[np.int64], changes: NDArray[np.int64]) -> int:
    """The highest peak that a stack climbs to and comes down from, if each word makes its favourite
    move. `changes` [moves, views] is what each move adds to each view's depth."""
    climbed = np.empty(len(favourites), np.int64)
    peak = 0
    for view in range(changes.shape[1]):
        depth = 0
        for word in range(len(favourites)):
            depth = climbed[word] = max(depth + changes[favourites[word], view], 0)
        depth = 0
        for word in range(len(favourites) - 1, -1, -1):
            peak = max(peak, min(depth, climbed[word]))
            depth = max(depth - changes[favourites[word], view], 0)
    return peak


@compiled
def mean_lead(regrets: NDArray[np.float32]) -> float:
    """How far a word's favourite move is ahead of the next that does not tie with it."""
    total = 0.0
    for word in range(len(regrets)):
        second = -np.inf
        for move in range(regrets.shape[1]):
            regret = regrets[word, move]
            second = regret if (regret > second) & (regret < 0) else second
        total -= second
    return total / len(regrets)


@compiled
def regrets_to_end(regrets: NDArray[np.float32], machine: Machine) -> NDArray[np.float64]:
    """[words + 1, states + 1], from `regrets` [words, moves]."""
    effects, first_edges, edges = machine.effects, machine.first_edges, machine.edges
    states, words = machine.states, len(regrets)
    table = np.empty((words + 1, len(states) + 1))
    best = np.empty(machine.following.shape[1], np.float32)
    for state in range(len(states) + 1):
        table[words, state] = 0 if state < len(states) and states[state, 2] == 0 else -np.inf
    for word in range(words - 1, -1, -1):
        for effect in range(len(best)):
            best[effect] = -np.inf
        for move in range(len(effects)):
            score = regrets[word, move]
            for view in range(effects.shape[1]):
                effect = effects[move, view]
                best[effect] = score if score > best[effect] else best[effect]
        table[word, len(states)] = -np.inf
        for state in range(len(states)):
            most = -np.inf
            if states[state, 1] <= word and states[state, 2] <= words - word:
                for edge in range(first_edges[state], first_edges[state + 1]):
                    total = best[edges[edge, 0]] + table[word + 1, edges[edge, 1]]
                    most = total if total > most else most
            table[word, state] = most
    return table


@compiled
def search(
    regrets: NDArray[np.float32],
    to_end: NDArray[np.float64],
    machine: Machine,
    room: int,
    chosen: NDArray[np.int32],
    arcs: int,
    width: int,
    margin: float,
    floor: float,
) -> tuple[float, int]:
    """Look for moves whose total is above `floor`. If found, write them to `chosen`, and return
    their total and their greatest depth; else minus infinity and 0.

    It keeps `width` hypotheses at most, within `margin` of the best. A stack holds `room` entries.
    """
    effects, following = machine.effects, machine.following
    first_edges, edges = machine.first_edges, machine.edges
    first_operations, operations = machine.first_operations, machine.operations
    words, moves, views = len(regrets), len(effects), effects.shape[1]
    # Two banks of slots, for this word and the next. Each has one to spare, for a candidate.
    slots = width + 1
    rows = np.empty((2 * slots, _ENTRIES + 2 * room), np.int32)
    states = np.empty((2 * slots, views), np.uint32)
    totals, ranks = np.empty(2 * slots), np.empty(2 * slots)
    marks = np.empty(2 * slots, np.int64)
    order = np.empty(2 * slots, np.int32)  # each bank's slots, the best first
    trail = np.empty((words, slots, 2), np.int32)  # a hypothesis's parent and move
    queue = np.empty(moves, np.int32)  # a heap of moves, with those taken from it at its far end
    for slot in range(2 * slots):
        order[slot] = slot
    for place in range(_ENTRIES):
        rows[0, place] = 0
    for view in range(views):
        states[0, view] = view
    totals[0], count = 0.0, 1

    for word in range(words):
        old, new = word % 2 * slots, (word + 1) % 2 * slots
        for move in range(moves):
            queue[move] = move
        for place in range(moves // 2 - 1, -1, -1):
            _sift(queue, regrets, word, place, moves)
        unsorted, kept, threshold = moves, 0, -np.inf
        for position in range(old, old + count):
            parent = order[position]
            hope = totals[parent]
            for view in range(views):
                state, most = states[parent, view], -np.inf
                for edge in range(first_edges[state], first_edges[state + 1]):
                    most = max(most, to_end[word + 1, edges[edge, 1]])
                hope += most
            for place in range(moves - 1, -1, -1):
                if place < unsorted:
                    unsorted = place
                    queue[0], queue[place] = queue[place], queue[0]
                    _sift(queue, regrets, word, 0, place)
                move = queue[place]
                total = totals[parent] + regrets[word, move]
                if not (hope + regrets[word, move] > threshold and total > floor):
                    break
                slot, rank, worst, mark = order[new + kept], total, 0.0, 0
                for view in range(views):
                    state = following[states[parent, view], effects[move, view]]
                    states[slot, view] = state
                    rank += to_end[word + 1, state]
                    worst = min(worst, to_end[word + 1, state])
                    mark = _mixed(mark, state)
                if not (rank > threshold and total + worst > floor):
                    continue
                steps = first_operations[move], first_operations[move + 1]
                if not _run(rows, parent, slot, operations, steps, arcs, words - word - 1):
                    continue
                mark = _marked(mark, rows, slot)

                # The candidate enters the order, in place of a worse twin or of the worst of all.
                vacated = new
                while vacated < new + kept and marks[order[vacated]] != mark:
                    vacated += 1
                if vacated < new + kept:
                    if ranks[order[vacated]] >= rank:
                        continue
                    order[new + kept] = order[vacated]
                elif kept < width:
                    kept += 1
                while vacated > new and ranks[order[vacated - 1]] < rank:
                    order[vacated] = order[vacated - 1]
                    vacated -= 1
                order[vacated] = slot
                totals[slot], ranks[slot], marks[slot] = total, rank, mark
                trail[word, slot - new, 0], trail[word, slot - new, 1] = parent - old, move
                threshold = ranks[order[new]] - margin
                if kept == width:
                    threshold = max(threshold, ranks[order[new + kept - 1]])
        count = kept
        while count and ranks[order[new + count - 1]] < threshold:
            count -= 1
        if not count:
            return -np.inf, 0

    last = order[words % 2 * slots]
    slot, depth = last % slots, 0
    for word in range(words - 1, -1, -1):
        slot, chosen[word] = trail[word, slot, 0], trail[word, slot, 1]
    for view in range(views):
        state = np.uint32(view)
        for word in range(words):
            state = following[state, effects[chosen[word], view]]
            depth = max(depth, machine.states[state, 0])
    return totals[last], depth


@compiled
def _run(
    rows: _Rows,
    parent: int,
    slot: int,
    operations: _Rows,
    steps: tuple[int, int],
    arcs: int,
    words_left: int,
) -> bool:
    """Copy a hypothesis to `slot` and run a program on it. False if no tree can follow."""
    for place in range(_ENTRIES + 2 * max(rows[parent, _HEADS], rows[parent, _HEADS + 1])):
        rows[slot, place] = rows[parent, place]
    for step in range(steps[0], steps[1]):
        code, argument = operations[step, 0], operations[step, 1]
        if NOTE <= code < OPEN:
            if arcs == CROSSING or _stays_nested(rows, slot, code, argument, arcs):
                continue
            return False
        plane = argument if code < OPEN else 0
        dependents, heads = rows[slot, _DEPENDENTS + plane], rows[slot, _HEADS + plane]
        top = _ENTRIES + 2 * (heads - 1) + plane
        waiting = _FIRST_PLACE + 2 * (dependents - 1) + plane
        before = after = _SELF  # a change of owner
        if code == NEXT_WORD:
            rows[slot, _CURRENT] = _SELF
        elif code == TAKE:
            before = waiting
            dependents -= 1
        elif code == WAIT:
            after = waiting + 2
            dependents += 1
        elif code == JOIN:
            after = waiting
        elif code == ATTACH:
            after = rows[slot, top] % _BEFORE
            if heads == 0 or after == _SELF:
                return False
        elif code == DROP:
            heads -= 1
        elif code == OFFER:
            rows[slot, top + 2] = rows[slot, _CURRENT]
            heads += 1
        elif code == BE_ROOT:
            after, rows[slot, _ROOTED] = _ROOT, True
        elif code == NO_HEADS:
            if heads:
                return False
        elif code == STAY_ROOTED:
            if words_left and rows[slot, _ROOTED] and not _has_owner(rows, slot, _ROOT):
                return False
        elif code == OPEN:
            for level in range(argument):
                rows[slot, top + 2 + 2 * level] = _UNNAMED
            heads, dependents = heads + argument, dependents + argument
        elif code == CLOSE:
            for level in range(argument):
                if rows[slot, top - 2 * level] == _UNNAMED:
                    return False
            heads -= argument
        else:
            if rows[slot, top] == _UNNAMED:
                rows[slot, top] = argument
                dependents -= 1
            # Naming a node takes a word, and the last word names none.
            if rows[slot, top] != argument or dependents >= words_left:
                return False
        rows[slot, _DEPENDENTS + plane], rows[slot, _HEADS + plane] = dependents, heads
        if before != after:
            size = _ENTRIES + 2 * max(rows[slot, _HEADS], rows[slot, _HEADS + 1])
            for place in range(_CURRENT, size):
                rows[slot, place] += (after - before) * (rows[slot, place] % _BEFORE == before)
    return True


@compiled
def _stays_nested(rows: _Rows, slot: int, code: int, plane: int, arcs: int) -> bool:
    dependents, heads = rows[slot, _DEPENDENTS + plane], rows[slot, _HEADS + plane]
    top = _ENTRIES + 2 * (heads - 1) + plane
    if code == CHECK_ROOT:
        return bool(dependents == 0)
    if heads == 0:
        return True
    if code == CHECK_ATTACH:
        return bool(dependents <= rows[slot, top] // _FILLED)
    if code == CHECK_TAKEN:
        return bool(dependents >= rows[slot, top] % _FILLED // _BEFORE)
    if code == PASS_OVER and arcs == STACKED:
        return bool(dependents > rows[slot, top] % _FILLED // _BEFORE)
    if code == PASS_OVER:
        while top >= _ENTRIES and rows[slot, top] // _FILLED == dependents:
            rows[slot, top] -= _FILLED
            top -= 2
    else:
        before = dependents - 1 if code == NOTE_WAITING and arcs == NESTED else dependents
        rows[slot, top] += before * _BEFORE + dependents * _FILLED
    return True


@compiled
def _has_owner(rows: _Rows, slot: int, owner: int) -> bool:
    found = rows[slot, _CURRENT] == owner
    for plane in range(2):
        for level in range(rows[slot, _HEADS + plane]):
            found |= rows[slot, _ENTRIES + 2 * level + plane] % _BEFORE == owner
    return bool(found)


@compiled
def _marked(mark: int, rows: _Rows, slot: int) -> int:
    """A hash of a hypothesis, by which twins are found."""
    for place in range(_ENTRIES):
        mark = _mixed(mark, rows[slot, place])
    for plane in range(2):
        for level in range(rows[slot, _HEADS + plane]):
            mark = _mixed(mark, rows[slot, _ENTRIES + 2 * level + plane])
    return mark


@compiled
def _mixed(mark: int, value: int) -> int:
    mark = (mark + int(value) + 2) * 0x2545F4914F6CDD1D
    return mark ^ (mark >> 29)


@compiled
def _sift(queue: _Rows, regrets: NDArray[np.float32], word: int, place: int, size: int) -> None:
    move = queue[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += int(regrets[word, queue[child + 1]] > regrets[word, queue[child]])
        if regrets[word, queue[child]] <= regrets[word, move]:
            break
        queue[place] = queue[child]
        place = child
    queue[place] = move
