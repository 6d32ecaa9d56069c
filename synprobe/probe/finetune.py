"""Fine-tuning: the first paper's descent, through the encoder as well as the probe."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from synprobe.errors import SynprobeError
from synprobe.hardware import Hardware
from synprobe.probe.descent import adamw, dropout, initial_weights, step_falling, summed_loss
from synprobe.probe.features import Block, FeatureSource
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.probe.training.logistic import Head
from synprobe.progress import progress_bar
from synprobe.specs.probing import Descent
from synprobe.store.alignment import Indices


class TrainableFeatures(FeatureSource):
    """Word vectors that a module computes on demand."""

    module: nn.Module

    @abstractmethod
    def computed(self, sentences: Indices) -> Iterator[Block]:
        """These sentences in batches of like length, with gradients if they are enabled."""


class FineTuner(nn.Module):
    def __init__(
        self,
        heads: Sequence[Head],
        train: TrainableFeatures,
        settings: Descent,
        hardware: Hardware,
        seed: int,
    ) -> None:
        super().__init__()
        self.encoder = train.module
        self.heads = nn.ParameterList(
            initial_weights(head, train.width, settings, seed, hardware) for head in heads
        )
        self._targets = [torch.from_numpy(head.train).to(hardware.device) for head in heads]
        self._train = train
        self._settings = settings
        self._hardware = hardware
        self._seed = seed
        self._optimiser = adamw(list(self.parameters()), settings)

    def fit(
        self, checkpoint: Checkpoint, dev_score: Callable[[list[Tensor]], float] | None
    ) -> list[float]:
        """With `dev_score`, ends at the best epoch and returns each epoch's score.
        Without, ends at the last and returns each epoch's training loss."""
        settings, alignment = self._settings, self._train.alignment
        history, best = checkpoint.restore(self, self._optimiser)
        sentences, words = len(alignment.sentences), len(alignment.words)
        steps = math.ceil(sentences / settings.batch_sentences)
        total, done = settings.epochs * words, len(history) * words
        with progress_bar("fine-tuning", total=total, unit="words", done=done) as bar:
            for epoch in range(len(history), settings.epochs):
                generator = np.random.default_rng([self._seed, epoch])
                order, loss = generator.permutation(sentences), 0.0
                for step, first in enumerate(range(0, sentences, settings.batch_sentences)):
                    batch = order[first : first + settings.batch_sentences]
                    progress = (epoch * steps + step) / (settings.epochs * steps)
                    loss += self.step(batch, generator, progress) / words
                    bar.update(int(alignment.word_counts[batch].sum()))
                history.append(dev_score(list(self.heads)) if dev_score else loss)
                if dev_score and history[-1] > max(history[:-1], default=-1):
                    best = {
                        name: p.detach().to("cpu", copy=True) for name, p in self.named_parameters()
                    }
                checkpoint.save(self, self._optimiser, history, best)
        self.load_state_dict(best, strict=False)
        return history

    def step(self, batch: Indices, generator: np.random.Generator, progress: float) -> float:
        """One update, its gradient gathered over batches of like length. Returns the loss."""
        alignment, device = self._train.alignment, self._hardware.device
        count = int(alignment.word_counts[batch].sum())
        total = torch.zeros((), device=device)
        self.train()
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(int(generator.integers(2**63)))  # for the encoder's own dropout
            for sentences, rows in self._train.computed(batch):
                words = torch.from_numpy(alignment.words_of(sentences)).to(device)
                rows = dropout(rows, self._settings.dropout, generator)
                pairs = zip(self.heads, self._targets, strict=True)
                loss = torch.stack(
                    [summed_loss(w, rows, classes[words]) for w, classes in pairs]
                ).sum()
                (loss / count).backward()
                total += loss.detach()
        self.eval()
        if not total.isfinite():
            raise SynprobeError(
                "fine-tuning diverged: its loss is not finite; try --precision float32"
            )
        torch.nn.utils.clip_grad_norm_(self.parameters(), self._settings.clip)
        step_falling(self._optimiser, self._settings, progress)
        return float(total)
