"""From a split's files to its sentences: without faulty and masked ones, and with both trees."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from synprobe.errors import FileError, SynprobeError
from synprobe.syntax.differences import word_difference
from synprobe.syntax.masks import is_mask, masked_among
from synprobe.syntax.tree_files import TreeFile
from synprobe.syntax.trees import TREE_KINDS, Sentence

FAULTY, MASKED = "faulty sentences", "masked sentences"
_ONE_KIND = "to use one kind of tree, name its files with --train, --dev and --test"


class Entry(NamedTuple):
    path: Path
    line: int
    sentence: Sentence | str  # or why it is left out


def entries_of(file: TreeFile) -> Iterator[Entry]:
    """All but the trees with no word, so that two files over one text stay in step."""
    masked = iter(masked_among(file.sentences))
    for position, (line, sentence) in enumerate(file.entries):
        if sentence is not None:
            yield Entry(file.path, line, MASKED if next(masked) else sentence)
        elif position in file.faults:
            yield Entry(file.path, line, FAULTY)


def split_sentences(split: str, files: Sequence[TreeFile]) -> tuple[list[Sentence], Counter[str]]:
    """The sentences, and how many were left out for each reason."""
    arcs, phrases = (
        [entry for file in files if file.kind == kind for entry in entries_of(file)]
        for kind in TREE_KINDS
    )
    found = (
        _merged(split, arcs, phrases) if arcs and phrases else [e.sentence for e in arcs or phrases]
    )
    sentences = [sentence for sentence in found if isinstance(sentence, Sentence)]
    left_out = Counter(reason for reason in found if isinstance(reason, str))
    words = [word for sentence in sentences for word in sentence.words]
    if (left_out[MASKED] and not words) or 2 * sum(map(is_mask, words)) > len(words):
        raise SynprobeError(
            f"the words of {files[0].path} are blanked out; its makers say how to restore them"
        )
    if not sentences:
        held = "only faulty" if left_out else "no"
        raise SynprobeError(f"the {split} split is empty: {files[0].path} holds {held} sentences")
    return sentences, left_out


def _merged(split: str, arcs: Sequence[Entry], phrases: Sequence[Entry]) -> list[Sentence | str]:
    merged: list[Sentence | str] = []
    for (path, line, ours), (other_path, other_line, theirs) in zip(arcs, phrases, strict=False):
        if isinstance(ours, str) or isinstance(theirs, str):
            merged.append(ours if isinstance(ours, str) else theirs)
        elif ours.words in (theirs.words, theirs.tree("constituents").leaves):
            merged.append(replace(ours, constituents=theirs.constituents))
        else:
            how = word_difference(ours.words, theirs.words)
            problem = f"the words differ from {other_path}:{other_line} ({how}); {_ONE_KIND}"
            raise FileError(path, line, problem)
    if len(arcs) != len(phrases):
        raise SynprobeError(
            f"the {split} split has {len(arcs):,} dependency trees ({arcs[0].path}) but "
            f"{len(phrases):,} constituent trees ({phrases[0].path}); {_ONE_KIND}"
        )
    return merged
