"""Gold and predicted trees of a few test sentences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.report.token_text import readable
from synprobe.report.tree_drawings import Arc, Drawing, draw_arcs, draw_brackets
from synprobe.store.result_trees import stored_trees
from synprobe.store.results import Record
from synprobe.syntax.metrics import undirected_edges
from synprobe.syntax.trees import DependencyTree, Sentence

_COUNT = 3
_WORDS = range(6, 12)  # long enough to show something, and two fit side by side
_MOST_WORDS = 60


class Example(NamedTuple):
    number: int  # in the test split, from 1
    gold: Drawing
    predicted: Drawing
    failed: bool


def examples_of(record: Record) -> list[Example]:
    """The first sentences of a readable length, however well they were parsed."""
    if not record["gold"] or "tag" in record["analyses"]:  # a tagger predicts no trees
        return []
    try:
        gold, predicted = (stored_trees(record, part) for part in ("gold", "predictions"))
        if not all(map(_belong_together, gold, predicted)):
            raise SynprobeError("its predicted and gold trees are not over the same words")
    except SynprobeError as error:
        notice(f"No trees are drawn for {record['name']}: {error}.")
        return []
    shown: Sequence[Sequence[str]] = [sentence.words if sentence else () for sentence in gold]
    if record["unit"] == "token":
        shown = readable(shown)
    lengths = {n: len(words) for n, words in enumerate(shown) if 0 < len(words) <= _MOST_WORDS}
    nearest = sorted(lengths, key=lambda n: min(abs(lengths[n] - words) for words in _WORDS))
    examples = []
    for number in sorted(nearest[:_COUNT]):
        truth, guess = gold[number], predicted[number]
        assert truth is not None
        drawings = _drawings(shown[number], truth, guess, directed=record["directed"])
        examples.append(Example(number + 1, *drawings, failed=guess is None))
    return examples


def _belong_together(truth: Sentence | None, guess: Sentence | None) -> bool:
    if truth is None or guess is None:
        return truth is None or truth.constituents is not None
    return truth.words == guess.words and bool(truth.constituents) == bool(guess.constituents)


def _drawings(
    words: Sequence[str], truth: Sentence, guess: Sentence | None, *, directed: bool
) -> tuple[Drawing, Drawing]:
    if wanted := truth.constituents:
        found = guess.tree("constituents") if guess else replace(wanted, brackets=())
        return draw_brackets(words, wanted, found), draw_brackets(words, found, wanted)
    assert guess is not None
    gold = truth.tree("dependencies")

    def arcs(tree: DependencyTree) -> list[Arc]:
        if directed:
            return list(zip(range(1, len(words) + 1), tree.heads, tree.relations, strict=True))
        return [(*edge, "") for edge in sorted(undirected_edges(tree, gold))]

    ours, theirs = arcs(gold), arcs(guess.tree("dependencies"))
    return draw_arcs(words, ours, theirs), draw_arcs(words, theirs, ours)
