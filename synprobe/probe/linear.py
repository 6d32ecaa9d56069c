"""Linear probes on one layer, for any number of encodings, with their controls."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from synprobe.hardware import Hardware
from synprobe.probe.descent import descend
from synprobe.probe.features import CachedFeatures, FeatureSource, measure
from synprobe.probe.online_code import online_code
from synprobe.probe.tasks import Decoded, LabellingTask
from synprobe.probe.training.logistic import Fit, Head, Spectrum, fit_heads, predict
from synprobe.specs.probing import Convergence, Descent
from synprobe.store.alignment import Indices
from synprobe.store.files import digest
from synprobe.store.results import Control, DescriptionLength
from synprobe.syntax.metrics import Counts, paired_test


@dataclass(frozen=True, kw_only=True)
class Outcome:
    dev: Decoded
    test: Decoded
    diagnostics: dict[str, Any]  # how the fit went


class Fitter:
    """The one way that heads are fitted on a layer. Making it standardises the layer, if the
    recipe does."""

    def __init__(
        self,
        sources: Mapping[str, CachedFeatures],
        settings: Convergence | Descent,
        hardware: Hardware,
    ) -> None:
        self.sources = sources
        self._settings = settings
        self._hardware = hardware
        self.is_convex = isinstance(settings, Convergence)
        if self.is_convex:
            moments, correlation = measure(sources["train"], correlation=True)
            self._spectrum = Spectrum.of(correlation)
            for source in sources.values():
                source.standardise(moments, hardware.dtype)

    def fit(
        self,
        heads: Sequence[Head],
        train: FeatureSource | None = None,
        *,
        seed: int,
        for_coding: bool = False,
    ) -> list[Fit]:
        settings, train = self._settings, train or self.sources["train"]
        if isinstance(settings, Descent):
            return descend(heads, train, settings, self._hardware, seed)
        settings = settings.for_coding() if for_coding else settings
        return fit_heads(
            heads, train, self.sources["dev"], self._spectrum, settings, by_loss=for_coding
        )


class LayerProbes:
    """Each method answers for every task. Heads with equal targets are fitted once."""

    def __init__(self, tasks: Sequence[LabellingTask], fitter: Fitter) -> None:
        self._tasks = tasks
        self._fitter = fitter
        self._keys = [[_key(head) for head in task.heads.values()] for task in tasks]
        self._heads = {
            key: head
            for task, keys in zip(tasks, self._keys, strict=True)
            for key, head in zip(keys, task.heads.values(), strict=True)
        }
        self._fitted: dict[int, tuple[list[Fit], list[Indices]]] = {}

    def outcomes(self, seed: int) -> list[Outcome]:
        fits, test = self._fit(seed)
        by_task = map(self._by_task, (fits, self._predict(fits, "dev"), test))
        return [
            Outcome(
                dev=task.decode("dev", dev),
                test=task.decode("test", test),
                diagnostics={
                    "heads": {
                        name: {"classes": head.classes, **fit.diagnostics}
                        for (name, head), fit in zip(task.heads.items(), fits, strict=True)
                    }
                },
            )
            for task, fits, dev, test in zip(self._tasks, *by_task, strict=True)
        ]

    def controls(self, donors: Mapping[str, Indices], seed: int) -> list[Control]:
        fits, real = self._fit(seed)
        # Selectivity is a property of one probe, so the control keeps the real task's strength.
        heads = [
            replace(
                head,
                train=head.train[donors["train"]],
                dev=head.train[donors["dev"]],
                strength=fit.diagnostics.get("strength"),
            )
            for head, fit in zip(self._heads.values(), fits, strict=True)
        ]
        guessed = self._predict(self._fitter.fit(heads, seed=seed), "test")
        controls = []
        for task, *found in zip(self._tasks, *map(self._by_task, (real, guessed)), strict=True):
            wanted = task.test_targets, [h.train[donors["test"]] for h in task.heads.values()]
            accuracy, control = map(self._accuracy, found, wanted)
            gap = paired_test([accuracy], [control])
            controls.append(
                Control(
                    accuracy=accuracy.f1,
                    control_accuracy=control.f1,
                    selectivity=gap.difference,
                    ci=gap.ci,
                )
            )
        return controls

    def description_lengths(self, seed: int) -> list[DescriptionLength]:
        fit = partial(self._fitter.fit, seed=seed, for_coding=True)
        words, bits = online_code([*self._heads.values()], self._fitter.sources["train"], fit, seed)
        lengths = []
        for task, of_heads in zip(self._tasks, self._by_task(bits), strict=True):
            uniform = math.log2(max(task.training_labels, 2))
            blocks = [words[0] * uniform, *np.sum(of_heads, axis=0).tolist()]
            lengths.append(
                DescriptionLength(
                    kbits=sum(blocks) / 1000,
                    uniform_kbits=sum(words) * uniform / 1000,
                    compression=sum(words) * uniform / sum(blocks),
                    blocks=list(zip(words, blocks, strict=True)),
                )
            )
        return lengths

    def _fit(self, seed: int) -> tuple[list[Fit], list[Indices]]:
        """The fits, and their classes for test."""
        seed = 0 if self._fitter.is_convex else seed
        if seed not in self._fitted:
            fits = self._fitter.fit([*self._heads.values()], seed=seed)
            self._fitted[seed] = fits, self._predict(fits, "test")
        return self._fitted[seed]

    def _predict(self, fits: Sequence[Fit], split: str) -> list[Indices]:
        return predict([fit.weights for fit in fits], self._fitter.sources[split])

    def _by_task(self, values: Any) -> list[Any]:
        value_of = dict(zip(self._heads, values, strict=True))
        return [[value_of[key] for key in keys] for keys in self._keys]

    def _accuracy(self, found: Sequence[Indices], wanted: Sequence[Indices]) -> Counts:
        """Of whole labels on test: every part must be right."""
        alignment = self._fitter.sources["test"].alignment
        right = np.add.reduceat(np.equal(found, wanted).all(0), alignment.first_words, dtype=int)
        return Counts(np.stack([right, alignment.word_counts, alignment.word_counts], axis=1))


def _key(head: Head) -> tuple[int, str, str]:
    return head.classes, digest(head.train), digest(head.dev)
