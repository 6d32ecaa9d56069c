"""The best labels under a grammar: which searches a sentence gets, how deep and how wide."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from math import inf

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.decoding import beam
from synprobe.syntax.decoding.grammar import Grammar, Machine, machine_of
from synprobe.syntax.decoding.heads import Found, Spans, split_labels
from synprobe.syntax.decoding.moves import Moves
from synprobe.syntax.encodings.base import Classes, Scores

CHART_WORDS = 100  # a chart's time is cubic, so longer sentences get none
PROVED_WORDS = 8  # up to this length, a second beam rules out any better tree
MAX_DEPTH = 256
MAX_WIDTH = 2048
# How far behind the best a hypothesis may fall: in nats, or if that is more, in mean leads of a
# word's favourite move. A probe that is very sure needs the second.
MARGIN_NATS, MARGIN_LEADS = 3.0, 2.5
# If every hypothesis runs into a dead end: the arcs, and factors of width and margin, to try next
_RETRIES = ((beam.STACKED, 2, 1.5), (beam.CROSSING, 2, 1.5), (beam.CROSSING, 8, inf))
_NO_REGRET = -1e-6


def best_labels(grammar: Grammar, classes: Classes, scores: Scores, spans: Spans) -> Found:
    """Each sentence's labels, or None where the known ones make no tree."""
    searcher = _searcher(grammar, tuple(map(tuple, classes)))
    if not searcher.moves.keys:
        return [None] * len(spans)
    regrets = searcher.moves.scores(scores)
    favourites = regrets.argmax(1)
    regrets -= np.nan_to_num(regrets[np.arange(len(regrets)), favourites, None], neginf=0)
    chosen = np.zeros(len(regrets), np.int32)
    found = [
        searcher.solve(regrets[start:stop], favourites[start:stop], chosen[start:stop])
        for start, stop in spans
    ]
    return split_labels(searcher.moves.labels(scores, chosen), spans, found)


@dataclass
class _Sentence:
    regrets: NDArray[np.float32]  # [words, moves]: how far each falls short of its word's best
    chosen: NDArray[np.int32]  # the best moves so far
    limit: int  # on the depth of stacks
    to_end: dict[int, NDArray[np.float64]] = field(default_factory=dict)  # by limit


class _Searcher:
    def __init__(self, grammar: Grammar, classes: Classes) -> None:
        self._grammar = grammar
        self.moves = Moves(classes, grammar.roles, grammar.rule)
        self._rules = [rule for move in self.moves.keys if (rule := grammar.rule(move))]
        self._chart = grammar.chart and grammar.chart(self.moves.keys)
        self._changes = np.array([rule.changes for rule in self._rules])
        self._spare_room = max((len(rule.program) for rule in self._rules), default=0)
        self._machines: dict[int, Machine] = {}

    def solve(
        self, regrets: NDArray[np.float32], favourites: NDArray[np.int64], chosen: NDArray[np.int32]
    ) -> bool:
        """Write one sentence's moves to `chosen`, if they can make a tree."""
        grammar = self._grammar
        sentence = _Sentence(regrets, chosen, grammar.depth)
        favoured = beam.favoured_depth(favourites, self._changes)
        while sentence.limit < MAX_DEPTH and _is_near(favoured, sentence.limit):
            sentence.limit *= 2
        is_short = len(regrets) <= CHART_WORDS
        chart = self._chart if is_short else None
        best = chart(regrets, chosen) if chart else -inf
        if not (chart and grammar.chart_is_complete):
            best = self._improve(sentence, best, beam.NESTED if is_short else beam.STACKED)
        if grammar.crossing_cost is not None and best < _NO_REGRET:
            floor = best if best == -inf else min(best + grammar.crossing_cost, _NO_REGRET)
            best = self._improve(sentence, floor, beam.CROSSING)
        return best > -inf

    def _improve(self, sentence: _Sentence, best: float, arcs: int) -> float:
        """The total of a tree above `best`, or else `best`. The limit on depth keeps the time
        linear, and doubles while the best tree comes near it."""
        while True:
            total, depth = self._search(sentence, best, arcs)
            best = max(best, total)
            if sentence.limit >= MAX_DEPTH or not _is_near(depth, sentence.limit):
                return best
            sentence.limit *= 2

    def _search(self, sentence: _Sentence, floor: float, arcs: int) -> tuple[float, int]:
        regrets, limit, width = sentence.regrets, sentence.limit, self._grammar.width
        if limit not in self._machines:
            self._machines[limit] = machine_of(self._grammar.views, self._rules, limit)
        machine = self._machines[limit]
        if limit not in sentence.to_end:
            sentence.to_end = {limit: beam.regrets_to_end(regrets, machine)}
        to_end = sentence.to_end[limit]
        if (bound := min(to_end[0, : len(self._grammar.views)].tolist())) <= floor:
            return -inf, limit if bound == -inf else 0  # with no tree at all, try deeper stacks
        room = limit + self._spare_room
        search = partial(beam.search, regrets, to_end, machine, room, sentence.chosen)
        if width == 1:
            return search(arcs, width, inf, floor)
        margin = max(MARGIN_NATS, MARGIN_LEADS * beam.mean_lead(regrets))
        found = search(arcs, width, margin, floor)
        if len(regrets) <= PROVED_WORDS:
            return max(found, search(arcs, MAX_WIDTH, inf, max(floor, found[0])))
        for arcs, wider, looser in _RETRIES:
            if found[0] == floor == -inf:
                found = search(arcs, wider * width, looser * margin, floor)
        return found


def _is_near(depth: int, limit: int) -> bool:
    return 4 * depth > 3 * limit


_searcher = lru_cache(maxsize=32)(_Searcher)
