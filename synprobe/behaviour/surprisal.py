"""Each word's surprisal, from those of its tokens."""

import numpy as np
from numpy.typing import NDArray

from synprobe.behaviour.models import language_model, text_of
from synprobe.behaviour.passages import Passages
from synprobe.errors import ModelError
from synprobe.progress import notice
from synprobe.specs.behaviour import SurprisalSpec


def surprisals_of(passages: Passages, spec: SurprisalSpec) -> NDArray[np.float64]:
    """In bits, in the order of `passages.words`.

    Where tokens carry the space before a word, their product is not the word's probability: it
    pays for the space before the word, and not for the word's being over. The correction moves
    that cost to the word that ends (Oh and Schuler 2024; Pimentel and Meister 2024).
    """
    # A word's surprisal is read alone, and bfloat16 moves some by over 0.1 bit.
    model = language_model(spec, "float32" if spec.precision == "auto" else spec.precision)
    model.require_head()
    if not model.info.causal:
        raise ModelError(
            f"{model.info.name} sees the words that follow, so it has no surprisal; give a causal "
            "model, or score sentences with `synprobe pairs`"
        )
    every = [[passages.words[number] for number in members] for members in passages.members]
    before = " " * spec.leading_space
    texts = [
        text_of([w.text for w in words], [w.space_after for w in words], before=before)
        for words in every
    ]
    split = model.tokenise(texts)
    alignment = split.alignment
    # A token that lies over several words counts for the first of them.
    stops = alignment.words[:, 2] + alignment.first_tokens.repeat(alignment.word_counts)
    starts = np.concatenate([[0], stops[:-1]])
    if covered := np.count_nonzero(starts == stops):
        notice(f"{covered:,} words lie within a token of the word before, which has their bits.")
    if spec.boundary_correction:
        bits, boundaries = model.surprisals_and_boundaries(split)
        is_followed = np.array([word.space_after for words in every for word in words])
        is_preceded = np.roll(is_followed, 1)
        is_preceded[alignment.first_words] = is_followed[
            alignment.first_words + alignment.word_counts - 1
        ]
        # A space within a token, as some tokenizers allow, is no boundary between tokens.
        is_followed[:-1] &= (starts < stops)[1:]
        is_preceded &= starts < stops
        bits[stops[is_followed] - 1] += boundaries.after[stops[is_followed] - 1]
        bits[starts[is_preceded]] -= boundaries.before[starts[is_preceded]]
    else:
        bits = model.surprisals(texts, split)[0]
    sums = np.concatenate([[0], bits.cumsum(dtype=np.float64)])
    found = np.empty(len(passages.words))
    found[np.concatenate(passages.members)] = sums[stops] - sums[starts]
    return found
