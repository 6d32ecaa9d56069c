"""Control tasks (Hewitt and Liang 2019): the same labels, fixed at random for each word type."""

from collections.abc import Mapping, Sequence

import numpy as np

from synprobe.store.alignment import Indices
from synprobe.syntax.trees import Sentence


def draw_donors(splits: Mapping[str, Sequence[Sentence]], seed: int) -> dict[str, Indices]:
    """For every word, the training word whose label it takes. A type always gets the same one,
    so control labels are as frequent as real ones, and can be memorised but not inferred."""
    types: dict[str, int] = {}
    numbered = {
        split: np.array([types.setdefault(w, len(types)) for s in sentences for w in s.words])
        for split, sentences in splits.items()
    }
    donors = np.random.default_rng(seed).integers(len(numbered["train"]), size=len(types))
    return {split: donors[numbers] for split, numbers in numbered.items()}
