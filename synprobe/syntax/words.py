"""Sentences that have no tree yet, from raw text, from words, or from a treebank's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from synprobe.errors import SynprobeError
from synprobe.specs.treebank import MAX_SENTENCE_CHARACTERS, MAX_SENTENCE_WORDS
from synprobe.syntax.conll_columns import COLUMNS, FORM, ID, MISC
from synprobe.syntax.conllu_files import conllu_rows, joined_rows
from synprobe.syntax.escapes import unescape
from synprobe.syntax.surface import UNSPACED
from synprobe.syntax.trees import Sentence

_NO_SPACE = "SpaceAfter=No"
_HARMLESS_COMMENT = re.compile(r"#\s*(sent_id|text|newdoc|newpar)( id)?\s*(=|$)")
# nltk is shown marks that it knows: it rewrites ", and leaves these others on their words.
_STAND_INS = str.maketrans({'"': "”"} | dict.fromkeys("…¿¡‹›،؛؟۔।॥։።", "?"))
_APOSTROPHE = re.compile(r"(?<=\w)\u2019(?=\w)")
_NO_TEXT = re.compile("[\0\ud800-\udfff]")
_LONGEST_UNSPACED_WORD = 4


def as_sentence(given: str | Sequence[str] | Sentence) -> Sentence:
    """From raw text, a list of words, or a treebank's sentence. It holds no gold."""
    if isinstance(given, Sentence):
        return without_gold(given)
    return from_text(given) if isinstance(given, str) else from_words(given)


def from_text(text: str) -> Sentence:
    """One sentence, split into words as in the Penn Treebank, with its own characters."""
    from nltk import NLTKWordTokenizer  # over a second to import

    text = " ".join(text.strip().splitlines())
    require_sound(text.split())
    letters = "".join(filter(str.isalpha, text))
    if len(UNSPACED.findall(letters)) > max(len(letters) / 2, _LONGEST_UNSPACED_WORD):
        raise SynprobeError(
            "this script is written without spaces, so its words cannot be found here; split it "
            "as your treebank does, and give the words with --tokenised, or as a list"
        )
    # Each token is as long as the text that it stands for, however nltk spells it.
    tokens = NLTKWordTokenizer().tokenize(_APOSTROPHE.sub("'", text).translate(_STAND_INS))
    places = [place for place, character in enumerate(text) if not character.isspace()]
    bounds = pairwise(accumulate(map(len, tokens), initial=0))
    spans = [(places[first], places[last - 1] + 1) for first, last in bounds]
    words = tuple(text[start:stop] for start, stop in spans)
    require_sound(words)
    spaces = tuple(stop == len(text) or text[stop].isspace() for _, stop in spans)
    rows = conllu_rows(Sentence(words=words))
    for row, space in zip(rows, spaces, strict=True):
        row[MISC] = "_" if space else _NO_SPACE
    return Sentence(words=words, space_after=spaces, conllu=f"# text = {text}\n{joined_rows(rows)}")


def from_words(words: Sequence[str]) -> Sentence:
    """As in a treebank, the model reads `(` for `-LRB-`."""
    for word in words:
        if not isinstance(word, str) or not word or re.search("[\t\n\r]", word):
            raise SynprobeError(f"{word!r} is no word: a word is text with no tab or line break")
    require_sound(words)
    rows = conllu_rows(Sentence(words=tuple(words)))
    return Sentence(words=tuple(map(unescape, words)), conllu=joined_rows(rows))


def without_gold(sentence: Sentence) -> Sentence:
    """Its words, spacing, multiword tokens, text and id. No tree, tag, lemma or empty node."""
    rows = []
    for row in conllu_rows(sentence) if sentence.conllu else ():
        if _HARMLESS_COMMENT.match(row[ID]):
            rows.append(row)
        elif re.fullmatch(r"\d+(-\d+)?", row[ID]):
            spacing = _NO_SPACE if _NO_SPACE in row[MISC].split("|") else "_"
            rows.append([row[ID], row[FORM], *"_" * (COLUMNS - 3), spacing])
    return replace(sentence, dependencies=None, constituents=None, conllu=joined_rows(rows) or None)


def require_sound(words: Sequence[str]) -> None:
    """Refuse a sentence that is empty, past the limits, or no text."""
    if not words:
        raise SynprobeError("a sentence with no words")
    if len(words) > MAX_SENTENCE_WORDS or sum(map(len, words)) > MAX_SENTENCE_CHARACTERS:
        raise SynprobeError(
            f"this sentence is past the limit of {MAX_SENTENCE_WORDS:,} words or "
            f"{MAX_SENTENCE_CHARACTERS:,} characters; give one sentence at a time"
        )
    if found := _NO_TEXT.search("".join(words)):
        raise SynprobeError(f"{found[0]!r} is no character of a text")
