"""Parse a split with a trained probe."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from synprobe.probe.features import FeatureSource
from synprobe.probe.nap.data import Examples, TokenSplit
from synprobe.probe.nap.search import Beam, Derivation, Searcher
from synprobe.syntax.transitions import brackets_from_actions, complete_brackets
from synprobe.syntax.trees import Bracket, ConstituentTree

# Hypotheses in one batch of sentences: enough to hide the cost of launching each kernel.
_CPU_HYPOTHESES = 2_048
_GPU_HYPOTHESES = 131_072
_MOST_SENTENCES = 256

_Job = Sequence[tuple[int, Tensor]]


@dataclass(frozen=True, kw_only=True)
class Parses:
    trees: list[ConstituentTree]  # in the treebank's order
    failed: int  # without masks: no final hypothesis was a tree
    completed: int  # with masks: the search got stuck, and its best prefix was closed by rule


def parse_split(
    searcher: Searcher,
    source: FeatureSource,
    split: TokenSplit,
    examples: Examples,
    beam: Beam,
    advance: Callable[[int], Any],
) -> Parses:
    def search(job: _Job) -> list[tuple[int, list[Derivation]]]:
        numbers, rows = zip(*job, strict=True)
        found = searcher.search(rows, [examples[number].tokens for number in numbers], beam)
        return list(zip(numbers, found, strict=True))

    trees = {}
    failed = completed = 0
    hypotheses = _CPU_HYPOTHESES if searcher.hardware.is_cpu else _GPU_HYPOTHESES
    jobs = _jobs(source, examples, max(1, min(hypotheses // beam.size, _MOST_SENTENCES)))
    with closing(searcher.hardware.map(search, jobs)) as searched:
        for job in searched:
            for number, derivations in job:
                gold = split.trees[number]
                brackets = _best_tree(searcher, derivations, len(gold.leaves))
                if brackets is None and searcher.grammar:
                    completed += 1
                    actions = [searcher.vocabulary.actions[a] for a in derivations[0].actions]
                    top = searcher.vocabulary.top_label
                    brackets = complete_brackets(actions, len(gold.leaves), top)
                failed += brackets is None
                trees[number] = replace(gold, brackets=brackets or ())
                advance(len(gold.leaves))
    return Parses(
        trees=[trees[number] for number in split.trees], failed=failed, completed=completed
    )


def _jobs(source: FeatureSource, examples: Examples, size: int) -> Iterator[_Job]:
    """Sentences of like length, since that is how a source orders them."""
    for group in source.in_order():
        kept = [(number, rows) for number, rows in group if number in examples]
        for first in range(0, len(kept), size):
            yield kept[first : first + size]


def _best_tree(
    searcher: Searcher, derivations: Sequence[Derivation], leaves: int
) -> tuple[Bracket, ...] | None:
    for derivation in derivations:
        actions = [searcher.vocabulary.actions[number] for number in derivation.actions]
        if derivation.finished and (brackets := brackets_from_actions(actions, leaves)):
            return brackets
    return None
