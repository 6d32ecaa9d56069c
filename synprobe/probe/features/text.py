"""Sentences with their tokens, and with their vectors."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from synprobe.probe.features.naming import Features
from synprobe.store.alignment import Alignment, Indices, joined_ranges, starts_of
from synprobe.syntax.trees import Sentence

if TYPE_CHECKING:
    from synprobe.probe.features.source import FeatureSource

_Value = TypeVar("_Value")


class Tokens(NamedTuple):
    ids: Indices  # of all sentences, end to end
    pieces: dict[int, str]  # how the tokenizer spells each id


class _Sharing:
    @cached_property
    def _computed(self) -> dict[Hashable, Any]:
        return {}

    def shared(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """Something derived from this, computed once for all the probes that ask by `key`."""
        if key not in self._computed:
            self._computed[key] = compute()
        found: _Value = self._computed[key]
        return found


class Text(_Sharing):
    """One object serves every layer. Tokens are read only if a probe asks for them."""

    def __init__(
        self, sentences: Sequence[Sentence], alignment: Alignment, tokens: Callable[[], Tokens]
    ) -> None:
        self.sentences = sentences
        self.alignment = alignment
        self._read_tokens = tokens

    @cached_property
    def tokens(self) -> Tokens:
        return self._read_tokens()

    @cached_property
    def without_gold(self) -> "Text":
        bare = [Sentence(words=s.words, space_after=s.space_after) for s in self.sentences]
        return Text(bare, self.alignment, lambda: self.tokens)

    def select(self, numbers: Indices) -> "Text":
        """These sentences alone, numbered anew in this order."""
        alignment = self.alignment

        def tokens() -> Tokens:
            kept = joined_ranges(alignment.first_tokens[numbers], alignment.token_counts[numbers])
            return self.tokens._replace(ids=self.tokens.ids[kept])

        return Text([self.sentences[n] for n in numbers], selected(alignment, numbers), tokens)

    @staticmethod
    def end_to_end(parts: Sequence["Text"]) -> "Text":
        if len(parts) == 1:
            return parts[0]

        def tokens() -> Tokens:
            pieces = {id_: piece for part in parts for id_, piece in part.tokens.pieces.items()}
            return Tokens(np.concatenate([part.tokens.ids for part in parts]), pieces)

        sentences = [sentence for part in parts for sentence in part.sentences]
        return Text(sentences, end_to_end([part.alignment for part in parts]), tokens)


class Data(_Sharing):
    """A split as a fit receives it: its text with the gold trees, and one layer's vectors."""

    def __init__(self, text: Text, vectors: "FeatureSource", features: Features) -> None:
        self.features = features
        self.text = text
        self.vectors = vectors

    def select(self, numbers: Indices) -> "Data":
        if len(numbers) == len(self.text.sentences):
            return self
        text = self.text.shared(numbers.tobytes(), lambda: self.text.select(numbers))
        return Data(text, self.vectors.select(numbers), self.features)


def selected(alignment: Alignment, numbers: Indices) -> Alignment:
    return Alignment(alignment.sentences[numbers], alignment.words[alignment.words_of(numbers)])


def end_to_end(parts: Sequence[Alignment]) -> Alignment:
    first_rows = starts_of(np.array([part.token_counts.sum() for part in parts]))
    sentences = [
        p.sentences + np.array([row, 0, 0]) for p, row in zip(parts, first_rows, strict=True)
    ]
    return Alignment(np.concatenate(sentences), np.concatenate([part.words for part in parts]))
