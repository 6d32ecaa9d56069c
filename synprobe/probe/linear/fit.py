"""From settings to trained classifiers of words. Heads with equal targets are fitted once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from synprobe.grouping import grouped
from synprobe.probe.family import Problem
from synprobe.probe.features import Data, FeatureSource
from synprobe.probe.features.live import LiveFeatures
from synprobe.probe.features.scaling import Standardised, standardise
from synprobe.probe.linear.classes import Classes
from synprobe.probe.linear.classifier import Classifier
from synprobe.probe.linear.descent import descend
from synprobe.probe.linear.finetune import FineTuner
from synprobe.probe.linear.lookup import LookupProbe, lookup_table
from synprobe.probe.linear.settings import LabelSettings
from synprobe.probe.linear.trained import LabelProbe, LinearProbe
from synprobe.probe.training import logistic
from synprobe.probe.training.checkpoints import Weights
from synprobe.probe.training.logistic import Head
from synprobe.probe.training.resources import Resources
from synprobe.progress import notice
from synprobe.store.files import digest

HeadKey = tuple[int, str, str, float | None]


def head_key(head: Head) -> HeadKey:
    return head.classes, digest(head.train), digest(head.dev), head.strength


@dataclass(frozen=True)
class Fitter:
    """The one way that heads are fitted on a layer's frozen vectors."""

    settings: LabelSettings
    train: Data
    dev: Data
    resources: Resources

    @cached_property
    def scaled(self) -> Standardised | None:
        if not (self.settings.convergence or self.settings.hidden):
            return None
        return standardise(self.train, self.dev, self.resources.hardware.dtype)

    @property
    def vectors(self) -> FeatureSource:
        return self.scaled.train if self.scaled else self.train.vectors

    def problem(self, heads: Sequence[Head]) -> logistic.Problem:
        assert self.scaled is not None
        return logistic.Problem(heads, self.scaled.train, self.scaled.dev, self.scaled.spectrum)

    def fit(self, heads: Sequence[Head], *, part: FeatureSource | None = None) -> list[Classifier]:
        """A `part` of the training vectors is for the online code, which goes by dev loss."""
        settings, vectors = self.settings, part or self.vectors
        if convergence := settings.convergence:
            _, _, dev, spectrum = self.problem(heads)
            convergence = convergence.for_coding() if part else convergence
            fits = logistic.fit_heads(
                heads,
                vectors,
                dev,
                spectrum,
                convergence,
                by_loss=bool(part),
                memory=self.resources.memory,
            )
            return _classifiers(fits)
        descent, hidden, seed = settings.descent, settings.hidden, settings.seed
        assert descent is not None
        # Heads that stop by their own dev accuracy cannot share a schedule.
        groups = [[head] for head in heads] if descent.stalls else [heads]
        return [
            classifier
            for group in groups
            for classifier in descend(
                group,
                vectors,
                self.scaled.dev if self.scaled else self.dev.vectors,
                descent,
                self.resources.hardware,
                seed=seed,
                hidden=hidden,
                checkpoint=self.resources.checkpoint(
                    self.train, descent, hidden, seed, [*map(head_key, group)]
                ),
            )
        ]


def fit_labellings(
    problems: Sequence[Problem[LabelSettings]], resources: Resources
) -> list[list[LabelProbe]]:
    """Convex fits that agree in their settings are run together, across the layers."""
    probes: list[dict[int, LabelProbe]] = [{} for _ in problems]
    fittings = []
    for found, (every, train, dev) in zip(probes, problems, strict=True):
        for index, settings in enumerate(every):
            if settings.is_lookup or settings.finetune:
                found[index] = _fit_alone(settings, train, dev, resources)
        frozen = [(index, s) for index, s in enumerate(every) if index not in found]
        for group in grouped(frozen, lambda pair: pair[1].method):
            fittings.append(
                _Fitting(dict(group), Fitter(group[0][1], train, dev, resources), found)
            )
    for alike in grouped(fittings, lambda fitting: fitting.fitter.settings.convergence):
        if convergence := alike[0].fitter.settings.convergence:
            layers = [fitting.fitter.problem([*fitting.heads.values()]) for fitting in alike]
            fitted = logistic.fit_layers(
                layers, convergence, resources.hardware, memory=resources.memory
            )
            fits = list(map(_classifiers, fitted))
        else:
            fits = [fitting.fitter.fit([*fitting.heads.values()]) for fitting in alike]
        for fitting, classifiers in zip(alike, fits, strict=True):
            fitting.finish(classifiers)
    return [[found[index] for index in sorted(found)] for found in probes]


class _Fitting:
    """The probes of one layer that one fitter serves."""

    def __init__(
        self, settings: dict[int, LabelSettings], fitter: Fitter, probes: dict[int, LabelProbe]
    ) -> None:
        self.fitter = fitter
        self.heads: dict[HeadKey, Head] = {}
        self._probes = probes
        self._waiting = []
        splits = {"train": fitter.train.text, "dev": fitter.dev.text}
        for index, one in settings.items():
            classes = Classes.learnt(one, splits)
            heads = classes.heads(*splits.values())
            keys = list(map(head_key, heads))
            self.heads.update(zip(keys, heads, strict=True))
            self._waiting.append((index, one, classes, keys))

    def finish(self, classifiers: Sequence[Classifier]) -> None:
        fitted, fitter = dict(zip(self.heads, classifiers, strict=True)), self.fitter
        for index, settings, classes, keys in self._waiting:
            probe = _probe(settings, classes, [fitted[key] for key in keys], fitter.resources)
            probe.weights.update(fitter.scaled.weights if fitter.scaled else {})
            self._probes[index] = probe


def _fit_alone(settings: LabelSettings, train: Data, dev: Data, resources: Resources) -> LabelProbe:
    classes = Classes.learnt(settings, {"train": train.text, "dev": dev.text})
    heads = classes.heads(train.text, dev.text)
    if settings.finetune is None:
        table = lookup_table(train.text, heads[0].train, heads[0].classes)
        return LookupProbe(
            settings=settings, weights=table, labels=classes.to_keep(), resources=resources
        )
    assert isinstance(train.vectors, LiveFeatures)
    tuner = FineTuner(heads, train.vectors, settings.finetune, resources.hardware, settings.seed)
    history = tuner.fit(dev.vectors, resources.checkpoint(train, settings))
    probe = _probe(settings, classes, tuner.heads.classifiers, resources)
    probe.diagnostics.update(history)
    return probe


def _probe(
    settings: LabelSettings, classes: Classes, fitted: Sequence[Classifier], resources: Resources
) -> LinearProbe:
    weights: Weights = {}
    heads = {}
    for (name, known), classifier in zip(classes.of_heads.items(), fitted, strict=True):
        weights |= classifier.weights(name)
        heads[name] = {"classes": len(known), **classifier.diagnostics}
        if not classifier.diagnostics.get("converged", True):
            notice(f"The fit of {name} reached the limit of steps before it converged.")
    return LinearProbe(
        settings=settings,
        weights=weights,
        labels=classes.to_keep(),
        diagnostics={"heads": heads},
        resources=resources,
    )


def _classifiers(fits: Sequence[logistic.Fit]) -> list[Classifier]:
    return [Classifier([fit.weights], fit.diagnostics) for fit in fits]
