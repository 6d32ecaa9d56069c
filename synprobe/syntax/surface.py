"""How a sentence's words stand in its text: its spaces and its multiword tokens."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from synprobe.syntax.conll_columns import FORM, ID
from synprobe.syntax.conllu_files import TEXT_COMMENT, conllu_rows
from synprobe.syntax.escapes import unescape
from synprobe.syntax.trees import Sentence

# Thai, Lao, Tibetan, Myanmar, Khmer, CJK punctuation, kana, Han and full-width forms
UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef"
    "\U00020000-\U0003ffff]"
)


class MultiwordToken(NamedTuple):
    form: str
    words: range  # counted from 0


class Spacing(NamedTuple):
    space_after: tuple[bool, ...] | None  # None where the file does not say
    is_surface: bool  # whether the words, so spaced, are the text as it was written


def multiword_tokens(sentence: Sentence) -> list[MultiwordToken]:
    """From the ranges among its CoNLL-U rows."""
    tokens = []
    for row in conllu_rows(sentence) if sentence.conllu else ():
        first, dash, last = row[ID].partition("-")
        if dash and first.isdigit() and int(last) <= len(sentence.words):
            tokens.append(MultiwordToken(row[FORM], range(int(first) - 1, int(last))))
    return tokens


def surface_spacing(sentence: Sentence) -> Spacing:
    """The spaces of its `# text`; failing that, of its SpaceAfter marks and multiword tokens.

    The words of a token that they do not spell, as `de el` for `del`, stay apart.
    """
    words = sentence.words
    if sentence.conllu is None or sentence.space_after is None:
        return Spacing(sentence.space_after, is_surface=True)
    text = TEXT_COMMENT.search(sentence.conllu)
    if text:
        for spelling in (text[1], unescape(text[1])):
            if spaces := _spaces_in(spelling, words):
                return Spacing(spaces, is_surface=True)
    tokens = multiword_tokens(sentence)
    if not text and not tokens and all(sentence.space_after):
        return Spacing(None, is_surface=True)
    spelt = [t for t in tokens if unescape(t.form) == "".join(words[word] for word in t.words)]
    inner = {word for token in spelt for word in token.words[:-1]}
    spaces = tuple(space and word not in inner for word, space in enumerate(sentence.space_after))
    return Spacing(spaces, is_surface=not text and spelt == tokens)


def unplaced_sentences(sentences: Iterable[Sentence]) -> int:
    """How many have words that cannot be placed in their text, so that the model reads another."""
    return sum(not surface_spacing(sentence).is_surface for sentence in sentences)


def _spaces_in(text: str, words: Sequence[str]) -> tuple[bool, ...] | None:
    """None unless the text is these words with nothing but blanks between them."""
    position, spaced = 0, []
    for word in words:
        start = text.find(word, position)
        if start < 0 or text[position:start].strip():
            return None
        spaced.append(start > position)
        position = start + len(word)
    return None if text[position:].strip() else (*spaced[1:], True)
