"""Fine-tuning: descent through the encoder as well as the probe."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.hardware import Hardware
from synprobe.probe.features import FeatureSource
from synprobe.probe.features.live import LiveFeatures
from synprobe.probe.linear.descent import Heads, passes_and_updates
from synprobe.probe.linear.settings import Descent
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.probe.training.logistic import Head
from synprobe.probe.training.trainer import train
from synprobe.store.alignment import Indices


class FineTuner(nn.Module):
    def __init__(
        self,
        heads: Sequence[Head],
        vectors: LiveFeatures,
        settings: Descent,
        hardware: Hardware,
        seed: int,
    ) -> None:
        super().__init__()
        self.encoder = vectors.module
        self.heads = Heads(heads, [vectors.width], settings, hardware, seed)
        groups: list[dict[str, Any]] = [
            {"params": self.heads.parameters(), "lr": settings.rate},
            {"params": self.encoder.parameters(), "lr": settings.encoder_rate},
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        self._vectors = vectors
        self._settings = settings
        self._hardware = hardware
        self._seed = seed
        self._epoch_loss = torch.zeros((), device=hardware.device)

    def fit(self, dev: FeatureSource, checkpoint: Checkpoint | None) -> dict[str, Any]:
        """Returns how it went."""
        watches_dev = self._settings.stalls is not None
        history = train(
            self,
            self.optimiser,
            self._settings.schedule,
            self._epoch,
            partial(self._loss, dev if watches_dev else None),
            self._hardware,
            description="fine-tuning",
            checkpoint=checkpoint,
            is_slow=True,
        )
        by_epoch = "dev_error_by_epoch" if watches_dev else "training_loss_by_epoch"
        return {"epochs": len(history), by_epoch: history}

    def gather_gradient(self, batch: Indices, generator: np.random.Generator) -> Tensor:
        """Of one update, over batches of like length. Returns the summed loss."""
        alignment, device = self._vectors.alignment, self._hardware.device
        count = int(alignment.word_counts[batch].sum())
        total = torch.zeros((), device=device)
        self.train()
        with (
            torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
            # While any autocast is open, torch keeps its casts of the weights for the next batch.
            torch.autocast(device.type, enabled=False),
        ):
            torch.manual_seed(int(generator.integers(2**63)))  # for the encoder's own dropout
            for sentences, rows in self._vectors.computed(batch):
                words = alignment.words_of(sentences)
                loss = torch.stack(self.heads.losses(rows, words, generator, rows.dtype)).sum()
                (loss / count).backward()
                total += loss.detach()
        self.eval()
        nn.utils.clip_grad_norm_(self.parameters(), self._settings.clip)
        return total

    def _epoch(self, epoch: int) -> Iterator[float]:
        alignment, size = self._vectors.alignment, self._settings.batch_sentences
        generator, count = np.random.default_rng([self._seed, epoch]), len(alignment.sentences)
        passes, updates = passes_and_updates(count, self._settings)
        orders = [generator.permutation(count) for _ in range(passes)]
        every_batch = (
            order[first : first + size] for order in orders for first in range(0, count, size)
        )
        self._epoch_loss.zero_()
        for update, batch in enumerate(every_batch, start=1):
            self._epoch_loss += self.gather_gradient(batch, generator) / len(alignment.words)
            yield update / updates

    def _loss(self, dev: FeatureSource | None) -> float:
        """An error rate would hide that training has diverged."""
        if dev is None or not self._epoch_loss.isfinite():
            return float(self._epoch_loss)
        return self.heads.dev_error(dev)
