"""What the beam holds after each word, and the measures of Hale et al. (2018) on it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from synprobe.probe.features import FeatureSource, Text
from synprobe.probe.nap.data import sentence_ids
from synprobe.probe.nap.parsing import search_split
from synprobe.probe.nap.search import Beam, Derivation
from synprobe.probe.nap.trained import NapProbe
from synprobe.syntax.transitions import REDUCE, SHIFT, Action

Actions = tuple[Action, ...]


class Hypothesis(NamedTuple):
    actions: Actions
    probability: float  # its share of the beam


@dataclass(frozen=True, kw_only=True)
class WordBeam:
    """The beam once a word's last token is shifted. After a search got stuck, it is empty."""

    hypotheses: list[Hypothesis]  # the likeliest first
    surprisal: float | None = None  # bits by which its mass fell over this word
    entropy: float | None = None  # bits
    revised: bool | None = None  # whether its best parse does not continue the previous best
    opened: int | None = None  # by its best parse, since the previous word
    closed: int | None = None
    rare_tokens: int  # that the probe's token head does not know

    def share_of(self, start: Actions) -> float:
        """The probability of the hypotheses that agree with these first actions."""
        return sum(p for own, p in self.hypotheses if own[: len(start)] == start[: len(own)])


class SentenceBeams(NamedTuple):
    words: list[WordBeam]
    final: Actions | None  # the best derivation that reached the end


def word_beams(
    probe: NapProbe, vectors: FeatureSource, text: Text, beam: Beam
) -> list[SentenceBeams]:
    """Hypotheses are ranked jointly with their tokens, or their mass would be no probability of
    the words."""
    searcher, ids, found = probe.searcher(), sentence_ids(text), {}
    stops = np.split(text.alignment.words[:, 2], text.alignment.first_words[1:])
    beam, memory = replace(beam, joint=True), probe.resources.memory
    for number, pools in search_split(
        searcher, searcher.pools, probe.scaled(vectors), text, beam, memory=memory
    ):
        spelling = np.array([probe.vocabulary.spelling_bits(id_) for id_ in ids[number].tolist()])
        names, last = probe.vocabulary.actions, pools[-1]
        found[number] = SentenceBeams(
            [*_measured(pools, stops[number].tolist(), spelling, names)],
            tuple(names[action] for action in last[0].actions) if last else None,
        )
    return [found[number] for number in sorted(found)]


def _measured(
    pools: Sequence[Sequence[Derivation]],
    stops: Sequence[int],
    spelling: np.ndarray,
    names: Sequence[Action],
) -> Iterator[WordBeam]:
    """`pools[n]` has shifted n tokens, and `stops` are the tokens shifted after each word."""
    mass_before, best_before = 0.0, Actions()
    for start, stop in zip([0, *stops], stops, strict=False):
        rare = int(np.count_nonzero(spelling[start:stop]))
        if not pools[stop]:
            yield WordBeam(hypotheses=[], rare_tokens=rare)
            continue
        scores = np.array([derivation.score for derivation in pools[stop]])
        mass = float(np.logaddexp.reduce(scores))
        shares = np.exp(scores - mass)
        derivations = [tuple(names[a] for a in derivation.actions) for derivation in pools[stop]]
        best = derivations[0]
        after_shifts = [0, *(place + 1 for place, action in enumerate(best) if action == SHIFT)]
        recent = best[after_shifts[start] :]
        yield WordBeam(
            hypotheses=[*map(Hypothesis, derivations, shares.tolist())],
            surprisal=(mass_before - mass) / math.log(2) + float(spelling[start:stop].sum()),
            entropy=float(shares @ (mass - scores)) / math.log(2),
            revised=best[: len(best_before)] != best_before,
            opened=sum(action.kind == "NT" for action in recent),
            closed=recent.count(REDUCE),
            rare_tokens=rare,
        )
        mass_before, best_before = mass, best


class GardenPath(NamedTuple):
    """A choice that the beam made, and then undid."""

    word: int  # at which it was undone
    taken: list[float]  # the share of the beam that made it, after each word
    other: list[float]  # and the share that chose as the new best parse did


def garden_path(words: Sequence[WordBeam]) -> GardenPath | None:
    """Of the revisions, the clearest: its first choice led by much, and was then left for good."""
    paths = []
    for place in (place for place, word in enumerate(words) if word.revised):
        old, new = (word.hypotheses[0].actions for word in words[place - 1 : place + 1])
        fork = next(n for n, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
        shares = ([word.share_of(side[: fork + 1]) for word in words] for side in (old, new))
        paths.append(GardenPath(place, *shares))

    def clarity(path: GardenPath) -> tuple[bool, float]:
        ahead = np.subtract(path.taken, path.other)
        before, after = ahead[: path.word].clip(min=0).sum(), -ahead[path.word :].mean()
        return bool(ahead[-1] < 0), float(before * after)

    return max(paths, key=clarity, default=None)
