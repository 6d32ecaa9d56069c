"""Score one file of trees against another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from synprobe.errors import FileError, SynprobeError, require_choice
from synprobe.progress import notice
from synprobe.specs.probing import Convention, ProbeSpec
from synprobe.specs.treebank import TreebankSpec
from synprobe.syntax.differences import word_difference
from synprobe.syntax.metrics import evaluate, metric_name
from synprobe.syntax.split_sentences import entries_of
from synprobe.syntax.tree_files import TreeFile, read_tree_file
from synprobe.syntax.trees import Sentence, TreeKind


def score_files(
    gold: str | Path,
    predicted: str | Path,
    *,
    convention: Convention = ProbeSpec.convention,
    dialect: str | None = TreebankSpec.dialect,
    charset: str = TreebankSpec.charset,
    skip_faulty: bool = TreebankSpec.skip_faulty,
) -> dict[str, float | str]:
    """LAS, UAS and CLAS, or precision, recall and F1; and under `metric`, the convention."""
    require_choice("convention", convention, get_args(Convention))
    kind, gold_trees, predicted_trees = paired_trees(
        Path(gold), Path(predicted), dialect=dialect, charset=charset, skip_faulty=skip_faulty
    )
    scores = evaluate(kind, gold_trees, predicted_trees, convention).scores
    return {**scores, "metric": metric_name(kind, convention)}


def paired_trees(
    gold: Path,
    predicted: Path,
    *,
    dialect: str | None = TreebankSpec.dialect,
    charset: str = TreebankSpec.charset,
    skip_faulty: bool = TreebankSpec.skip_faulty,
) -> tuple[TreeKind, list[Any], list[Any]]:
    """The kind of tree, and the gold and predicted trees of the same sentences."""
    reading = partial(read_tree_file, charset=charset, skip_faulty=skip_faulty)
    truths = reading(gold, dialect=dialect)
    guesses = reading(predicted, dialect=truths.dialect)
    kind = truths.kind
    if guesses.kind != kind:
        raise SynprobeError(f"{gold} holds {kind} but {predicted} holds {guesses.kind}")
    gold_trees, predicted_trees = [], []
    pairs = zip(_expected(truths, guesses), guesses.entries, strict=True)
    for position, ((gold_line, truth), (line, guess)) in enumerate(pairs):
        if truth is None:
            if guess is not None and position not in truths.faults:
                raise FileError(guesses.path, line, f"the words differ from {gold}:{gold_line}")
            continue
        if position in guesses.faults and kind == "dependencies":
            # Leaving it out would raise the score, and no tree stands for a failed parse.
            raise guesses.faults[position]
        if guess is not None and (how := word_difference(guess.words, truth.words)):
            raise FileError(guesses.path, line, f"the words differ from {gold}:{gold_line} ({how})")
        tree = truth.tree(kind)
        gold_trees.append(tree)
        predicted_trees.append(guess.tree(kind) if guess else replace(tree, brackets=()))
    if truths.faults:
        notice(f"Left out {len(truths.faults):,} faulty sentences of {gold}.")
    return kind, gold_trees, predicted_trees


def _expected(truths: TreeFile, guesses: TreeFile) -> Sequence[tuple[int, Sentence | None]]:
    """The gold entries that were predicted: all, or else those that a treebank keeps."""
    if len(truths.entries) == len(guesses.entries):
        return truths.entries
    whole = [entry for entry in truths.entries if entry[1] is not None]
    if len(whole) == len(guesses.entries):
        return whole
    kept = [(line, s) for _, line, s in entries_of(truths) if isinstance(s, Sentence)]
    if len(kept) == len(guesses.entries):
        notice(f"Left out {len(whole) - len(kept):,} masked sentences of {truths.path}.")
        return kept
    parting = (
        f"; they part at {truths.path}:{gold_line} and {guesses.path}:{line}"
        for (gold_line, truth), (line, guess) in zip(whole, guesses.entries, strict=False)
        if truth and guess and truth.words != guess.words
    )
    raise SynprobeError(
        f"{truths.path} has {len(whole):,} sentences but {guesses.path} has "
        f"{len(guesses.entries):,}{next(parting, '')}"
    )
