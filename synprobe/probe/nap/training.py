"""Teacher-forced training with early stopping. Each epoch ends in a checkpoint."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synprobe.batching import batches
from synprobe.hardware import Hardware
from synprobe.probe.features import FeatureSource, Member
from synprobe.probe.nap.data import Examples, Vocabulary
from synprobe.probe.nap.memory import DEVICE_FACTOR, PASS_BYTES, pass_bytes
from synprobe.probe.nap.network import Network
from synprobe.probe.nap.settings import NapRecipe, NapTraining
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.probe.training.dropout import dropout
from synprobe.probe.training.schedules import Plateaus
from synprobe.probe.training.trainer import train

# Sentences are sorted by length within this many batches: little padding, yet fresh batches.
_SORTED_BATCHES = 50
_STRATA = 2


@dataclass(frozen=True)
class Teaching:
    """Vectors, with the actions and tokens that they are to predict."""

    source: FeatureSource
    examples: Examples

    def kept(self, group: Iterable[Member]) -> list[Member]:
        return [member for member in group if member[0] in self.examples]

    def actions_of(self, member: Member) -> int:
        return len(self.examples[member[0]].actions)

    def passes(
        self, batch: Sequence[Member], network: Network
    ) -> Iterator[tuple[list[Tensor], list[Any]]]:
        """A batch as network inputs; in parts, if it would not fit in memory."""
        of = partial(pass_bytes, network.size.lstm, token_logits=network.token_head.largest_class)
        sizes = [of(actions=self.actions_of(member), tokens=len(member[1])) for member in batch]
        for span in batches(sizes, PASS_BYTES * (1 if network.start.is_cpu else DEVICE_FACTOR)):
            part = batch[span]
            yield [rows for _, rows in part], [self.examples[number] for number, _ in part]


def new_network(
    recipe: NapRecipe, vocabulary: Vocabulary, width: int, seed: int, hardware: Hardware
) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Network(
            recipe.size,
            width=width,
            actions=len(vocabulary.actions),
            tokens=len(vocabulary.tokens),
            token_classes=recipe.token_classes,
        ).to(hardware.device)


def new_optimiser(network: Network, settings: NapTraining) -> torch.optim.Adam:
    return torch.optim.Adam(
        network.parameters(), lr=settings.rate, weight_decay=settings.weight_decay, fused=True
    )


def train_network(
    network: Network,
    training: Teaching,
    dev: Teaching,
    settings: NapTraining,
    hardware: Hardware,
    *,
    seed: int,
    checkpoint: Checkpoint | None,
    description: str,
) -> list[float]:
    """Leaves the network at its best epoch on dev, and returns each epoch's dev loss."""

    def gradients(epoch: int) -> Iterator[float]:
        generator = np.random.default_rng([seed, epoch])
        return epoch_gradients(network, training, settings, hardware, generator)

    def dev_loss() -> float:
        found = losses(network, dev, hardware, settings.batch_sentences)
        return found["action_loss"] + settings.token_weight * found["token_loss"]

    schedule = Plateaus(
        epochs=settings.epochs,
        fall=settings.plateau_factor,
        plateau=settings.plateau_patience,
        patience=settings.patience,
    )
    return train(
        network,
        new_optimiser(network, settings),
        schedule,
        gradients,
        dev_loss,
        hardware,
        description=description,
        checkpoint=checkpoint,
        is_slow=True,
    )


def epoch_gradients(
    network: Network,
    data: Teaching,
    settings: NapTraining,
    hardware: Hardware,
    generator: np.random.Generator,
) -> Iterator[float]:
    done = 0
    # Losses are divided by the size of an average batch, so that all actions weigh the same.
    batch_share = min(settings.batch_sentences / len(data.examples), 1)
    actions = batch_share * sum(len(example.actions) for example in data.examples.values())
    tokens = batch_share * sum(len(example.tokens) for example in data.examples.values())
    drop = partial(dropout, rate=settings.dropout, generator=generator)
    for group in data.source.shuffled(generator):
        for batch in _batches(data, data.kept(group), settings.batch_sentences, generator):
            for rows, examples in chain.from_iterable(data.passes(part, network) for part in batch):
                with hardware.autocast():
                    of_actions, of_tokens = network(rows, examples, drop)
                gain = of_actions.sum() / actions + settings.token_weight * of_tokens.sum() / tokens
                (-gain).backward()
                done += len(examples)
            yield done / len(data.examples)


def _batches(
    data: Teaching, members: Sequence[Member], size: int, generator: np.random.Generator
) -> Iterator[list[list[Member]]]:
    """Each batch in parts of like length, one from each stratum. Batches of one length alone
    would pull the probe to and fro, and cost F1."""
    for start in range(0, len(members), size * _SORTED_BATCHES):
        ordered = sorted(members[start : start + size * _SORTED_BATCHES], key=data.actions_of)
        count = math.ceil(len(ordered) / size)
        parts = np.array_split(np.arange(len(ordered)), count * _STRATA)
        # Neighbouring strata run in opposite directions, so that batches are of like size.
        strata = np.arange(len(parts)).reshape(_STRATA, count)
        strata[1::2] = strata[1::2, ::-1]
        for batch in generator.permutation(strata.T):
            yield [[ordered[index] for index in parts[part]] for part in batch if len(parts[part])]


@torch.no_grad()
def losses(network: Network, data: Teaching, hardware: Hardware, size: int) -> dict[str, float]:
    """Teacher-forced nats per action and per token, and the rate of actions never trained on."""
    totals = torch.zeros(2, device=hardware.device)
    known = 0
    for group in data.source.in_order():
        members = data.kept(group)
        for first in range(0, len(members), size):
            for rows, examples in data.passes(members[first : first + size], network):
                with hardware.autocast():
                    of_actions, of_tokens = network(rows, examples)
                totals -= torch.stack([of_actions.sum(), of_tokens.sum()])
                known += len(of_actions)
                hardware.end_step()
    everything = data.examples.values()
    return {
        "action_loss": float(totals[0]) / known,
        "token_loss": float(totals[1]) / sum(len(example.tokens) for example in everything),
        "unseen_action_rate": 100 * (1 - known / sum(len(e.actions) for e in everything)),
    }
