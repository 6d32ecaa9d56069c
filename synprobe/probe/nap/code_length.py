"""The bits that a probe needs to send a tree and its tokens, one gold action after another.

Every strategy sends the same pairs, so lengths compare across strategies. For that the code must
be complete: what training never saw is spelled out, and nothing is left unpaid.
"""

import math
from collections.abc import Sequence

from synprobe.syntax.transitions import Action

_ESCAPE = 2**-12  # set aside at each step for an action that training never saw


def action_spelling_bits(actions: Sequence[Action], known: Sequence[Action]) -> float:
    """What the actions cost beyond the network's probabilities of the known ones."""
    seen = {*known}
    unseen = [action for action in actions if action not in seen]
    bits = -math.log2(1 - _ESCAPE) * (len(actions) - len(unseen))
    for _, label, n in unseen:
        labels = {action.label for action in known if action.kind == "NT"}
        letters = 0 if label in labels else 8 * (len(label.encode()) + 1)
        bits += -math.log2(_ESCAPE) + math.log2(len(labels) + 1) + letters + _number_bits(n, 0)
    return bits


def token_spelling_bits(token: int, largest_known: int) -> int:
    """The network says only that a token is rare, so its id follows."""
    return _number_bits(token, largest_known.bit_length())


def _number_bits(number: int, order: int) -> int:
    """Exponential Golomb coding, which has a code for any number and favours those of `order`
    binary digits at most."""
    return 2 * ((number >> order) + 1).bit_length() - 1 + order
