"""Tokenizers that give no spans (ByT5, PhoBERT, the Japanese BERTs) are aligned word by word."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, chain
from typing import Any

from synprobe.extract.text import Text
from synprobe.extract.tokens import Aligner, Token, TokenisedSplit
from synprobe.progress import notice

_MARKERS = re.compile(r"^##(?=.)|(?<=.)(@@|</w>)$|[▁Ġ ]")
_ENOUGH_TO_JUDGE = 20  # sentences


class WordByWordAligner(Aligner):
    """Each word's tokens are found alone, and are checked against those of the whole sentence."""

    def __init__(self, tokenizer: Any, model_name: str) -> None:
        super().__init__(tokenizer, model_name)
        self._word_ids = cache(self._ids)
        self._unlike = 0

    def tokenise(self, texts: Sequence[Text], *, word_rows: bool) -> TokenisedSplit:
        self._unlike = 0
        split = super().tokenise(texts, word_rows=word_rows)
        if len(texts) >= _ENOUGH_TO_JUDGE and 2 * self._unlike > len(texts):
            raise self._refusal(
                "its tokenizer gives no spans, and spells most sentences otherwise than their words"
            )
        if self._unlike:
            notice(
                f"The tokens of {self._unlike:,} of {len(texts):,} sentences could not be placed "
                "in their words, so those words were tokenized one by one."
            )
        return split

    def _tokens_of(self, texts: Sequence[Text]) -> Iterator[list[Token]]:
        return map(self._sentence_tokens, texts)

    def _tokens(self, strings: list[str]) -> Iterator[list[Token]]:
        return ([(id_, 0, len(string)) for id_ in self._word_ids(string)] for string in strings)

    def _sentence_tokens(self, text: Text) -> list[Token]:
        whole = self._ids(text.string)
        # To some tokenizers the space before a word is part of it, and others add their own.
        spaced, bare = (self._by_word(text, starts) for starts in ([0, *text.stops], text.starts))
        for tokens in (spaced, bare):
            if [id_ for id_, _, _ in tokens] == whole:
                return tokens
        if placed := self._placed_by_spelling(whole, bare):
            return placed
        self._unlike += 1
        return spaced

    def _by_word(self, text: Text, starts: Sequence[int]) -> list[Token]:
        return [
            (id_, start, stop)
            for begin, start, stop in zip(starts, text.starts, text.stops, strict=False)
            for id_ in self._word_ids(text.string[begin:stop])
        ]

    def _placed_by_spelling(self, whole: list[int], by_word: list[Token]) -> list[Token] | None:
        """For a sentence that is cut in other places than its words are, as unspaced text is."""
        spelt, alone = (
            [_MARKERS.sub("", self.piece(id_)) for id_ in ids]
            for ids in (whole, [token[0] for token in by_word])
        )
        if not by_word or "".join(spelt) != "".join(alone):
            return None
        ends = list(accumulate(map(len, alone)))
        tokens = []
        for id_, spelling, stop in zip(whole, spelt, accumulate(map(len, spelt)), strict=True):
            first = min(bisect_right(ends, stop - len(spelling)), len(ends) - 1)
            tokens.append((id_, by_word[first][1], by_word[max(bisect_left(ends, stop), first)][2]))
        return tokens

    def _ids(self, string: str) -> list[int]:
        pieces = self._tokenizer.tokenize(string, split_special_tokens=True)
        ids: list[int] = self._tokenizer.convert_tokens_to_ids(pieces)
        spelt_out = (
            chain.from_iterable(map(self._word_ids, piece))
            if id_ in self._special and len(piece) > 1 and piece == self.piece(id_) in string
            else [id_]
            for id_, piece in zip(ids, pieces, strict=True)
        )
        return list(chain.from_iterable(spelt_out))
