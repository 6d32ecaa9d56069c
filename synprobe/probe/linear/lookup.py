"""The baseline with no model: each word gets its form's commonest label in training."""

from collections.abc import Sequence

import numpy as np
import torch
import xxhash

from synprobe.probe.features import FeatureSource, Text
from synprobe.probe.linear.trained import LabelProbe, ScoreBlocks
from synprobe.probe.training.checkpoints import Weights
from synprobe.store.alignment import Indices, joined_ranges
from synprobe.syntax.trees import Sentence


def lookup_table(train: Text, targets: Indices, classes: int) -> Weights:
    """A row for each pair of form and class, sorted by form."""
    pairs = np.stack([_forms(train.sentences), targets], axis=1)[targets >= 0]
    distinct, counts = np.unique(pairs, axis=0, return_counts=True)
    # Under the paper's recipe a class may be dev's alone, and must still have a finite score.
    shares = np.bincount(pairs[:, 1], minlength=classes).clip(min=0.5) / len(pairs)
    table = {
        "forms": distinct[:, 0],
        "classes": distinct[:, 1],
        "counts": counts,
        "shares": shares.astype(np.float32),
    }
    return {name: torch.from_numpy(values.copy()) for name, values in table.items()}


class LookupProbe(LabelProbe):
    """A form's counts are smoothed with one word's worth of the labels' overall shares, which
    also breaks ties. Forms are kept as hashes."""

    def log_probabilities(self, vectors: FeatureSource, words: Text) -> ScoreBlocks:
        forms, classes, counts, shares = (
            self.weights[name].cpu().numpy() for name in ("forms", "classes", "counts", "shares")
        )
        for numbers, _ in vectors.blocks():
            wanted = _forms([words.sentences[number] for number in numbers])
            starts, stops = forms.searchsorted(wanted), forms.searchsorted(wanted, "right")
            rows = joined_ranges(starts, stops - starts)
            table = np.tile(shares, (len(wanted), 1))
            table[np.arange(len(wanted)).repeat(stops - starts), classes[rows]] += counts[rows]
            table /= table.sum(1, keepdims=True)
            yield numbers, [np.log(table, out=table)]


def _forms(sentences: Sequence[Sentence]) -> Indices:
    hashes = [xxhash.xxh3_64_intdigest(w.encode()) for s in sentences for w in s.words]
    return np.array(hashes, dtype=np.uint64).view(np.int64)
