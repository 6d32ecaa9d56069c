"""A treebank as a cache stores it: tokenised, digested and laid out as arrays."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from synprobe.extract.text import build_text, is_unspaced
from synprobe.extract.tokens import Aligner, TokenisedSplit
from synprobe.store.files import as_column, digest
from synprobe.syntax.treebank import Treebank
from synprobe.syntax.trees import Sentence


def tokenise_treebank(
    treebank: Treebank, aligner: Aligner, *, natural: bool, word_rows: bool, surface: bool = True
) -> dict[str, TokenisedSplit]:
    """Each split that has sentences."""
    unspaced = is_unspaced_treebank(treebank)
    return {
        split: tokenise_sentences(
            sentences,
            aligner,
            natural=natural,
            unspaced=unspaced,
            word_rows=word_rows,
            surface=surface,
        )
        for split, sentences in treebank.splits.items()
        if sentences
    }


def tokenise_sentences(
    sentences: Sequence[Sentence],
    aligner: Aligner,
    *,
    natural: bool,
    unspaced: bool,
    word_rows: bool,
    surface: bool,
) -> TokenisedSplit:
    """The options are those of `build_text` and `Alignment.lay_out`."""
    texts = [build_text(s, natural=natural, unspaced=unspaced, surface=surface) for s in sentences]
    return aligner.tokenise(texts, word_rows=word_rows)


def is_unspaced_treebank(treebank: Treebank) -> bool:
    return is_unspaced(treebank.splits["train"] or treebank.splits["test"])


def token_digest(split: TokenisedSplit) -> str:
    alignment = split.alignment
    return digest(np.concatenate([split.ids, alignment.sentences.ravel(), alignment.words.ravel()]))


def token_arrays(splits: Mapping[str, TokenisedSplit], aligner: Aligner) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for name, split in splits.items():
        pieces = [(id_, aligner.piece(id_)) for id_ in np.unique(split.ids).tolist()]
        arrays |= {
            f"alignment/{name}/sentences": split.alignment.sentences,
            f"alignment/{name}/words": split.alignment.words,
            f"text/{name}/token_ids": split.ids[:, None],
            f"text/{name}/pieces": as_column(json.dumps(pieces).encode()),
        }
    return arrays
