"""Teacher-forced training with early stopping. Each epoch ends in a checkpoint."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from synprobe.batching import batches
from synprobe.hardware import Hardware
from synprobe.probe.features import FeatureSource, Member
from synprobe.probe.nap.data import Example, Examples, Vocabulary
from synprobe.probe.nap.memory import DEVICE_FACTOR, PASS_BYTES, pass_bytes
from synprobe.probe.nap.network import Network
from synprobe.probe.nap.settings import NapRecipe, NapTraining
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.probe.training.dropout import dropout
from synprobe.probe.training.schedules import Plateaus
from synprobe.probe.training.trainer import train
from synprobe.store.alignment import Indices, starts_of

# Sentences are sorted by length within this many batches: little padding, yet fresh batches.
_SORTED_BATCHES = 50
_STRATA = 2

Pass = tuple[list[Tensor], list[Example]]  # the network's inputs


@dataclass(frozen=True)
class Teaching:
    """Vectors, with the actions and tokens that they are to predict."""

    source: FeatureSource
    examples: Examples

    def kept(self, group: Iterable[Member]) -> list[Member]:
        return [member for member in group if member[0] in self.examples]

    def actions_of(self, member: Member) -> int:
        return len(self.examples[member[0]].actions)

    def passes(self, batch: Sequence[Member], network: Network) -> Iterator[Pass]:
        """A batch as network inputs; in parts, if it would not fit in memory."""
        of = partial(pass_bytes, network.size.lstm, token_logits=network.token_head.largest_class)
        sizes = [of(actions=self.actions_of(member), tokens=len(member[1])) for member in batch]
        for span in batches(sizes, PASS_BYTES * (1 if network.start.is_cpu else DEVICE_FACTOR)):
            part = batch[span]
            yield [rows for _, rows in part], [self.examples[number] for number, _ in part]


def network_for(recipe: NapRecipe, vocabulary: Vocabulary, width: int) -> Network:
    return Network(
        recipe.size,
        width=width,
        actions=len(vocabulary.actions),
        tokens=len(vocabulary.tokens),
        token_classes=recipe.token_classes,
    )


def new_network(
    recipe: NapRecipe, vocabulary: Vocabulary, width: int, seed: int, hardware: Hardware
) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return network_for(recipe, vocabulary, width).to(hardware.device)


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
        return found.action_loss + settings.token_weight * found.token_loss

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
    parameters = [*network.parameters()]

    def gradient(job: tuple[Pass, np.random.Generator]) -> Sequence[Tensor]:
        drop = partial(dropout, rate=settings.dropout, generator=job[1])
        with hardware.autocast():
            of_actions, of_tokens = network(*job[0], drop)
        gain = of_actions.sum() / actions + settings.token_weight * of_tokens.sum() / tokens
        return torch.autograd.grad(-gain, parameters, materialize_grads=True)

    with hardware.side_by_side(_STRATA) as ordered_map:
        for group in data.source.shuffled(generator):
            for batch in _batches(data, data.kept(group), settings.batch_sentences, generator):
                passes = [one for part in batch for one in data.passes(part, network)]
                jobs = zip(passes, generator.spawn(len(passes)), strict=True)
                total = reduce(_added, ordered_map(gradient, jobs))
                for parameter, part in zip(parameters, total, strict=True):
                    parameter.grad = part.contiguous()
                done += sum(map(len, batch))
                yield done / len(data.examples)


def _added(first: Sequence[Tensor], second: Sequence[Tensor]) -> Sequence[Tensor]:
    return [a + b for a, b in zip(first, second, strict=True)]


def _batches(
    data: Teaching, members: Sequence[Member], size: int, generator: np.random.Generator
) -> Iterator[list[list[Member]]]:
    """Each batch in parts of like length, one from each stratum. Batches of one length alone
    would pull the probe to and fro, and cost F1. Parts have about as many actions as each other,
    so that cores can take them side by side."""
    for start in range(0, len(members), size * _SORTED_BATCHES):
        ordered = sorted(members[start : start + size * _SORTED_BATCHES], key=data.actions_of)
        count = math.ceil(len(ordered) / size)
        sizes = np.array([*map(data.actions_of, ordered)])
        part_of = starts_of(sizes) * count * _STRATA // sizes.sum()
        parts = np.split(np.arange(len(ordered)), part_of.searchsorted(range(1, count * _STRATA)))
        # Neighbouring strata run in opposite directions, so that batches are of like size.
        strata = np.arange(len(parts)).reshape(_STRATA, count)
        strata[1::2] = strata[1::2, ::-1]
        for batch in generator.permutation(strata.T):
            if held := [[ordered[n] for n in parts[part]] for part in batch if len(parts[part])]:
                yield held


@dataclass(frozen=True, kw_only=True)
class Losses:
    """Teacher-forced. The arrays are by sentence, in the treebank's order."""

    action_loss: float  # nats for each action that training saw
    token_loss: float  # nats for each token or end, with rare tokens as one
    unseen_action_rate: float
    bits: NDArray[np.float64]  # the code length of tree and tokens
    tokens: Indices

    @property
    def bits_per_token(self) -> float:
        return float(self.bits.sum() / self.tokens.sum())


@torch.no_grad()
def losses(network: Network, data: Teaching, hardware: Hardware, size: int) -> Losses:
    order, found = [], []
    for group in data.source.in_order():
        members = data.kept(group)
        order += [number for number, _ in members]
        for first in range(0, len(members), size):
            for rows, examples in data.passes(members[first : first + size], network):
                with hardware.autocast():
                    found.append(network(rows, examples))
                hardware.end_step()
    examples, no_action = [data.examples[n] for n in order], network.action_head.out_features
    known = np.array([np.count_nonzero(example.actions != no_action) for example in examples])
    shifts = np.array([len(example.tokens) for example in examples])
    of_actions, of_tokens = (
        -np.add.reduceat(torch.cat(parts).cpu().numpy(), starts_of(counts), dtype=np.float64)
        for parts, counts in zip(zip(*found, strict=True), (known, shifts), strict=True)
    )
    bits = (of_actions + of_tokens) / math.log(2) + [e.spelling_bits for e in examples]
    return Losses(
        action_loss=float(of_actions.sum() / known.sum()),
        token_loss=float(of_tokens.sum() / shifts.sum()),
        unseen_action_rate=100 * (1 - int(known.sum()) / sum(len(e.actions) for e in examples)),
        bits=bits[np.argsort(order)],
        tokens=shifts[np.argsort(order)] - 1,
    )
