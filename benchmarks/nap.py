"""NAP's training and search, against the plain versions in tests/probe/nap/reference.py.

Training: the same network, optimiser and data on both sides, and the F1 that each reaches.
Search: the probe just trained (or a stored one), on every n-th test sentence.
"""

import copy
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common import arguments, describe, timed
from synprobe import ProbeSpec
from synprobe.hardware import Hardware
from synprobe.probe.checkpoints import load_tensors, under
from synprobe.probe.features import measure
from synprobe.probe.nap.data import number_splits, token_split
from synprobe.probe.nap.masks import Grammar
from synprobe.probe.nap.parsing import parse_split
from synprobe.probe.nap.search import Beam, Searcher
from synprobe.probe.nap.training import Data, losses, new_network, new_optimiser, train_epoch
from synprobe.specs import SPLITS
from synprobe.store.cache import Cache
from synprobe.study.plan import plan_runs
from synprobe.study.session import Session
from synprobe.syntax.metrics import bracket_counts
from synprobe.syntax.transitions import brackets_from_actions, get_strategy
from tests.probe.nap.reference import plain_epoch, plain_search


class Bench:
    def __init__(self, given):
        self.given = given
        self.spec = ProbeSpec(layers=given.layer, strategies=[given.strategy], device=given.device)
        session = Session(Cache(given.cache), self.spec, workspace=None)
        self.hardware, self.recipe = session.hardware, self.spec.nap_recipe
        self.beam = Beam(size=given.beam, pool=self.spec.shift_pool_for(given.beam), joint=True)
        self.rate = describe(self.hardware)
        self.splits = {split: token_split(session.cache, split, self.recipe) for split in SPLITS}
        strategy = get_strategy(given.strategy)
        self.vocabulary, self.examples = number_splits(self.splits, strategy)
        self.grammar = Grammar(strategy, self.vocabulary.actions, self.hardware.device)
        self.sources = session.features(plan_runs(self.spec, session.cache.manifest)[0], None)
        moments, _ = measure(self.sources["train"], correlation=False)
        for source in self.sources.values():
            source.standardise(moments)
        width = self.sources["train"].width
        self.untrained = partial(new_network, self.recipe, self.vocabulary, width, 0, self.hardware)
        self.network = self.untrained()

    def members(self, split):
        return [member for group in self.sources[split].in_order() for member in group]

    def parse(self, network, split, numbers, beam, hardware=None):
        gold = self.splits[split]
        gold = replace(gold, trees={number: gold.trees[number] for number in numbers})
        examples = {number: self.examples[split][number] for number in numbers}
        searcher = Searcher(network, self.vocabulary, self.grammar, hardware or self.hardware)
        parses = parse_split(searcher, self.sources[split], gold, examples, beam, lambda _: None)
        return list(gold.trees.values()), parses.trees

    def training(self, side):
        """Seconds an epoch. Leaves the network at its best epoch on dev."""
        settings, examples = self.recipe.training, self.examples["train"]
        data, dev = (Data(self.sources[split], self.examples[split]) for split in ("train", "dev"))
        self.network = network = self.untrained()
        optimiser, generator = new_optimiser(network, settings), np.random.default_rng(0)
        epoch = partial(
            train_epoch, network, optimiser, data, settings, self.hardware, generator, int
        )
        if side == "plain":
            members = self.members("train")
            epoch = partial(plain_epoch, network, optimiser, members, examples, settings, generator)
        seconds, states = 0, {}
        for _ in range(self.given.epochs):
            seconds += timed(epoch)[0] / self.given.epochs
            found = losses(network, dev, self.hardware, settings.batch_sentences)
            loss = found["action_loss"] + settings.token_weight * found["token_loss"]
            states[loss] = copy.deepcopy(network.state_dict())
        network.load_state_dict(states[min(states)])
        print(
            f"training, {side}: {seconds:.1f} s an epoch; dev losses", *(f"{x:.3f}" for x in states)
        )
        return seconds

    def print_f1(self, name):
        beam = Beam(size=20, pool=10, joint=True)
        parsed = self.parse(self.network, "dev", self.examples["dev"], beam)
        print(f"{name}: dev F1 at beam 20 {bracket_counts(*parsed, 'evalb').f1:.1f}", flush=True)

    def search(self):
        given = self.given
        beam = self.beam
        members = self.members("test")
        step = len(members) // given.sentences
        rows = dict(members[step // 2 :: step][: given.sentences])
        seconds, (_, trees) = timed(lambda: self.parse(self.network, "test", rows, beam))
        print(f"search, synprobe {seconds / len(rows):6.2f} s a sentence")
        searcher = Searcher(self.network, self.vocabulary, self.grammar, self.hardware)
        inputs = [(states, self.examples["test"][number].tokens) for number, states in rows.items()]
        for name, prune in (("plain", False), ("plain with the exact early stop", True)):
            plain, found = timed(
                lambda prune=prune: [self.plain(searcher, *i, beam, prune) for i in inputs]
            )
            same = sum(
                tree.brackets == brackets for tree, brackets in zip(trees, found, strict=True)
            )
            print(
                f"search, {name} {plain / len(rows):6.2f} s a sentence; "
                f"ratio {plain / seconds:.1f}; {same} of {len(rows)} parses the same"
            )
        with FlopCounterMode(display=False) as counter:
            countable = Searcher(
                self.network,
                self.vocabulary,
                self.grammar,
                _Unpacked(self.hardware.device, "float32"),
            )
            for states, tokens in inputs:
                countable.search([states], [tokens], beam)
        share = counter.get_total_flops() / seconds / self.rate
        print(f"search runs at {share:.0%} of the product rate")

    def long_sentence(self, tokens=200):
        """The growth of Linux's high-water mark while one long run of test tokens is parsed."""

        def peak():
            return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])

        members = self.members("test")[:20]
        states = torch.cat([rows for _, rows in members])[:tokens]
        ids = np.concatenate([self.examples["test"][n].tokens[:-1] for n, _ in members])
        searcher = Searcher(self.network, self.vocabulary, self.grammar, self.hardware)
        Path("/proc/self/clear_refs").write_text("5")
        before = peak()
        searcher.search([states], [ids[: tokens + 1]], self.beam)
        print(f"search of {len(states)} tokens adds {(peak() - before) / 1000:.0f} MB")

    def plain(self, searcher, states, tokens, beam, prune):
        limits = searcher.round_limits(len(states))
        actions, _ = plain_search(
            self.network,
            self.vocabulary,
            self.given.strategy,
            states,
            tokens,
            beam,
            limits,
            prune=prune,
        )
        return brackets_from_actions([self.vocabulary.actions[a] for a in actions], len(states))


class _Unpacked(Hardware):
    """torch's FLOP counter does not know the packed kernels."""

    def fixed_linear(self, weight, bias=None):
        return lambda rows: torch.nn.functional.linear(rows, weight, bias)


def main():
    given = arguments(
        __doc__,
        cache=None,
        layer="7",
        strategy="left-corner",
        train="plain,synprobe",
        epochs=2,
        probe="",
        beam=2000,
        sentences=4,
    )
    bench = Bench(given)
    seconds = {}
    for side in filter(None, given.train.split(",")):
        seconds[side] = bench.training(side)
        bench.print_f1(side)
    if len(seconds) == 2:
        print(f"training ratio {seconds['plain'] / seconds['synprobe']:.2f}")
    if given.probe:
        bench.network.load_state_dict(under("network/", load_tensors(Path(given.probe))[0]))
        bench.print_f1("stored probe")
    if given.sentences:
        bench.search()
    bench.long_sentence()


if __name__ == "__main__":
    main()
