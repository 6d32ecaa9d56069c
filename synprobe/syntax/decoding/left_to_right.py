"""The best labels under a grammar: how deep and how wide to search each sentence."""

from functools import lru_cache
from math import inf

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.decoding import beam
from synprobe.syntax.decoding.grammar import Grammar, Machine, machine_of
from synprobe.syntax.decoding.heads import Found, Spans, split_labels
from synprobe.syntax.decoding.moves import Moves
from synprobe.syntax.encodings.base import Classes, Scores

MAX_DEPTH = 256
# How far behind the best a hypothesis may fall: in nats, or if that is more, in mean leads of a
# word's favourite move. A probe that is very sure needs the second.
MARGIN_NATS, MARGIN_LEADS = 3.0, 2.5
MAX_WIDTH = 2048
PROVED_WORDS = 8  # up to this length, a second search rules out any better tree


def best_labels(grammar: Grammar, classes: Classes, scores: Scores, spans: Spans) -> Found:
    """Each sentence's labels, or None where the known ones make no tree."""
    searcher = _searcher(grammar, tuple(map(tuple, classes)))
    if not searcher.moves.keys:
        return [None] * len(spans)
    totals = searcher.moves.scores(scores)
    favourites = totals.argmax(1)
    chosen = np.zeros(len(totals), np.int32)
    found = [
        searcher.solve(totals[start:stop], favourites[start:stop], chosen[start:stop])
        for start, stop in spans
    ]
    return split_labels(searcher.moves.labels(scores, chosen), spans, found)


class _Searcher:
    def __init__(self, grammar: Grammar, classes: Classes) -> None:
        self._grammar = grammar
        self.moves = Moves(classes, grammar.roles, grammar.rule)
        self._rules = [rule for move in self.moves.keys if (rule := grammar.rule(move))]
        self._changes = np.array([rule.changes for rule in self._rules])
        self._spare_room = max((len(rule.program) for rule in self._rules), default=0)
        self._machines: dict[int, Machine] = {}

    def solve(
        self, scores: NDArray[np.float32], favourites: NDArray[np.int64], chosen: NDArray[np.int32]
    ) -> bool:
        """Write one sentence's moves to `chosen`. `favourites` are its words' best.

        A limit on depth keeps the time linear. It doubles while the best tree comes near it.
        """
        limit, best, depth = self._grammar.depth, -inf, 0
        favoured = beam.favoured_depth(favourites, self._changes)
        while limit < MAX_DEPTH and _is_near(favoured, limit):
            limit *= 2
        while True:
            total, reached = self._search(scores, limit, best, chosen)
            if total > best:
                best, depth = total, reached
            if limit >= MAX_DEPTH or (best > -inf and not _is_near(depth, limit)):
                return best > -inf
            limit *= 2

    def _search(
        self, scores: NDArray[np.float32], limit: int, floor: float, chosen: NDArray[np.int32]
    ) -> tuple[float, int]:
        if limit not in self._machines:
            self._machines[limit] = machine_of(self._grammar.views, self._rules, limit)
        machine, width = self._machines[limit], self._grammar.width
        to_end = beam.regrets_to_end(scores, machine)
        given = scores, to_end, machine, limit + self._spare_room
        if width == 1:
            return beam.search(*given, width, inf, floor, chosen)
        margin = max(MARGIN_NATS, MARGIN_LEADS * beam.mean_lead(scores))
        found = beam.search(*given, width, margin, floor, chosen)
        if len(scores) <= PROVED_WORDS:
            return max(found, beam.search(*given, MAX_WIDTH, inf, max(floor, found[0]), chosen))
        while found[0] == floor == -inf and width < MAX_WIDTH // 8:  # all ran into dead ends
            width *= 4
            found = beam.search(*given, width, inf, floor, chosen)
        return found


def _is_near(depth: int, limit: int) -> bool:
    return 4 * depth > 3 * limit


_searcher = lru_cache(maxsize=32)(_Searcher)
