"""Teacher-forced training with early stopping. Each epoch ends in a checkpoint."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synprobe.errors import SynprobeError
from synprobe.hardware import Hardware
from synprobe.probe.descent import dropout
from synprobe.probe.features import FeatureSource, Member
from synprobe.probe.nap.data import Examples, Vocabulary
from synprobe.probe.nap.network import Network
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.progress import progress_bar
from synprobe.specs.probing import NapRecipe, NapTraining

# Sentences are sorted by length within this many batches: little padding, yet fresh batches.
_SORTED_BATCHES = 50
_STRATA = 2
_MOST_ATTENTION_CELLS = 2**24


@dataclass(frozen=True)
class Data:
    source: FeatureSource
    examples: Examples

    def kept(self, group: Iterable[Member]) -> list[Member]:
        return [member for member in group if member[0] in self.examples]

    def actions_of(self, member: Member) -> int:
        return len(self.examples[member[0]].actions)

    def passes(self, batch: Sequence[Member]) -> Iterator[tuple[list[Tensor], list[Any]]]:
        """A batch as network inputs; in parts, if its attention would not fit in memory."""
        cells = max(self.actions_of(member) * len(member[1]) for member in batch)
        size = max(1, _MOST_ATTENTION_CELLS // cells)
        for first in range(0, len(batch), size):
            part = batch[first : first + size]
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


def train(
    network: Network,
    training: Data,
    dev: Data,
    settings: NapTraining,
    hardware: Hardware,
    *,
    seed: int,
    checkpoint: Checkpoint,
    description: str,
) -> list[float]:
    """Leaves the network at its best epoch on dev, and returns each epoch's dev loss."""
    optimiser = new_optimiser(network, settings)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, factor=settings.plateau_factor, patience=settings.plateau_patience
    )
    history, best = checkpoint.restore(network, optimiser)
    for loss in history:
        schedule.step(loss)
    actions = sum(len(example.actions) for example in training.examples.values())
    # Early stopping leaves the end open, so the bar counts to the earliest possible one.
    with progress_bar(
        description, total=actions, unit="actions", done=len(history) * actions
    ) as bar:
        while len(history) < (last := _last_epoch(history, settings)):
            bar.total = last * actions
            bar.set_postfix_str(f"epoch {len(history) + 1} of {last} or more", refresh=False)
            generator = np.random.default_rng([seed, len(history)])
            train_epoch(network, optimiser, training, settings, hardware, generator, bar.update)
            found = losses(network, dev, hardware, settings.batch_sentences)
            history.append(found["action_loss"] + settings.token_weight * found["token_loss"])
            if not math.isfinite(history[-1]):
                raise SynprobeError(f"training of {description} diverged; try --recipe standard")
            if history[-1] == min(history):
                best = {name: value.clone() for name, value in network.state_dict().items()}
            schedule.step(history[-1])
            checkpoint.save(network, optimiser, history, best)
    network.load_state_dict(best)
    return history


def _last_epoch(history: Sequence[float], settings: NapTraining) -> int:
    best_epoch = history.index(min(history)) + 1 if history else 1
    return min(best_epoch + settings.patience, settings.epochs)


def train_epoch(
    network: Network,
    optimiser: torch.optim.Optimizer,
    data: Data,
    settings: NapTraining,
    hardware: Hardware,
    generator: np.random.Generator,
    advance: Callable[[int], Any],
) -> None:
    # Losses are divided by the size of an average batch, so that all actions weigh the same.
    batch_share = min(settings.batch_sentences / len(data.examples), 1)
    actions = batch_share * sum(len(example.actions) for example in data.examples.values())
    tokens = batch_share * sum(len(example.tokens) for example in data.examples.values())
    drop = partial(dropout, rate=settings.dropout, generator=generator)
    for group in data.source.shuffled(generator):
        for batch in _batches(data, data.kept(group), settings.batch_sentences, generator):
            for rows, examples in chain.from_iterable(map(data.passes, batch)):
                with hardware.autocast():
                    of_actions, of_tokens = network(rows, examples, drop)
                gain = of_actions.sum() / actions + settings.token_weight * of_tokens.sum() / tokens
                (-gain).backward()
                advance(len(of_actions))
            optimiser.step()
            optimiser.zero_grad(set_to_none=False)


def _batches(
    data: Data, members: Sequence[Member], size: int, generator: np.random.Generator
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
def losses(network: Network, data: Data, hardware: Hardware, size: int) -> dict[str, float]:
    """Teacher-forced nats per action and per token, and the rate of actions never trained on."""
    totals = torch.zeros(2, device=hardware.device)
    known = 0
    for group in data.source.in_order():
        members = data.kept(group)
        for first in range(0, len(members), size):
            for rows, examples in data.passes(members[first : first + size]):
                with hardware.autocast():
                    of_actions, of_tokens = network(rows, examples)
                totals -= torch.stack([of_actions.sum(), of_tokens.sum()])
                known += len(of_actions)
    everything = data.examples.values()
    return {
        "action_loss": float(totals[0]) / known,
        "token_loss": float(totals[1]) / sum(len(example.tokens) for example in everything),
        "unseen_action_rate": 100 * (1 - known / sum(len(e.actions) for e in everything)),
    }
