"""Scores as per-sentence counts, which add up and can be resampled."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.trees import Bracket, ConstituentTree, DependencyTree, TreeKind

BOOTSTRAP_SAMPLES = 2_000
# With fewer, a percentile interval is far too narrow; with one, it has no width at all.
FEWEST_SENTENCES = 20
UUAS = "UUAS (without punctuation)"
_CONTENT_RELATIONS = frozenset(
    {"acl", "advcl", "advmod", "amod", "appos", "ccomp", "compound", "conj", "csubj", "dep"}
    | {"discourse", "dislocated", "expl", "fixed", "flat", "goeswith", "iobj", "list", "nmod"}
    | {"nsubj", "nummod", "obj", "obl", "orphan", "parataxis", "reparandum", "root", "vocative"}
    | {"xcomp"}
)


@dataclass(frozen=True)
class Counts:
    rows: NDArray[np.int64]  # [sentences, 3]: matched, gold, predicted

    @classmethod
    def of(cls, rows: Iterable[Sequence[int]]) -> Self:
        return cls(np.array(list(rows), dtype=np.int64).reshape(-1, 3))

    @property
    def precision(self) -> float:
        return float(100 * self.rows[:, 0].sum() / max(self.rows[:, 2].sum(), 1))

    @property
    def recall(self) -> float:
        return float(100 * self.rows[:, 0].sum() / max(self.rows[:, 1].sum(), 1))

    @property
    def f1(self) -> float:
        """Also LAS and UAS, where as many arcs are predicted as there are gold ones."""
        return float(_f1(self.rows.sum(axis=0)))

    def resampled(self, draw: int = 0) -> NDArray[np.float64]:
        """The score on bootstrap samples of sentences. Counts of equal length get the same ones."""
        rows = self.rows.astype(np.float64)
        return _f1(np.concatenate([part @ rows for part in _samples(len(rows), draw)]))

    @property
    def can_be_resampled(self) -> bool:
        """Whether enough sentences hold something to score."""
        return bool(np.count_nonzero(self.rows[:, 1]) >= FEWEST_SENTENCES)

    def interval(self) -> tuple[float, float] | None:
        """The 95% percentile interval, or None for too few sentences."""
        return percentile_interval(self.resampled()) if self.can_be_resampled else None


class Difference(NamedTuple):
    """Too few sentences give neither an interval nor p."""

    difference: float
    ci: tuple[float, float] | None
    p: float | None


def paired_test(first: Sequence[Counts], second: Sequence[Counts], draws: int = 1) -> Difference:
    """First minus second, each the mean of its seeds. p is two-sided: the share of samples
    that lie as far from the difference as that lies from zero."""
    return contrast_test([first], [second], draws)


def contrast_test(
    added: Sequence[Sequence[Counts]], subtracted: Sequence[Sequence[Counts]], draws: int = 1
) -> Difference:
    """The paired test of a sum of scores. Two gaps, a - b and c - d, differ by a + d - b - c."""

    def gap(score: Callable[[Counts], Any]) -> Any:
        plus, minus = (
            sum(np.mean([*map(score, seeds)], axis=0) for seeds in side)
            for side in (added, subtracted)
        )
        return plus - minus

    observed = float(gap(lambda counts: counts.f1))
    if not added[0][0].can_be_resampled:
        return Difference(observed, None, None)
    gaps = np.concatenate([gap(partial(Counts.resampled, draw=draw)) for draw in range(draws)])
    return difference_of(observed, gaps)


def difference_of(observed: float, gaps: NDArray[np.float64]) -> Difference:
    """From a difference, and its values on bootstrap samples."""
    extreme = np.count_nonzero(np.abs(gaps - observed) >= abs(observed))
    return Difference(observed, percentile_interval(gaps), float(extreme + 1) / (len(gaps) + 1))


def is_floor(p: float, draws: int = 1) -> bool:
    """Whether no sample was as extreme, so that p is only known to lie under 1 / samples."""
    return p < 1 / (draws * BOOTSTRAP_SAMPLES)


@lru_cache(maxsize=2)
def _samples(sentences: int, draw: int) -> list[NDArray[np.uint8]]:
    """How often each sample holds each sentence; in parts, so that no product is large."""
    generator = np.random.default_rng(draw)
    weights = np.empty((BOOTSTRAP_SAMPLES, sentences), dtype=np.uint8)
    for row in weights:
        row[:] = np.bincount(generator.integers(sentences, size=sentences), minlength=sentences)
    return np.array_split(weights, 40)


def percentile_interval(samples: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)


def _f1(totals: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(200 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1))


@lru_cache(maxsize=4096)
def universal(relation: str) -> str:
    return relation.partition(":")[0]


def attachment_counts(
    gold: Sequence[DependencyTree], predicted: Sequence[DependencyTree]
) -> dict[str, Counts]:
    """LAS, UAS and CLAS as in the CoNLL 2018 shared task."""
    las, uas, clas = [], [], []
    for truth, guess in zip(gold, predicted, strict=True):
        words = len(truth.heads)
        true_relations = list(map(universal, truth.relations))
        guessed_relations = list(map(universal, guess.relations))
        attached = [word for word in range(words) if truth.heads[word] == guess.heads[word]]
        right = [true_relations[w] for w in attached if true_relations[w] == guessed_relations[w]]
        las.append((len(right), words, words))
        uas.append((len(attached), words, words))
        clas.append(
            [
                sum(map(_CONTENT_RELATIONS.__contains__, relations))
                for relations in (right, true_relations, guessed_relations)
            ]
        )
    return {"LAS": Counts.of(las), "UAS": Counts.of(uas), "CLAS": Counts.of(clas)}


@lru_cache(maxsize=4096)
def is_punctuation(relation: str) -> bool:
    return universal(relation).lower() in ("punct", "p")


def undirected_counts(
    gold: Sequence[DependencyTree], predicted: Sequence[DependencyTree] | None
) -> Counts:
    """UUAS: the gold edges found, punctuation aside. Without `predicted`, by a chain of words."""
    rows = []
    for number, truth in enumerate(gold):
        wanted = undirected_edges(truth, truth)
        chain = {*pairwise(_unpunctuated(truth))}
        found = undirected_edges(predicted[number], truth) if predicted else chain
        rows.append((len(wanted & found), len(wanted), len(wanted)))
    return Counts.of(rows)


def _unpunctuated(gold: DependencyTree) -> list[int]:
    return [word for word, name in enumerate(gold.relations, start=1) if not is_punctuation(name)]


def undirected_edges(tree: DependencyTree, gold: DependencyTree) -> set[tuple[int, int]]:
    """Each word with its lowest ancestor, among those that are no punctuation in `gold`."""
    heads, kept = tree.heads, {*_unpunctuated(gold)}
    edges = set()
    for word in kept:
        head = heads[word - 1]
        while head and head not in kept:
            head = heads[head - 1]
        if head:
            edges.add((min(word, head), max(word, head)))
    return edges


@dataclass(frozen=True, kw_only=True)
class _Convention:
    deleted_labels: tuple[str, ...] = ()
    deleted_tags: tuple[str, ...] = ()
    equated: tuple[tuple[str, str], ...] = ()


_CONVENTIONS = {
    "evalb": _Convention(),
    "collins": _Convention(
        deleted_labels=("TOP",),
        deleted_tags=(",", ":", ".", "``", "''", "PU"),
        equated=(("PRT", "ADVP"),),
    ),
    "spmrl": _Convention(deleted_labels=("TOP", "ROOT", "S1", "VROOT")),
}


def scored_brackets(
    tree: ConstituentTree, tags: Sequence[str], convention: str
) -> Counter[Bracket]:
    """The brackets that count. `tags` are the gold ones, so both trees lose the same words."""
    rules = _CONVENTIONS[convention]
    kept_before = [0, *accumulate(int(tag not in rules.deleted_tags) for tag in tags)]
    renamed = dict(rules.equated)
    return Counter(
        Bracket(renamed.get(label, label), kept_before[start], kept_before[stop])
        for label, start, stop in tree.brackets
        if label not in rules.deleted_labels and kept_before[start] < kept_before[stop]
    )


def bracket_counts(
    gold: Sequence[ConstituentTree], predicted: Sequence[ConstituentTree], convention: str
) -> Counts:
    rows = []
    for truth, guess in zip(gold, predicted, strict=True):
        wanted = scored_brackets(truth, truth.tags, convention)
        found = scored_brackets(guess, truth.tags, convention)
        rows.append(((wanted & found).total(), wanted.total(), found.total()))
    return Counts.of(rows)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    headline: Counts
    scores: dict[str, float]


def evaluate(
    kind: TreeKind, gold: Sequence[Any], predicted: Sequence[Any], convention: str
) -> Evaluation:
    if kind == "dependencies":
        counts = attachment_counts(gold, predicted)
        return Evaluation(headline=counts["LAS"], scores={k: c.f1 for k, c in counts.items()})
    found = bracket_counts(gold, predicted, convention)
    scores = {"precision": found.precision, "recall": found.recall, "F1": found.f1}
    return Evaluation(headline=found, scores=scores)


def metric_name(kind: TreeKind, convention: str) -> str:
    return "LAS (CoNLL 2018)" if kind == "dependencies" else f"F1 ({convention})"


def error_reduction(baseline: float, score: float) -> float | None:
    """The share of the baseline's errors that are gone; None if it made none."""
    return 100 * (score - baseline) / (100 - baseline) if baseline < 100 else None
