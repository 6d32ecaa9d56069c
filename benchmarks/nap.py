"""NAP's training and search, against the plain versions in tests/probe/nap/reference.py.

Training: the same network, optimiser and data on both sides, and the F1 that each reaches.
Search: the probe just trained, on test sentences of evenly spread lengths.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common import print_ratio, product_rate, timed
from benchmarks.inputs import frozen_features
from synprobe import ProbeSpec
from synprobe.hardware import Hardware
from synprobe.probe.features import measure
from synprobe.probe.nap.data import number_splits, token_split
from synprobe.probe.nap.masks import Grammar
from synprobe.probe.nap.parsing import parse_split
from synprobe.probe.nap.search import Beam, Searcher
from synprobe.probe.nap.training import Data, new_network, new_optimiser, train_epoch
from synprobe.specs.treebank import SPLITS
from synprobe.syntax.metrics import bracket_counts
from synprobe.syntax.transitions import brackets_from_actions, get_strategy
from tests.probe.nap.reference import plain_epoch, plain_search

STRATEGY = "left-corner"
EPOCHS = 2
SENTENCES = 4


class Bench:
    def __init__(self, inputs):
        spec = ProbeSpec(layers=7, strategies=[STRATEGY])
        session = inputs.session("GPT-2", "GUM", spec)
        self.hardware, self.recipe = session.hardware, spec.nap_recipe
        size = inputs.scaled(2000)
        self.beam = Beam(size=size, pool=spec.shift_pool_for(size), joint=True)
        self.splits = {split: token_split(session.cache, split, self.recipe) for split in SPLITS}
        strategy = get_strategy(STRATEGY)
        self.vocabulary, self.examples = number_splits(self.splits, strategy)
        self.grammar = Grammar(strategy, self.vocabulary.actions, self.hardware.device)
        self.sources = frozen_features(session)
        moments, _ = measure(self.sources["train"], correlation=False)
        for source in self.sources.values():
            source.standardise(moments)

    def members(self, split):
        return [member for group in self.sources[split].in_order() for member in group]

    def searcher(self, hardware=None):
        return Searcher(self.network, self.vocabulary, self.grammar, hardware or self.hardware)

    def parse(self, split, numbers, beam):
        gold = self.splits[split]
        gold = replace(gold, trees={number: gold.trees[number] for number in numbers})
        examples = {number: self.examples[split][number] for number in numbers}
        parses = parse_split(self.searcher(), self.sources[split], gold, examples, beam, int)
        return list(gold.trees.values()), parses.trees

    def training(self, *, plain):
        """An epoch's time, with the dev F1 after the last as its outcome."""
        settings, examples = self.recipe.training, self.examples["train"]
        source = self.sources["train"]
        self.network = new_network(self.recipe, self.vocabulary, source.width, 0, self.hardware)
        learner = self.network, new_optimiser(self.network, settings)
        generator = np.random.default_rng(0)
        if plain:
            epoch = partial(
                plain_epoch, *learner, self.members("train"), examples, settings, generator
            )
        else:
            data = Data(source, examples)
            epoch = partial(train_epoch, *learner, data, settings, self.hardware, generator, int)
        timing = timed(lambda: [epoch() for _ in range(EPOCHS)]).per(EPOCHS)
        parsed = self.parse("dev", self.examples["dev"], Beam(size=20, pool=10, joint=True))
        return timing._replace(outcome=bracket_counts(*parsed, "evalb").f1)

    def search(self):
        members = self.members("test")
        step = len(members) // SENTENCES
        rows = dict(members[step // 2 :: step][:SENTENCES])
        inputs = [(states, self.examples["test"][number].tokens) for number, states in rows.items()]
        ours = timed(lambda: self.parse("test", rows, self.beam)[1])
        with FlopCounterMode(display=False) as counter:
            countable = self.searcher(_Unpacked(self.hardware.device, "float32"))
            for states, tokens in inputs:
                countable.search([states], [tokens], self.beam)
        share = counter.get_total_flops() / ours.seconds / product_rate(self.hardware)
        jobs = [(states, tokens, countable.round_limits(len(states))) for states, tokens in inputs]
        for name, prune in (
            ("A plain search, vectorised over hypotheses", False),
            ("That search, given our exact early stop", True),
        ):
            plain = timed(lambda prune=prune: [self.plain(*job, prune) for job in jobs])
            same = sum(t.brackets == b for t, b in zip(ours.outcome, plain.outcome, strict=True))
            print_ratio(
                f"NAP search at beam {self.beam.size}, a sentence",
                ours.per(SENTENCES),
                name,
                plain.per(SENTENCES),
                f"{same} of {SENTENCES} parses the same; {share:.0%} of the product rate",
            )

    def long_sentence(self, length=200):
        """One run of test tokens, against the same tokens as ten sentences."""
        members = self.members("test")
        states = torch.cat([rows for _, rows in members])[:length]
        ids = np.concatenate([self.examples["test"][n].tokens[:-1] for n, _ in members])
        searcher = self.searcher()

        def in_pieces(size):
            for first in range(0, length, size):
                rows = states[first : first + size]
                searcher.search([rows], [ids[first : first + len(rows) + 1]], self.beam)

        before = timed(lambda: None).peak
        whole, cut = (timed(partial(in_pieces, size)) for size in (length, length // 10))
        check = f"Adds {(whole.peak - before) / 1e6:.0f} MB"
        print_ratio(f"That search on {length} tokens", whole, "On them as ten parts", cut, check)

    def plain(self, states, tokens, limits, prune):
        actions, _ = plain_search(
            self.network, self.vocabulary, STRATEGY, states, tokens, self.beam, limits, prune=prune
        )
        return brackets_from_actions([self.vocabulary.actions[a] for a in actions], len(states))


class _Unpacked(Hardware):
    """torch's FLOP counter does not know the packed kernels."""

    def fixed_linear(self, weight, bias=None):
        return lambda rows: torch.nn.functional.linear(rows, weight, bias)


def main(inputs):
    bench = Bench(inputs)
    plain, ours = bench.training(plain=True), bench.training(plain=False)
    check = f"Dev F1 {ours.outcome:.1f} against {plain.outcome:.1f}"
    print_ratio("An epoch of NAP", ours, "A padded float32 loop", plain, check)
    bench.search()
    bench.long_sentence()
