"""The text that a model reads, with the span of every word in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from synprobe.syntax.surface import UNSPACED, surface_spacing
from synprobe.syntax.trees import Sentence


@dataclass(frozen=True)
class Text:
    string: str
    starts: list[int]
    stops: list[int]


def is_unspaced(sentences: Sequence[Sentence]) -> bool:
    """Whether most words are in a script that is written without spaces."""
    words = [word for sentence in sentences for word in sentence.words]
    return 2 * sum(UNSPACED.match(word) is not None for word in words) > len(words)


def build_text(sentence: Sentence, *, natural: bool, unspaced: bool, surface: bool = True) -> Text:
    """With a space after each word, or if `natural` as the sentence was written.

    Without `surface`, natural spacing follows SpaceAfter alone, as in caches of format 1.
    """
    words = sentence.words
    spaces: Sequence[bool] = [True] * len(words)
    known = surface_spacing(sentence).space_after if natural and surface else sentence.space_after
    if natural and known is not None:
        spaces = known
    elif natural and unspaced:
        spaces = [_is_latin(a[-1]) and _is_latin(b[0]) for a, b in pairwise([*words, " "])]
    starts, stops = [], []
    position = 0
    for word, space in zip(words, spaces, strict=True):
        starts.append(position)
        stops.append(position + len(word))
        position += len(word) + space
    string = "".join(word + " " * space for word, space in zip(words, spaces, strict=True))
    return Text(string[: stops[-1]], starts, stops)


def _is_latin(character: str) -> bool:
    return character.isascii() and character.isalnum()
