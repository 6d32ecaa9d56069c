"""CANINE: its tokens are characters, and its middle layers have one state for four of them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from synprobe.extract.forward import Forward
from synprobe.extract.text import Text
from synprobe.extract.tokens import Aligner, Token, TokenisedSplit

_REPLACEMENT = 0xFFFD
_CODE_POINTS = 0x110000


class CharacterAligner(Aligner):
    unit = "character"

    def __init__(self, tokenizer: Any, model_name: str) -> None:
        self._tokenizer = tokenizer
        self._model_name = model_name
        self._special = set(tokenizer.all_special_ids)
        self._unknown_id = _REPLACEMENT
        self.piece = chr

    def tokenise(self, texts: Sequence[Text], *, word_rows: bool) -> TokenisedSplit:
        split = super().tokenise(texts, word_rows=word_rows)
        # The space before a word is a character of its own, and never the word's first.
        split.alignment.words[:, 0] = split.alignment.words[:, 1]
        return split

    def _tokens(self, strings: list[str]) -> Iterator[list[Token]]:
        for string in strings:
            yield [
                (_REPLACEMENT if code in self._special else code, position, position + 1)
                for position, code in enumerate(map(ord, string))
            ]


class CanineForward(Forward):
    def table(self) -> None:
        return None  # it hashes its characters

    def _vocabulary_size(self) -> int:
        return _CODE_POINTS

    def _padded_length(self, longest: int) -> int:
        # Its convolutions read past the mask. This much padding gives what any more would.
        rate = self.model.config.downsampling_rate
        return int(rate * (math.ceil(longest / rate) + 2))

    def _per_token(self, state: Tensor, longest: int) -> Tensor:
        if state.shape[1] == self._padded_length(longest):
            return state[:, :longest]
        characters = torch.arange(longest, device=state.device)
        return state.index_select(1, 1 + characters // self.model.config.downsampling_rate)

    def layer_descriptions(self, count: int) -> list[str]:
        return [
            "character embeddings",
            "output of the local character block",
            "down-sampled characters",
            *(f"output of down-sampled block {block}" for block in range(1, count - 4)),
            "up-sampled characters",
            "output of the final character block",
        ]
