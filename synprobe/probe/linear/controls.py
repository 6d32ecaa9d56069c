"""Control tasks (Hewitt and Liang 2019): the same labels, fixed at random for each word type."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from synprobe.probe.features import Data, Text
from synprobe.probe.linear.classifier import best_classes
from synprobe.probe.linear.fit import Fitter, head_key
from synprobe.probe.linear.trained import LinearProbe
from synprobe.probe.training.logistic import UNSEEN
from synprobe.store.alignment import Indices
from synprobe.store.results import Control
from synprobe.syntax.metrics import Counts, paired_test
from synprobe.syntax.trees import Sentence


def controls(probes: Sequence[LinearProbe], splits: Mapping[str, Data], seed: int) -> list[Control]:
    """For probes that were fitted in one way."""
    train, dev, test = (splits[split] for split in ("train", "dev", "test"))
    sentences = {split: data.text.sentences for split, data in splits.items()}
    of_probes, wanted = [], []
    for probe in probes:
        labelled = {split: probe.classes.labels(d.text).labelled for split, d in splits.items()}
        among = np.flatnonzero(labelled["train"])
        donors = {s: among[drawn] for s, drawn in draw_donors(sentences, len(among), seed).items()}
        heads = probe.classes.heads(train.text, dev.text)
        drawn = [
            {s: np.where(labelled[s], h.train[donors[s]], UNSEEN) for s in splits} for h in heads
        ]
        wanted.append([targets["test"] for targets in drawn])
        # Selectivity is a property of one probe, so the control keeps the real task's strength.
        strengths = [fit.get("strength") for fit in probe.diagnostics["heads"].values()]
        of_probes.append(
            [
                replace(head, train=targets["train"], dev=targets["dev"], strength=strength)
                for head, targets, strength in zip(heads, drawn, strengths, strict=True)
            ]
        )
    distinct = {head_key(head): head for heads in of_probes for head in heads}
    fits = Fitter(probes[0].settings, train, dev, probes[0].resources).fit([*distinct.values()])
    guesses = dict(zip(distinct, best_classes(fits, probes[0].scaled(test.vectors)), strict=True))
    found = []
    for probe, heads, targets in zip(probes, of_probes, wanted, strict=True):
        best = best_classes(probe.classifiers, probe.scaled(test.vectors))
        real = _accuracy(probe, test.text, best == probe.classes.targets(test.text))
        control = _accuracy(
            probe, test.text, np.equal([guesses[head_key(h)] for h in heads], targets)
        )
        gap = paired_test([real], [control])
        found.append(
            Control(
                accuracy=real.f1, control_accuracy=control.f1, selectivity=gap.difference, ci=gap.ci
            )
        )
    return found


def draw_donors(
    splits: Mapping[str, Sequence[Sentence]], candidates: int, seed: int
) -> dict[str, Indices]:
    """For every word, which of the labelled training words gives it its label. A type always gets
    the same one, so control labels are as frequent as real ones, and can be memorised but not
    inferred."""
    types: dict[str, int] = {}
    numbered = {
        split: np.array([types.setdefault(w, len(types)) for s in sentences for w in s.words])
        for split, sentences in splits.items()
    }
    donors = np.random.default_rng(seed).integers(candidates, size=len(types))
    return {split: donors[numbers] for split, numbers in numbered.items()}


def _accuracy(probe: LinearProbe, test: Text, right: np.ndarray) -> Counts:
    """Of whole labels: every head must be right."""
    columns = right.all(0), *[probe.classes.labels(test).labelled] * 2
    return Counts(np.add.reduceat(np.stack(columns, axis=1), test.alignment.first_words, dtype=int))
