"""Parse a split with a trained probe."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from torch import Tensor

from synprobe.batching import batches
from synprobe.probe.features import FeatureSource, Text
from synprobe.probe.nap.data import sentence_ids
from synprobe.probe.nap.memory import DEVICE_FACTOR, SEARCH_BYTES
from synprobe.probe.nap.search import Beam, Derivation, Searcher
from synprobe.store.alignment import Indices
from synprobe.syntax.token_trees import bare_tree
from synprobe.syntax.transitions import brackets_from_actions, complete_brackets
from synprobe.syntax.trees import Bracket, ConstituentTree

_Job = Sequence[tuple[int, Tensor]]
_Found = TypeVar("_Found")


@dataclass(frozen=True, kw_only=True)
class Parses:
    trees: list[ConstituentTree]  # in the treebank's order
    failed: int  # without masks: no final hypothesis was a tree
    completed: int  # with masks: the search got stuck, and its best prefix was closed by rule


def parse_split(
    searcher: Searcher,
    source: FeatureSource,
    text: Text,
    beam: Beam,
    advance: Callable[[int], Any],
    *,
    memory: int,
) -> Parses:
    ids, vocabulary, trees = sentence_ids(text), searcher.vocabulary, {}
    failed = completed = 0
    for number, found in search_split(searcher, searcher.search, source, text, beam, memory=memory):
        tree = bare_tree([text.tokens.pieces[id_] for id_ in ids[number].tolist()])
        brackets = _best_tree(searcher, found, len(tree.leaves))
        if brackets is None and searcher.grammar:
            completed += 1
            actions = [vocabulary.actions[action] for action in found[0].actions]
            brackets = complete_brackets(actions, len(tree.leaves), vocabulary.top_label)
        failed += brackets is None
        trees[number] = replace(tree, brackets=brackets or ())
        advance(len(tree.leaves))
    return Parses(trees=[trees[n] for n in sorted(trees)], failed=failed, completed=completed)


def search_split(
    searcher: Searcher,
    search: Callable[[Sequence[Tensor], Sequence[Indices], Beam], list[_Found]],
    source: FeatureSource,
    text: Text,
    beam: Beam,
    *,
    memory: int,
) -> Iterator[tuple[int, _Found]]:
    """What `search`, one of the searcher's methods, finds for each sentence, by its number.
    Searches run side by side as far as `memory` allows."""
    ids = sentence_ids(text)

    def work(job: _Job) -> list[tuple[int, _Found]]:
        numbers, rows = zip(*job, strict=True)
        found = search(rows, [searcher.vocabulary.token_numbers(ids[n]) for n in numbers], beam)
        return list(zip(numbers, found, strict=True))

    hardware, room = searcher.hardware, SEARCH_BYTES
    if not hardware.is_cpu:
        room = max(room, min(2 * DEVICE_FACTOR * room, memory))
    of_a_sentence = partial(searcher.sentence_bytes, beam)
    largest = max(room, of_a_sentence(int(source.row_counts.max())))
    jobs, in_turn = _jobs(source, of_a_sentence, room), largest * hardware.workers > memory
    with closing(hardware.map(work, jobs, in_turn=in_turn)) as searched:
        for job in searched:
            yield from job


def _jobs(source: FeatureSource, of_a_sentence: Callable[[int], int], room: int) -> Iterator[_Job]:
    """Sentences of like length, since that is how a source orders them."""
    for group in source.in_order():
        sizes = [of_a_sentence(len(rows)) for _, rows in group]
        yield from (group[span] for span in batches(sizes, room))


def _best_tree(
    searcher: Searcher, derivations: Sequence[Derivation], leaves: int
) -> tuple[Bracket, ...] | None:
    for derivation in derivations:
        actions = [searcher.vocabulary.actions[number] for number in derivation.actions]
        if derivation.finished and (brackets := brackets_from_actions(actions, leaves)):
            return brackets
    return None
