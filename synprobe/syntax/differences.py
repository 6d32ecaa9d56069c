"""Where two copies of a treebank differ, in words that a user can act on."""

from collections.abc import Sequence
from itertools import zip_longest

from synprobe.syntax.trees import Sentence

_PARTS = {
    "dependencies": "its heads or relations",
    "constituents": "its brackets or tags",
    "space_after": "its spacing",
    "conllu": "its comments or other columns",
}


def word_difference(ours: Sequence[str], theirs: Sequence[str]) -> str | None:
    """The first word that differs, as in `word 2 is 'fell', not 'falls'`."""
    for number, pair in enumerate(zip_longest(ours, theirs), start=1):
        if pair[0] != pair[1]:
            found, wanted = ("missing" if word is None else repr(word[:40]) for word in pair)
            return f"word {number} is {found}" + (
                f", not {wanted}" if pair[1] else ", one too many"
            )
    return None


def split_difference(ours: Sequence[Sentence], theirs: Sequence[Sentence]) -> str | None:
    """The first sentence that differs, and in what. It quotes words of both."""
    for number, (sentence, other) in enumerate(zip(ours, theirs, strict=False), start=1):
        if words := word_difference(sentence.words, other.words):
            return f"in sentence {number:,}, {words}"
        for part, description in _PARTS.items():
            if getattr(sentence, part) != getattr(other, part):
                opening = " ".join(sentence.words)[:40]
                return f"sentence {number:,} ({opening!r}) differs in {description}"
    if len(ours) != len(theirs):
        return f"it has {len(ours):,} sentences, not {len(theirs):,}"
    return None
