"""Score one file of trees against another."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from synprobe.errors import FileError, SynprobeError, require_choice
from synprobe.specs.probing import Convention, ProbeSpec
from synprobe.specs.treebank import TreebankSpec
from synprobe.syntax.metrics import evaluate, metric_name
from synprobe.syntax.tree_files import read_tree_file


def score_files(
    gold: str | Path,
    predicted: str | Path,
    *,
    convention: Convention = ProbeSpec.convention,
    dialect: str | None = TreebankSpec.dialect,
    charset: str = TreebankSpec.charset,
) -> dict[str, float | str]:
    """LAS, UAS and CLAS, or precision, recall and F1; and under `metric`, the convention."""
    require_choice("convention", convention, get_args(Convention))
    truths = read_tree_file(Path(gold), dialect=dialect, charset=charset)
    guesses = read_tree_file(Path(predicted), dialect=truths.dialect, charset=charset)
    kind = truths.kind
    if guesses.kind != kind:
        raise SynprobeError(f"{gold} holds {kind} but {predicted} holds {guesses.kind}")
    expected = truths.entries
    if len(guesses.entries) != len(expected):
        # Gold trees with no word are left out of every treebank, and so of its predictions.
        expected = [entry for entry in expected if entry[1] is not None]
    if len(guesses.entries) != len(expected):
        raise SynprobeError(
            f"{gold} has {len(expected):,} sentences but {predicted} has {len(guesses.entries):,}"
        )
    gold_trees, predicted_trees = [], []
    for (gold_line, truth), (line, guess) in zip(expected, guesses.entries, strict=True):
        if guess is not None and (truth is None or guess.words != truth.words):
            raise FileError(guesses.path, line, f"the words differ from {gold}:{gold_line}")
        if truth is not None:
            tree = truth.tree(kind)
            gold_trees.append(tree)
            predicted_trees.append(guess.tree(kind) if guess else replace(tree, brackets=()))
    scores = evaluate(kind, gold_trees, predicted_trees, convention).scores
    return {**scores, "metric": metric_name(kind, convention)}
