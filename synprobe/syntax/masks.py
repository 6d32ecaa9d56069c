"""Sentences whose words were blanked out, since their text may not be passed on."""

from collections.abc import Sequence
from itertools import groupby

from synprobe.syntax.tags import tags_of
from synprobe.syntax.trees import Sentence

_KEYAKI_MASK = "⛔"
_MASKS = f"_{_KEYAKI_MASK}"
_SYMBOL_TAGS = {"PUNCT", "SYM", "NFP"}


def is_mask(word: str) -> bool:
    """Whether it is made only of the characters that treebanks blank words out with."""
    return not word.strip(_MASKS)


def masked_among(sentences: Sequence[Sentence]) -> list[bool]:
    """For each sentence of a file, whether it is masked.

    Web text has lines of underscores that are real. One word cannot always tell which it is, but
    whole documents are masked, so a sentence goes with its like on either side.
    """
    masked = []
    for is_blank, group in groupby(sentences, key=_is_blank):
        run = list(group)
        masked += [is_blank and any(map(_hides_words, run))] * len(run)
    return masked


def _is_blank(sentence: Sentence) -> bool:
    words = sentence.words
    return not any(map(str.isalnum, "".join(words))) and 2 * sum(map(is_mask, words)) >= len(words)


def _hides_words(sentence: Sentence) -> bool:
    tagged = zip(sentence.words, tags_of(sentence, "upos"), tags_of(sentence, "xpos"), strict=True)
    hidden = [word for word, *tags in tagged if is_mask(word) and _SYMBOL_TAGS.isdisjoint(tags)]
    return len(hidden) > 1 or any(word == "_" or _KEYAKI_MASK in word for word in hidden)
