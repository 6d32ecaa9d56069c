"""2-planar, 4-bit and 7-bit: arcs as brackets on a stack for each plane and direction.

Arcs on different stacks may cross, and so may close a cycle, which no depth shows. The views count
brackets, heads and roots; the programs refuse cycles, and crossings within a plane.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from synprobe.syntax.decoding import beam, bit_chart
from synprobe.syntax.decoding.beam import (
    ATTACH,
    BE_ROOT,
    DROP,
    JOIN,
    NEXT_WORD,
    NO_HEADS,
    OFFER,
    STAY_ROOTED,
    TAKE,
    WAIT,
)
from synprobe.syntax.decoding.grammar import Chart, Grammar, Rule, State, View
from synprobe.syntax.decoding.moves import Move
from synprobe.syntax.encodings.bits import read_bits
from synprobe.syntax.encodings.dependency import is_root_relation
from synprobe.syntax.encodings.two_planar import PLANES

_Program = list[tuple[int, int]]

# For each operation on a stack: the depth that it needs, and what it adds
_ON_DEPENDENTS = {TAKE: (1, -1), WAIT: (0, 1), JOIN: (1, 0)}
_ON_HEADS = {ATTACH: (1, 0), DROP: (1, -1), OFFER: (0, 1)}
_NO_WORD, _HEADLESS, _HEADED = range(3)


def _bits_program(move: Move) -> _Program | None:
    structure, is_root = move
    is_right, plane, is_outermost, (left, right) = read_bits(structure)
    if is_root:
        if not (is_right and is_outermost):
            return None
        own = [(NO_HEADS, plane), (BE_ROOT, 0)]
    elif is_right:
        own = [(ATTACH, plane), *[(DROP, plane)] * is_outermost]
    else:
        own = [(WAIT if is_outermost else JOIN, plane)]
    takes = [(TAKE, plane) for plane in left]
    offers = [(OFFER, plane) for plane in right]
    return [(NEXT_WORD, 0), *takes, *own, *offers, (NEXT_WORD, 0), (STAY_ROOTED, 0)]


def _two_planar_program(move: Move) -> _Program | None:
    """A label ends the word before it, then starts its own."""
    structure, is_root = move
    waits, offers, takes, attaches = (
        [plane for plane, symbol in enumerate(symbols) for _ in range(structure.count(symbol))]
        for symbols in zip(*PLANES, strict=True)
    )
    if len(waits) > 1 or len(attaches) + is_root > 1:
        return None
    return [
        *((WAIT, plane) for plane in waits),
        *((OFFER, plane) for plane in offers),
        (NEXT_WORD, 0),
        *((TAKE, plane) for plane in takes),
        *((code, plane) for plane in attaches for code in (ATTACH, DROP)),
        *[(BE_ROOT, 0)] * is_root,
        (STAY_ROOTED, 0),
    ]


def _with_nesting(program: _Program) -> _Program:
    """The program with checks that no two arcs of one plane cross."""
    checked: _Program = []
    for code, plane in program:
        note = beam.NOTE_WAITING if (WAIT, plane) in program else beam.NOTE
        steps = {
            TAKE: (beam.PASS_OVER, TAKE),
            JOIN: (beam.PASS_OVER, JOIN),
            ATTACH: (beam.CHECK_ATTACH, ATTACH),
            OFFER: (OFFER, note),
            NO_HEADS: (NO_HEADS, beam.CHECK_ROOT),
        }
        checked += [(step, plane) for step in steps.get(code, (code,))]
    ended = max((i + 1 for i, (code, _) in enumerate(checked) if code in (TAKE, DROP)), default=0)
    checked[ended:ended] = [(beam.CHECK_TAKEN, p) for p in (0, 1) if (TAKE, p) in program]
    return checked


def _count(
    program: _Program, changes: dict[int, tuple[int, int]], planes: tuple[int, ...]
) -> tuple[int, int]:
    """The depth that a program needs of these stacks together, and what it adds to them."""
    needed = added = 0
    for code, plane in program:
        if code in changes and plane in planes:
            needed = max(needed, changes[code][0] - added)
            added += changes[code][1]
    return needed, added


def _count_step(state: State, effect: tuple[int, int]) -> State | None:
    needed, added = effect
    return (state[0] + added,) if state[0] >= needed else None


def _head_effect(program: _Program) -> tuple[int, ...]:
    start = program.index((NEXT_WORD, 0))
    before, after = ({code for code, _ in part} for part in (program[:start], program[start:]))
    return (
        *_count(program, _ON_HEADS, (0, 1)),
        bool(before),
        WAIT in before,
        OFFER in before,
        BE_ROOT in after,
        bool(after & {ATTACH, WAIT, JOIN, BE_ROOT}),
    )


def _head_step(state: State, effect: tuple[int, ...]) -> State | None:
    """Each word has one head, and one is the root. Words after the root must descend from it, so
    some head must be waiting. `headed` is for the latest word."""
    depth, rooted, headed = state
    needed, added, ends_previous, previous_waits, previous_offers, is_root, has_head = effect
    if depth < needed or (is_root and rooted) or (rooted and not (depth or previous_offers)):
        return None
    if previous_waits != (headed == _HEADLESS) or (ends_previous and headed == _NO_WORD):
        return None
    return depth + added, rooted or is_root, _HEADED if has_head else _HEADLESS


def _rule(move: Move, program_of: Callable[[Move], _Program | None], planes: int) -> Rule | None:
    if (program := program_of(move)) is None:
        return None
    counts = [_count(program, _ON_DEPENDENTS, (0,))]
    if planes == 2:
        counts += [_count(program, changes, (1,)) for changes in (_ON_DEPENDENTS, _ON_HEADS)]
    effects = _head_effect(program), *counts
    return Rule(effects, tuple(effect[1] for effect in effects), _with_nesting(program))


def _projective_chart(moves: Sequence[Move]) -> Chart:
    numbers = np.full((3, 2, 2, 2), -1, np.int32)
    for number, (structure, is_root) in enumerate(moves):
        is_right, plane, is_outermost, (left, right) = read_bits(structure)
        if not any([plane, *left, *right]):
            side = bit_chart.ROOT if is_root else int(is_right)
            numbers[side, int(is_outermost), len(left), len(right)] = number
    return lambda scores, chosen: bit_chart.best_projective(scores, numbers, chosen)


def _grammar(program_of: Callable[[Move], _Program | None], planes: int) -> Grammar:
    heads = View((0, False, _NO_WORD), _head_step, end=(0, True, _HEADED))
    return Grammar(
        roles=(str, is_root_relation),
        rule=partial(_rule, program_of=program_of, planes=planes),
        views=(heads, *[View((0,), _count_step, end=(0,))] * (2 * planes - 1)),
        depth=16,
        width=16,
    )


TWO_PLANAR = _grammar(_two_planar_program, planes=2)
# No bit says that arcs cross, so a probe cannot make it unlikely, and most crossings that its
# labels allow are errors. The cost was chosen on the dev splits of Welsh-CCG and Greek-Perseus.
FOUR_BIT = replace(
    _grammar(_bits_program, planes=1),
    crossing_cost=12.0,
    chart=_projective_chart,
    chart_is_complete=True,
)
# Its arcs cross in a plane only in the rare trees that would need a third.
SEVEN_BIT = replace(_grammar(_bits_program, planes=2), crossing_cost=inf, chart=_projective_chart)
