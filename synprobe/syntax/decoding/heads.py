"""From the classes that heads chose to whole labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.encodings.base import Classes, Label


def labels_of(classes: Classes, chosen: Sequence[NDArray[np.integer]]) -> list[Label]:
    """`chosen[h]` holds head h's class for each word."""
    parts = [
        np.array(values, dtype=object)[numbers].tolist()
        for labels, numbers in zip(classes, chosen, strict=True)
        for values in zip(*labels, strict=True)
    ]
    return list(zip(*parts, strict=True))
