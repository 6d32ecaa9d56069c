"""Classifiers fitted by AdamW over batches of sentences: the first paper's fit, and the MLP's."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.hardware import Hardware, padded_rows, upload
from synprobe.probe.features import FeatureSource, joined
from synprobe.probe.linear.classifier import Classifier, best_classes
from synprobe.probe.linear.settings import Descent
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.probe.training.dropout import dropout
from synprobe.probe.training.epochs import epoch_batches, epoch_size
from synprobe.probe.training.logistic import UNSEEN, Head
from synprobe.probe.training.trainer import train
from synprobe.store.alignment import Indices


class Heads(nn.Module):
    """Classifiers under training."""

    def __init__(
        self,
        heads: Sequence[Head],
        widths: Sequence[int],
        settings: Descent,
        hardware: Hardware,
        seed: int,
    ) -> None:
        """`widths` are the vectors', and perhaps a hidden layer's."""
        super().__init__()
        self.layers = nn.ModuleList(
            nn.ParameterList(_initial_layers([*widths, head.classes], settings, seed))
            for head in heads
        ).to(hardware.device)
        self.classifiers = [Classifier(list(layers.parameters())) for layers in self.layers]
        self._targets = [torch.from_numpy(head.train).to(hardware.device) for head in heads]
        self._dev = np.array([head.dev for head in heads])
        self._settings = settings

    def losses(
        self, rows: Tensor, words: Indices, generator: np.random.Generator, dtype: torch.dtype
    ) -> list[Tensor]:
        """Each head's summed cross-entropy. They share the dropout of `rows`."""
        drop = partial(dropout, rate=self._settings.dropout, generator=generator)
        rows, index = padded_rows([drop(rows).to(dtype)]), upload(words, rows.device)
        return [
            nn.functional.cross_entropy(
                classifier.logits(rows, drop)[: len(words)],
                targets[index],
                ignore_index=UNSEEN,
                reduction="sum",
            )
            for classifier, targets in zip(self.classifiers, self._targets, strict=True)
        ]

    def dev_error(self, dev: FeatureSource) -> float:
        """In percent, of whole labels that training has."""
        known = (self._dev != UNSEEN).all(0)
        wrong = (best_classes(self.classifiers, dev) != self._dev).any(0)
        return float(100 * wrong[known].sum() / max(known.sum(), 1))


def _initial_layers(widths: Sequence[int], settings: Descent, seed: int) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(seed)
    for inputs, outputs in pairwise(widths):
        weights = torch.randn(outputs, inputs + 1, generator=generator)
        weights[:, -1] = 0
        yield weights * settings.initial_deviation


def passes_and_updates(sentences: int, settings: Descent) -> tuple[int, int]:
    """Of an epoch."""
    return epoch_size(sentences, settings.batch_sentences, settings.fewest_updates)


def descend(
    heads: Sequence[Head],
    vectors: FeatureSource,
    dev: FeatureSource,
    settings: Descent,
    hardware: Hardware,
    *,
    seed: int,
    hidden: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[Classifier]:
    """Heads share batches and dropout masks, but each is clipped and updated alone. So under a
    fixed schedule a head's fit does not depend on which others are fitted beside it."""
    generator = np.random.default_rng(seed)
    model = Heads(heads, [vectors.width, *[hidden or 0] * bool(hidden)], settings, hardware, seed)
    _, updates = passes_and_updates(len(vectors.row_counts), settings)

    def gradients(epoch: int) -> Iterator[float]:
        sizes = settings.batch_sentences, settings.fewest_updates
        for batch, share in epoch_batches(vectors, generator, *sizes):
            sentences, rows = joined(batch)
            words = vectors.alignment.words_of(sentences)
            losses = model.losses(rows, words, generator, hardware.dtype)
            for loss, classifier in zip(losses, model.classifiers, strict=True):
                (loss / len(rows)).backward()
                nn.utils.clip_grad_norm_(classifier.layers, settings.clip)
            yield share

    optimiser = torch.optim.AdamW(
        model.parameters(), lr=settings.rate, weight_decay=settings.weight_decay, fused=True
    )
    errors = train(
        model,
        optimiser,
        settings.schedule,
        gradients,
        partial(model.dev_error, dev) if settings.stalls else lambda: 0.0,
        hardware,
        description="fitting",
        checkpoint=checkpoint,
        generator=generator,
    )
    diagnostics = {"steps": len(errors) * updates, "epochs": len(errors)}
    return [Classifier(classifier.layers, diagnostics) for classifier in model.classifiers]
