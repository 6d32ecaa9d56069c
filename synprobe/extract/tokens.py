"""Tokens, aligned with words by character span."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, Literal

import numpy as np

from synprobe.errors import ModelError
from synprobe.extract.text import Text
from synprobe.store.alignment import Alignment, Indices

SPACE_MARKERS = "▁Ġ "
_TEXTS_AT_ONCE = 2_000

Token = tuple[int, int, int]  # id, first character, last character + 1


@dataclass(frozen=True, kw_only=True)
class TokenisedSplit:
    ids: Indices  # [tokens], in the treebank's order
    alignment: Alignment
    unknown_words: int
    tokenless_words: int


def sentence_ids(ids: Indices, alignment: Alignment, sentences: Indices) -> list[Indices]:
    starts, counts = alignment.first_tokens[sentences], alignment.token_counts[sentences]
    return [ids[start : start + count] for start, count in zip(starts, counts, strict=True)]


def lacks_vocabulary(tokenizer: Any) -> bool:
    """Without its files, transformers gives a tokenizer of special tokens alone."""
    return len(tokenizer) <= len(_special_ids(tokenizer)) + 1


def _special_ids(tokenizer: Any) -> set[int]:
    added = tokenizer.added_tokens_decoder
    return {*tokenizer.all_special_ids, *(id_ for id_ in added if added[id_].special)}


class Aligner:
    """For a fast tokenizer, which gives each token's span."""

    unit: Literal["token", "character"] = "token"

    def __init__(self, tokenizer: Any, model_name: str) -> None:
        self._tokenizer = tokenizer
        self._model_name = model_name
        self._unknown_id: int | None = tokenizer.unk_token_id
        self._special = _special_ids(tokenizer)
        if lacks_vocabulary(tokenizer):
            raise ModelError(f"{model_name} has no tokenizer files: its vocabulary is empty")
        self.piece: Callable[[int], str] = cache(tokenizer.convert_ids_to_tokens)

    def frame(self, *, causal: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The special tokens before and after a sentence."""
        encoded = self._tokenizer("a", return_special_tokens_mask=True)
        ids, is_special = encoded["input_ids"], encoded["special_tokens_mask"]
        prefix = tuple(ids[: is_special.index(0)] if 0 in is_special else ())
        if not causal:
            return prefix, tuple(ids[len(prefix) + is_special.count(0) :])
        # A causal model's first position holds huge values, so no word may sit there.
        for start in (*prefix[:1], self._tokenizer.bos_token_id, self._tokenizer.eos_token_id):
            if start is not None:
                return prefix or (start,), ()
        raise self._refusal("it has no start or end token to put first")

    def tokenise(self, texts: Sequence[Text], *, word_rows: bool) -> TokenisedSplit:
        ids, spans = [], []
        unknown = tokenless = 0
        for text, tokens in zip(texts, self._tokens_of(texts), strict=True):
            words = self._word_spans(text, tokens)
            if bare := [word for word, span in enumerate(words) if span[1] < 0]:
                tokenless += len(bare)
                tokens, words = self._with_unknown_tokens(text, tokens, bare)
            unknown += sum(tokens[span[1]][0] == self._unknown_id for span in words)
            ids.append(np.array([token[0] for token in tokens], dtype=np.int64))
            spans.append(np.array(words, dtype=np.int64))
        alignment = Alignment.lay_out(
            np.array([len(sentence) for sentence in ids], dtype=np.int64),
            np.array([len(sentence) for sentence in spans], dtype=np.int64),
            np.concatenate(spans),
            word_rows=word_rows,
        )
        return TokenisedSplit(
            ids=np.concatenate(ids),
            alignment=alignment,
            unknown_words=unknown,
            tokenless_words=tokenless,
        )

    def _tokens_of(self, texts: Sequence[Text]) -> Iterator[list[Token]]:
        return self._tokens([text.string for text in texts])

    def _tokens(self, strings: list[str]) -> Iterator[list[Token]]:
        for first in range(0, len(strings), _TEXTS_AT_ONCE):
            batch = strings[first : first + _TEXTS_AT_ONCE]
            encoded = self._tokenizer(
                batch,
                add_special_tokens=False,
                split_special_tokens=True,
                return_offsets_mapping=True,
                return_attention_mask=False,
                truncation=False,
                verbose=False,
            )
            for string, ids, spans in zip(
                batch, encoded["input_ids"], encoded["offset_mapping"], strict=True
            ):
                tokens = [(id_, start, stop) for id_, (start, stop) in zip(ids, spans, strict=True)]
                if not self._special.isdisjoint(ids):
                    tokens = list(chain.from_iterable(self._as_text(t, string) for t in tokens))
                yield tokens

    def _as_text(self, token: Token, string: str) -> list[Token]:
        """Spell out a literal `<s>`, which SentencePiece finds in its own vocabulary."""
        id_, start, stop = token
        if id_ not in self._special or (
            id_ == self._unknown_id and self.piece(id_) not in string[start:stop]
        ):
            return [token]
        model = self._tokenizer.backend_tokenizer.model
        return [
            (piece.id, position, position + 1)
            for position in range(start, stop)
            if string[position] != " "
            for piece in model.tokenize(string[position])
        ]

    def _refusal(self, reason: str) -> ModelError:
        return ModelError(f"cannot align the tokens of {self._model_name} with words: {reason}")

    def _is_marker(self, token: Token, string: str) -> bool:
        """Whether it only marks a space. In Maltese, a Ġ that stands in the text is a letter."""
        piece = self.piece(token[0])
        if piece.strip(SPACE_MARKERS):
            return False
        return " " in piece or piece[-1:] not in string[token[1] : token[2]]

    def _word_spans(self, text: Text, tokens: Sequence[Token]) -> list[list[int]]:
        """Per word: first token, first that is no space marker, last + 1; -1 for none."""
        spans = [[-1, -1, -1] for _ in text.starts]
        previous_start = 0
        for index, (id_, start, stop) in enumerate(tokens):
            first, beyond = bisect_right(text.stops, start), bisect_left(text.starts, stop)
            marker = self._is_marker(tokens[index], text.string)
            if marker:  # belongs to the word that follows, whatever its span
                first = min(first, len(spans) - 1)
                beyond = first + 1
            elif start >= stop or first >= beyond or start < previous_start:
                raise self._refusal(
                    f"its tokenizer gives {self.piece(id_)!r} the span "
                    f"{start}-{stop} in {text.string[:80]!r}"
                )
            previous_start = start
            for span in spans[first:beyond]:
                span[0] = index if span[0] < 0 else span[0]
                if not marker:
                    span[1] = index if span[1] < 0 else span[1]
                    span[2] = index + 1
        return spans

    def _with_unknown_tokens(
        self, text: Text, tokens: list[Token], bare: list[int]
    ) -> tuple[list[Token], list[list[int]]]:
        strings = [text.string[text.starts[word] : text.stops[word]] for word in bare]
        stand_in = self._unknown_id
        if stand_in is None:
            raise self._refusal(f"{strings[0]!r} gives no token, and it has no unknown token")
        for string, alone in zip(strings, self._tokens(strings), strict=True):
            # A word that has tokens on its own lost them to wrong spans.
            if not all(self._is_marker(token, string) for token in alone):
                raise self._refusal(f"no token covers {string!r} in {text.string[:80]!r}")
        stand_ins = [(stand_in, text.stops[word] - 1, text.stops[word]) for word in bare]
        tokens = sorted([*tokens, *stand_ins], key=lambda token: token[1])
        return tokens, self._word_spans(text, tokens)
