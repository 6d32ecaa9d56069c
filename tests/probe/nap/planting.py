"""Synthetic features that hold a noisy copy of what one strategy's parser does next.

Words stand for tokens. A word's vector says which word it is and where it stands, as a model's
states do. Its third part codes the actions that follow its SHIFT, or is noise alone.
"""

import zlib
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
import torch

from synprobe.hardware import Hardware
from synprobe.probe.features import Data, Features, Text
from synprobe.probe.features.source import HeldFeatures
from synprobe.probe.features.text import Tokens
from synprobe.probe.nap.settings import NAP_RECIPES, NapSettings, NapSize, NapTraining
from synprobe.probe.nap.trained import fit_nap
from synprobe.probe.training.resources import Resources
from synprobe.report.verdicts import Estimate, Standing, judge
from synprobe.store.alignment import Alignment
from synprobe.syntax.metrics import bracket_counts
from synprobe.syntax.transitions import SHIFT, STRATEGIES, actions_from_tree

WORD_WIDTH, PLACE_WIDTH, PLANT_WIDTH = 16, 8, 32
SMALL = replace(
    NAP_RECIPES["standard"],
    size=NapSize(embedding=16, lstm=48, attention=32, mlp=(96, 48)),
    token_classes=2,
    training=NapTraining(rate=1e-2, patience=3, plateau_patience=0),
)


class Plant(NamedTuple):
    strategy: str | None  # None: nothing is planted
    noise: float = 1  # its deviation, where the copy's is 1
    seed: int = 0


class _Trainable(HeldFeatures):
    def shuffled(self, generator):
        members = [member for group in self.in_order() for member in group]
        yield [members[index] for index in generator.permutation(len(members))]


@cache
def _code(name, width):
    return np.random.default_rng(zlib.crc32(repr(name).encode())).normal(size=width)


def _next_actions(tree, strategy):
    """For each word, a sum of random vectors: one for each action up to the next SHIFT."""
    actions = actions_from_tree(tree, STRATEGIES[strategy])
    shifts = [place for place, action in enumerate(actions) if action == SHIFT]
    runs = (actions[start + 1 : stop + 1] for start, stop in pairwise(shifts))
    return [sum(_code(s, PLANT_WIDTH) for s in enumerate(run)) / len(run) ** 0.5 for run in runs]


def texts_of(splits):
    words = sorted({word for sentences in splits.values() for s in sentences for word in s.words})
    ids = {word: number for number, word in enumerate(words)}

    def text(sentences):
        sizes = np.array([len(sentence.words) for sentence in sentences])
        places = np.concatenate([np.arange(size) for size in sizes])
        spans = np.stack([places, places, places + 1], axis=1)
        tokens = Tokens(
            np.array([ids[w] for s in sentences for w in s.words]), dict(enumerate(words))
        )
        return Text(
            sentences, Alignment.lay_out(sizes, sizes, spans, word_rows=False), lambda: tokens
        )

    return {split: text(sentences) for split, sentences in splits.items()}


def planted_data(texts, plant):
    generator, found = np.random.default_rng(plant.seed), {}
    for split, text in texts.items():
        words = [_code(word, WORD_WIDTH) for sentence in text.sentences for word in sentence.words]
        places = text.alignment.words[:, :1].repeat(PLACE_WIDTH, axis=1)
        copy = plant.noise * generator.normal(size=(len(words), PLANT_WIDTH))
        if plant.strategy:
            copy += [
                r for s in text.sentences for r in _next_actions(s.constituents, plant.strategy)
            ]
        rows = torch.from_numpy(np.hstack([words, places, copy])).float()
        vectors = _Trainable(rows, text.alignment, text.alignment.token_counts)
        found[split] = Data(text, vectors, Features(cache="planted", setup="frz"))
    return found


class Measured(NamedTuple):
    bits: list[float]  # of each test sentence
    counts: object  # of brackets, if there was a search


def measured(texts, plant, recipe=SMALL, beam=None):
    """Each strategy's probe, trained on these features."""
    data, found = planted_data(texts, plant), {}
    resources = Resources(hardware=Hardware.choose("cpu", "float32"), memory=10**9)
    for strategy in STRATEGIES:
        settings = NapSettings(strategy=strategy, fit=recipe, seed=plant.seed)
        probe, counts = fit_nap(settings, data["train"], data["dev"], resources), None
        if beam:
            probe = replace(probe, settings=msgspec.structs.replace(settings, beam=beam))
            trees = probe.predict(data["test"].vectors, texts["test"].without_gold).trees
            counts = bracket_counts(
                [s.constituents for s in texts["test"].sentences], trees, "evalb"
            )
        found[strategy] = Measured(probe.assess(data["test"]).bits, counts)
    return found


def standings_of(texts, found, baseline):
    """Each side is a list of what `measured` gave, one for each seed."""

    def length(name, seeds):
        bits = [fit[name].bits for fit in seeds]
        return Estimate.of_bits(bits, texts["test"].alignment.token_counts)

    return {name: Standing(length(name, found), length(name, baseline)) for name in STRATEGIES}


def verdict_on(texts, found, baseline):
    return judge(standings_of(texts, found, baseline), "noise")
