"""A trained NAP probe, which parses at any beam and under either score."""

import time
from functools import cached_property

import msgspec
import torch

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
from synprobe.probe.nap.settings import NapSettings, usual_pool
from synprobe.probe.nap.training import Teaching, losses, network_for, new_network, train_network
from synprobe.probe.training.checkpoints import prefixed, under
from synprobe.probe.training.resources import Resources
from synprobe.progress import progress_bar
from synprobe.specs.probing import ProbeSpec


class NapProbe(TrainedProbe[NapSettings]):
    """Its weights are the `scaling` and the `network`'s, and its labels a `Vocabulary`."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return msgspec.convert(self.labels, Vocabulary)

    @cached_property
    def network(self) -> Network:
        weights = under("network.", self.weights)
        width = weights["keys_and_values.weight"].shape[1]
        with torch.device("meta"):  # so that a false size in a stranger's file allocates nothing
            network = network_for(self.settings.fit, self.vocabulary, width)
        network.load_state_dict(weights, assign=True)
        return network

    @property
    def beam(self) -> Beam:
        """The default one, if its result was never searched."""
        size = self.settings.beam or ProbeSpec.beams[0]
        pool = self.settings.shift_pool or usual_pool(size)
        return Beam(size=size, pool=pool, joint=self.settings.score != "actions")

    def searcher(self) -> Searcher:
        hardware, grammar = self.resources.hardware, None
        if self.settings.fit.masked:
            grammar = Grammar(self.settings.oracle, self.vocabulary.actions, hardware.device)
        return Searcher(self.network, self.vocabulary, grammar, hardware)

    def scaled(self, vectors: FeatureSource) -> FeatureSource:
        return scaled_by(self.weights, vectors, self.resources.hardware.dtype)

    def predict(self, vectors: FeatureSource, words: Text) -> Prediction:
        searcher, beam = self.searcher(), self.beam
        score = "joint" if beam.joint else "actions"
        description = f"parse {self.settings.strategy}, {score}, beam {beam.size}"
        with progress_bar(description, total=len(words.tokens.ids), unit="tokens", delay=2) as bar:
            parses = parse_split(
                searcher,
                self.scaled(vectors),
                words,
                beam,
                bar.update,
                memory=self.resources.memory,
            )
        counts = {"failure_rate": parses.failed, "repaired_tree_rate": parses.completed}
        return Prediction(parses.trees, {k: 100 * n / len(parses.trees) for k, n in counts.items()})

    def assess(self, test: Data) -> Assessment:
        recipe = self.settings.fit
        split = token_split(test.text, recipe)
        teaching = Teaching(
            self.scaled(test.vectors), _examples(self.settings, test.text, self.vocabulary)
        )
        size, hardware = recipe.training.batch_sentences, self.resources.hardware
        found = test.shared(
            self.settings.for_fitting(), lambda: losses(self.network, teaching, hardware, size)
        )
        dropped = self.diagnostics["dropped_sentences"] | {"test": split.dropped_sentences}
        lifted = {"lifted_arc_rate": 100 * split.lifted_arcs / split.arcs} if split.arcs else {}
        return Assessment(
            scores={"bits_per_token": found.bits_per_token},
            diagnostics={
                "action_loss": found.action_loss,
                "token_loss": found.token_loss,
                "unseen_action_rate": found.unseen_action_rate,
                "lost_bracket_rate": 100 * split.lost_brackets / max(split.word_brackets, 1),
                "dropped_sentences": dropped,
                **lifted,
            },
            bits=found.bits.round(3).tolist(),
            coded_words=found.tokens.tolist(),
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
    held_out = Teaching(sources[1], _examples(settings, dev.text, vocabulary))
    history = train_network(
        network,
        Teaching(sources[0], _examples(settings, train.text, vocabulary)),
        held_out,
        recipe.training,
        resources.hardware,
        seed=settings.seed,
        checkpoint=resources.checkpoint(train, settings),
        description=f"train {settings.strategy} {features.setup}{layer}",
    )
    on_dev = losses(network, held_out, resources.hardware, recipe.training.batch_sentences)
    return NapProbe(
        settings=settings,
        weights=prefixed("network.", network.state_dict()) | scaling,
        labels=msgspec.to_builtins(vocabulary),
        diagnostics={
            "epochs": len(history),
            "dev_loss": on_dev.bits_per_token,  # which chooses the layer
            "training_seconds": round(time.perf_counter() - started, 1),
            "dropped_sentences": {name: split.dropped_sentences for name, split in splits.items()},
        },
        resources=resources,
    )


def _examples(settings: NapSettings, text: Text, vocabulary: Vocabulary) -> Examples:
    split = token_split(text, settings.fit)
    key = (settings.strategy, settings.own, settings.fit, vocabulary)
    return text.shared(key, lambda: examples_of(split, settings.oracle, vocabulary))
