"""A trained NAP probe, which parses at any beam and under either score."""

import time
from functools import cached_property

import msgspec

from synprobe.probe.family import Assessment, Prediction, TrainedProbe
from synprobe.probe.features import Data, FeatureSource, Text
from synprobe.probe.features.scaling import scaled_by, standardise
from synprobe.probe.nap.data import (
    Examples,
    Vocabulary,
    examples_of,
    learnt_vocabulary,
    token_split,
)
from synprobe.probe.nap.masks import Grammar
from synprobe.probe.nap.network import Network
from synprobe.probe.nap.parsing import parse_split
from synprobe.probe.nap.search import Beam, Searcher
from synprobe.probe.nap.settings import NapSettings
from synprobe.probe.nap.training import Teaching, losses, new_network, train_network
from synprobe.probe.training.checkpoints import prefixed, under
from synprobe.probe.training.resources import Resources
from synprobe.progress import progress_bar


class NapProbe(TrainedProbe[NapSettings]):
    """Its weights are the `scaling` and the `network`'s, and its labels a `Vocabulary`."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return msgspec.convert(self.labels, Vocabulary)

    @cached_property
    def network(self) -> Network:
        weights = under("network.", self.weights)
        width, hardware = weights["keys_and_values.weight"].shape[1], self.resources.hardware
        network = new_network(self.settings.fit, self.vocabulary, width, 0, hardware)
        network.load_state_dict(weights)
        return network

    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        settings, hardware, grammar = self.settings, self.resources.hardware, None
        if settings.fit.masked:
            grammar = Grammar(settings.oracle, self.vocabulary.actions, hardware.device)
        searcher = Searcher(self.network, self.vocabulary, grammar, hardware)
        beam = Beam(size=settings.beam, pool=settings.shift_pool, joint=settings.score == "joint")
        description = f"parse {settings.strategy}, {settings.score}, beam {settings.beam}"
        with progress_bar(description, total=len(words.tokens.ids), unit="tokens", delay=2) as bar:
            scaled = scaled_by(self.weights, vectors, hardware.dtype)
            parses = parse_split(
                searcher, scaled, words, beam, bar.update, memory=self.resources.memory
            )
        counts = {"failure_rate": parses.failed, "repaired_tree_rate": parses.completed}
        return Prediction(parses.trees, {k: 100 * n / len(parses.trees) for k, n in counts.items()})

    def assess(self, test: Data) -> Assessment:
        recipe = self.settings.fit
        split = token_split(test.text, recipe)
        teaching = Teaching(
            scaled_by(self.weights, test.vectors, self.resources.hardware.dtype),
            _examples(self.settings, test.text, self.vocabulary),
        )
        size, hardware = recipe.training.batch_sentences, self.resources.hardware
        found = test.shared(
            self.settings.for_fitting(), lambda: losses(self.network, teaching, hardware, size)
        )
        dropped = self.diagnostics["dropped_sentences"] | {"test": split.dropped_sentences}
        lost = 100 * split.lost_brackets / max(split.word_brackets, 1)
        return Assessment(
            diagnostics=found | {"lost_bracket_rate": lost, "dropped_sentences": dropped}
        )


def fit_nap(settings: NapSettings, train: Data, dev: Data, resources: Resources) -> NapProbe:
    started, recipe, features = time.perf_counter(), settings.fit, train.features
    splits = {"train": token_split(train.text, recipe), "dev": token_split(dev.text, recipe)}
    vocabulary = learnt_vocabulary(splits["train"], settings.oracle)
    sources, scaling = (train.vectors, dev.vectors), {}
    if recipe.standardise and features.setup != "noise":
        scaled = standardise(train, dev, resources.hardware.dtype, correlation=False)
        sources, scaling = (scaled.train, scaled.dev), scaled.weights
    network = new_network(recipe, vocabulary, sources[0].width, settings.seed, resources.hardware)
    layer = "" if features.layer is None else f" layer {features.layer}"
    history = train_network(
        network,
        Teaching(sources[0], _examples(settings, train.text, vocabulary)),
        Teaching(sources[1], _examples(settings, dev.text, vocabulary)),
        recipe.training,
        resources.hardware,
        seed=settings.seed,
        checkpoint=resources.checkpoint(train, settings),
        description=f"train {settings.strategy} {features.setup}{layer}",
    )
    return NapProbe(
        settings=settings,
        weights=prefixed("network.", network.state_dict()) | scaling,
        labels=msgspec.to_builtins(vocabulary),
        diagnostics={
            "epochs": len(history),
            "dev_loss": min(history),
            "training_seconds": round(time.perf_counter() - started, 1),
            "dropped_sentences": {name: split.dropped_sentences for name, split in splits.items()},
        },
        resources=resources,
    )


def _examples(settings: NapSettings, text: Text, vocabulary: Vocabulary) -> Examples:
    split = token_split(text, settings.fit)
    key = (settings.strategy, settings.own, settings.fit, vocabulary)
    return text.shared(key, lambda: examples_of(split, settings.oracle, vocabulary))
