"""Where a split's sentences and words lie among the rows of its arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from synprobe.specs.values import Pool

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Alignment:
    # [sentences, 3], in the treebank's order: first row, tokens, words
    sentences: Indices
    # [words, 3], in the treebank's order, counted within the sentence:
    # first token, first token that is not a bare space marker, last token + 1
    words: Indices

    @classmethod
    def lay_out(cls, tokens: Indices, words: Indices, spans: Indices, *, word_rows: bool) -> Self:
        """Rows run from the longest sentence to the shortest, the order in which batches have
        least padding. So extraction never holds more than one chunk of a layer."""
        order = np.argsort(-tokens, kind="stable")
        first_rows = np.empty_like(order)
        first_rows[order] = starts_of((words if word_rows else tokens)[order])
        return cls(np.stack([first_rows, tokens, words], axis=1), spans)

    @property
    def first_rows(self) -> Indices:
        return self.sentences[:, 0]

    @property
    def token_counts(self) -> Indices:
        return self.sentences[:, 1]

    @property
    def word_counts(self) -> Indices:
        return self.sentences[:, 2]

    @cached_property
    def first_words(self) -> Indices:
        return starts_of(self.word_counts)

    @cached_property
    def first_tokens(self) -> Indices:
        return starts_of(self.token_counts)

    @cached_property
    def stored_order(self) -> Indices:
        return np.argsort(self.first_rows)

    def words_of(self, sentences: Indices) -> Indices:
        return joined_ranges(self.first_words[sentences], self.word_counts[sentences])

    def pooled_tokens(
        self, sentences: Indices, pool: Pool, *, skip_space_marker: bool = True
    ) -> tuple[Indices, Indices]:
        """Per word, the range of tokens to average, with these sentences laid end to end."""
        offsets = starts_of(self.token_counts[sentences]).repeat(self.word_counts[sentences])
        first, first_piece, stop = self.words[self.words_of(sentences)].T + offsets
        start = stop - 1 if pool == "last" else first_piece if skip_space_marker else first
        return start, stop if pool == "mean" else start + 1


def starts_of(sizes: Indices) -> Indices:
    return np.cumsum(sizes) - sizes


def joined_ranges(starts: Indices, sizes: Indices) -> Indices:
    return np.asarray(np.arange(sizes.sum()) + (starts - starts_of(sizes)).repeat(sizes))
