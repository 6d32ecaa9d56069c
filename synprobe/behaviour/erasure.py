"""Erasers for a property of words, fitted on a cache's train split and checked on the others."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from synprobe.behaviour.erasers import Eraser
from synprobe.errors import SynprobeError, require_choice
from synprobe.hardware import Hardware, upload
from synprobe.probe.features import Features, FeatureSource
from synprobe.probe.features.scaling import measure
from synprobe.probe.features.source import Block
from synprobe.probe.features.splits import cached_vectors, text_of
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.logistic import UNSEEN, Head, Spectrum, fit_heads
from synprobe.specs.treebank import SPLITS
from synprobe.store.alignment import Alignment, Indices
from synprobe.store.cache import Cache
from synprobe.store.pair_results import Erasure, Readability
from synprobe.syntax.encodings import ENCODINGS, require_kind
from synprobe.syntax.tags import require_tag_name, tags_of
from synprobe.syntax.trees import Sentence

# Fixed, since dev trains this probe and test must choose nothing.
_PROBE_STRENGTH = 1e-2


class Erasers(NamedTuple):
    eraser: Eraser
    control: Eraser  # fitted to the same labels, shuffled
    readable: Readability


def require_erasable(name: str) -> None:
    """Refuse what is neither a tag nor a part of an encoding's label."""
    encoding = name.partition(":")[0]
    if encoding in ENCODINGS:
        require_choice(
            "part of a label", name, [f"{encoding}:{p}" for p in ENCODINGS[encoding].parts]
        )
        return
    try:
        require_tag_name(name)
    except SynprobeError:
        raise SynprobeError(
            f"cannot erase {name!r}; name upos, xpos, a feature such as feats:Number, or a part "
            "of an encoding's label such as 2-planar:relation"
        ) from None


class Property:
    """Each word's class in a cache's splits. Words that have none are no part of any fit."""

    def __init__(self, cache: Cache, name: str, among: Sequence[str]) -> None:
        self._cache = cache
        self._texts = {split: text_of(cache, split) for split in SPLITS}
        label = self._labeller(name)
        labels = {
            split: [
                value if not among or upos in among else None
                for sentence in text.sentences
                for value, upos in zip(label(sentence), tags_of(sentence, "upos"), strict=True)
            ]
            for split, text in self._texts.items()
        }
        for split, values in labels.items():
            if len({*values} - {None}) < (1 if split == "test" else 2):
                words = f"{', '.join(among)} words" if among else "words"
                raise SynprobeError(
                    f"the {words} of {cache.manifest.treebank.name}'s {split} split have fewer "
                    f"than two values of {name}, so it cannot be erased and checked"
                )
        classes = sorted({v for values in labels.values() for v in values if v is not None})
        numbers = {None: UNSEEN} | {value: number for number, value in enumerate(classes)}
        self._classes = {s: np.array([numbers[v] for v in values]) for s, values in labels.items()}

    def _labeller(self, name: str) -> Callable[[Sentence], Sequence[str | None]]:
        kind, _, part = name.partition(":")
        if kind not in ENCODINGS:
            return lambda sentence: tags_of(sentence, name)
        encoding, treebank = ENCODINGS[kind], self._cache.manifest.treebank
        require_kind(encoding, treebank.kinds, treebank.name)
        trees = [sentence.tree(encoding.kind) for sentence in self._texts["train"].sentences]
        adapted, place = encoding.adapted(trees, factored=True), encoding.parts.index(part)
        return lambda s: [label[place] for label in adapted.labels_from_tree(s.tree(encoding.kind))]

    def erasers(self, erasure: Erasure, hardware: Hardware, memory: int) -> Erasers:
        """`memory` is for keeping vectors; what does not fit is read again."""
        features = Features(
            cache=erasure.cache,
            setup="frz",
            feature_set="frz",
            layer=erasure.layer,
            pool=erasure.pool,
            skip_space_marker=True,
        )
        train, dev, test = (
            _Labelled(
                cached_vectors(features, self._cache, split, text, hardware, memory // 3),
                self._classes[split],
            )
            for split, text in self._texts.items()
        )
        eraser, control = (e.to(hardware.device) for e in _fitted(train, erasure.seed))
        readable = Readability(
            before=_probe_accuracy(dev, test),
            after=_probe_accuracy(dev.changed(eraser), test.changed(eraser)),
            majority=100 * float(np.mean(test.labels == np.bincount(dev.labels).argmax())),
            test_words=len(test.labels),
            fitted_words=len(train.labels),
            directions=len(eraser.writing),
        )
        return Erasers(eraser, control, readable)


class _Labelled(FeatureSource):
    """The words that have a class, as if there were no others."""

    def __init__(
        self, whole: FeatureSource, classes: Indices, change: Eraser | None = None
    ) -> None:
        self._whole, self._classes, self._change = whole, classes, change
        is_kept, alignment = classes != UNSEEN, whole.alignment
        self.labels, self.width = classes[is_kept], whole.width
        self.row_counts = np.add.reduceat(is_kept.astype(np.int64), alignment.first_words)
        sentences = np.column_stack([alignment.sentences[:, :2], self.row_counts])
        self.alignment = Alignment(sentences, alignment.words[is_kept])

    def changed(self, eraser: Eraser) -> "_Labelled":
        return _Labelled(self._whole, self._classes, eraser)

    def blocks(self) -> Iterator[Block]:
        for sentences, rows in self._whole.blocks():
            classes = self._classes[self._whole.alignment.words_of(sentences)]
            if len(kept := np.flatnonzero(classes != UNSEEN)):
                rows = rows.index_select(0, upload(kept, rows.device))
                yield sentences, self._change(rows) if self._change else rows


def _fitted(train: _Labelled, seed: int) -> Iterator[Eraser]:
    moments, correlation = measure(train, correlation=True)
    values, labels = np.unique(train.labels, return_inverse=True)
    both = np.stack([labels, len(values) + np.random.default_rng(seed).permutation(labels)])
    sums = torch.zeros(2 * len(values), train.width, dtype=torch.float64)
    for sentences, rows in train.blocks():
        centred = (rows - moments.mean).cpu().double()
        for classes in both[:, train.alignment.words_of(sentences)]:
            sums.index_add_(0, torch.from_numpy(classes.copy()), centred)
    mean, deviation, correlation = (
        part.cpu().double() for part in (moments.mean, moments.deviation, correlation)
    )
    covariance: Tensor = correlation * deviation.outer(deviation)
    for cross in (sums / len(labels)).chunk(2):
        yield Eraser.fitted(mean, covariance, cross.T, len(labels))


def _probe_accuracy(dev: _Labelled, test: _Labelled) -> float:
    """On train, erased vectors give any linear probe zero weights; so this one learns from dev."""
    moments, correlation = measure(dev, correlation=True)
    fitted, scored = (source.standardised(moments, torch.float32) for source in (dev, test))
    classes = 1 + int(max(dev.labels.max(), test.labels.max()))
    head = Head(classes=classes, train=dev.labels, dev=test.labels, strength=_PROBE_STRENGTH)
    weights = fit_heads([head], fitted, scored, Spectrum.of(correlation), Convergence())[0].weights
    hits = 0
    for sentences, rows in scored.blocks():
        best = (rows @ weights[:, :-1].T + weights[:, -1]).argmax(1).cpu().numpy()
        hits += int((best == test.labels[test.alignment.words_of(sentences)]).sum())
    return 100 * hits / len(test.labels)
