"""Encodings whose trees one stack's depth and a few flags describe, so that Viterbi is exact."""

from collections.abc import Hashable

from synprobe.syntax.decoding.grammar import FINISHED, Grammar, Rule, State, View
from synprobe.syntax.decoding.moves import Move
from synprobe.syntax.encodings.dependency import is_root_relation

# How often the root's left and right dependents may take turns in a binary tree. Encoding makes
# them take turns once, so every dependency tree stays within it.
_MAX_TURNS = 8


def _arc_hybrid_rule(move: Move) -> Rule:
    structure, is_root = move
    pops = structure.split("_")[1:]
    effect = len(pops), pops[-1:] == ["LA"], "LA" not in pops, is_root
    return Rule((effect,), (1 - len(pops),))


def _arc_hybrid_step(state: State, effect: tuple[int, bool, bool, bool]) -> State | None:
    """The root is shifted onto an empty stack, and stays there until the last transition."""
    depth, holds_root = state
    pops, ends_leftward, all_rightward, is_root = effect
    if (is_root and depth) or pops > depth + 1:
        return None
    if pops <= depth:
        return depth + 1 - pops, holds_root or is_root
    if holds_root or is_root:
        return FINISHED if all_rightward else None
    return (0, False) if ends_leftward else None


def _tetratagging_rule(move: Move) -> Rule | None:
    """A left child is a real node, which has a category; the last word has no node to name."""
    sides, has_category, _ = move
    return None if sides[1:] == ("" if has_category else "L") else _sides_rule(sides, sides)


def _sides_rule(sides: str, effect: Hashable) -> Rule:
    return Rule((effect,), (sides.count("L") - sides.count("r"),))


def _sides_step(state: State, sides: str) -> State | None:
    """The depth counts spines: chains of right children that await their last leaf."""
    depth = state[0] - (sides[0] == "r")
    if len(sides) == 1:
        return FINISHED if depth == 0 else None
    if sides[1] == "L":
        return (depth + 1,) if depth >= 0 else None
    return (depth,) if depth > 0 else None


def _hexatagging_step(state: State, move: Move) -> State | None:
    """Every node above the root must point at it. Before the root, `path` counts the spines at the
    bottom of the stack whose nodes all point right; after it, the spines up to the root's."""
    depth, rooted, path = state
    structure, is_root = move
    after = _sides_step(state, structure)
    if after is None or (is_root and (rooted or path < depth)):
        return None
    if after == FINISHED:
        return after if rooted or is_root else None
    points_right = structure[2] == ">"
    if is_root or (rooted and structure[0] == "r" and path == depth):
        return None if points_right else (after[0], True, after[0])
    if rooted:
        return after[0], True, path
    below = after[0] - 1
    extends = points_right and path >= below + (structure[1] == "R")
    return after[0], False, min(after[0] if extends else min(path, below), _MAX_TURNS)


ARC_HYBRID = Grammar(
    roles=(str, is_root_relation),
    rule=_arc_hybrid_rule,
    views=(View((0, False), _arc_hybrid_step),),
    depth=64,
)
HEXATAGGING = Grammar(
    roles=(str, is_root_relation),
    rule=lambda move: _sides_rule(move[0], move),
    views=(View((0, False, 0), _hexatagging_step),),
    depth=32,
)
TETRATAGGING = Grammar(
    roles=(str, bool, lambda chain: None),
    rule=_tetratagging_rule,
    views=(View((0,), _sides_step),),
    depth=64,
)
