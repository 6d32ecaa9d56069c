"""An epoch's batches of sentences."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from synprobe.probe.features import FeatureSource, Member, member_batches


def epoch_size(sentences: int, batch_sentences: int, fewest_updates: int) -> tuple[int, int]:
    """Its passes over the data and its updates. A small treebank is passed over several times."""
    updates = math.ceil(sentences / batch_sentences)
    passes = math.ceil(fewest_updates / updates)
    return passes, passes * updates


def epoch_batches(
    vectors: FeatureSource,
    generator: np.random.Generator,
    batch_sentences: int,
    fewest_updates: int = 1,
) -> Iterator[tuple[list[Member], float]]:
    """Shuffled batches, each with the share of the epoch that is done after it."""
    passes, updates = epoch_size(len(vectors.row_counts), batch_sentences, fewest_updates)
    every_batch = chain.from_iterable(
        member_batches(vectors.shuffled(generator), batch_sentences) for _ in range(passes)
    )
    return ((batch, update / updates) for update, batch in enumerate(every_batch, start=1))
