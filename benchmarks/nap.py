"""NAP's training and search, against the plain float32 versions in tests/probe/nap/reference.py.

Training: the same network, optimiser and data on both sides, and the F1 that each reaches.
Search: a probe just trained, on test sentences of evenly spread lengths.
Where the hardware has bfloat16, ours is timed both with it and without.
"""

from dataclasses import replace
from functools import partial
from statistics import mean

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common import print_ratio, product_rate, timed, timed_command
from synprobe import ProbeSpec, open_cache
from synprobe.hardware import Hardware
from synprobe.probe.features.scaling import scaled_by, standardise
from synprobe.probe.nap.data import examples_of, learnt_vocabulary, token_split
from synprobe.probe.nap.masks import Grammar
from synprobe.probe.nap.parsing import parse_split
from synprobe.probe.nap.search import Beam, Searcher
from synprobe.probe.nap.settings import usual_pool
from synprobe.probe.nap.training import Teaching, epoch_gradients, new_network, new_optimiser
from synprobe.syntax.metrics import bracket_counts
from synprobe.syntax.transitions import brackets_from_actions
from tests.probe.nap.reference import plain_epoch, plain_search

STRATEGY = "left-corner"
TREEBANK_SENTENCES = 1_600
SEEDS, EPOCHS = 3, 4
SEARCHED = 12


class Bench:
    def __init__(self, inputs):
        workspace = inputs.folder / "nap"
        # In a process of its own, so that the model is no part of any peak.
        timed_command(
            *("extract", "--model", inputs.model("GPT-2"), "--treebank", inputs.treebank("GUM")),
            *("--max-sentences", inputs.scaled(TREEBANK_SENTENCES), "--layer", 7, "--setup", "frz"),
            *("--device", inputs.device, "--workspace", workspace),
        )
        spec = ProbeSpec(strategies=[STRATEGY])
        task, self.data, self.resources = inputs.opened(open_cache(None, workspace=workspace), spec)
        self.recipe, strategy = task.settings.fit, task.settings.oracle
        self.splits = {name: token_split(of.text, self.recipe) for name, of in self.data.items()}
        self.vocabulary = learnt_vocabulary(self.splits["train"], strategy)
        self.examples = examples_of(self.splits["train"], strategy, self.vocabulary)
        self.grammar = Grammar(strategy, self.vocabulary.actions, inputs.hardware.device)
        self.scaling = standardise(
            self.data["train"], self.data["dev"], torch.float32, correlation=False
        ).weights
        size = inputs.scaled(2000)
        self.beam = Beam(size=size, pool=usual_pool(size), joint=True)
        self.epochs = 1 if inputs.quick else EPOCHS
        self.long_tokens = 20 if inputs.quick else 200
        order = self.data["test"].text.alignment.stored_order
        step = max(len(order) // SEARCHED, 1)
        self.searched = self.data["test"].select(np.sort(order[step // 2 :: step][:SEARCHED]))

    def vectors(self, data, hardware):
        return scaled_by(self.scaling, data.vectors, hardware.dtype)

    def members(self, data, hardware):
        return [member for group in self.vectors(data, hardware).in_order() for member in group]

    def parse(self, network, data, beam, hardware):
        searcher = Searcher(network, self.vocabulary, self.grammar, hardware)
        vectors, memory = self.vectors(data, hardware), self.resources.memory
        return parse_split(searcher, vectors, data.text, beam, int, memory=memory).trees

    def training(self, hardware, seed, *, plain=False):
        """An epoch's time, with the network as its outcome."""
        settings, train = self.recipe.training, self.data["train"]
        network = new_network(self.recipe, self.vocabulary, train.vectors.width, seed, hardware)
        optimiser, generator = new_optimiser(network, settings), np.random.default_rng(seed)
        members = self.members(train, hardware)
        torch.manual_seed(seed)

        def epoch():
            if plain:
                return plain_epoch(network, optimiser, members, self.examples, settings, generator)
            teaching = Teaching(self.vectors(train, hardware), self.examples)
            for _ in epoch_gradients(network, teaching, settings, hardware, generator):
                optimiser.step()
                optimiser.zero_grad(set_to_none=False)
            return None

        timing = timed(lambda: [epoch() for _ in range(self.epochs)])
        return timing.per(self.epochs)._replace(outcome=network)

    def dev_f1(self, network):
        beam = Beam(size=20, pool=10, joint=True)
        trees = self.parse(network, self.data["dev"], beam, self.resources.hardware)
        return bracket_counts([*self.splits["dev"].trees.values()], trees, "evalb").f1

    def search(self, network, hardware):
        return timed(lambda: self.parse(network, self.searched, self.beam, hardware))

    def plain_search(self, network, hardware):
        """Its time, with each sentence's brackets; and the products that our search needs."""
        countable = Searcher(
            network, self.vocabulary, self.grammar, _Unpacked(hardware.device, "float32")
        )
        ids = token_split(self.searched.text, self.recipe).token_ids
        members = sorted(self.members(self.searched, hardware), key=lambda member: member[0])
        inputs = [(rows, self.vocabulary.token_numbers(ids[number])) for number, rows in members]

        def brackets(rows, tokens):
            limits = countable.round_limits(len(rows))
            found, _ = plain_search(
                network, self.vocabulary, STRATEGY, rows, tokens, self.beam, limits
            )
            return brackets_from_actions([self.vocabulary.actions[a] for a in found], len(rows))

        with FlopCounterMode(display=False) as counter:
            for rows, tokens in inputs:
                countable.search([rows], [tokens], self.beam)
        return timed(lambda: [brackets(*pair) for pair in inputs]), counter.get_total_flops()

    def long_sentence(self, network):
        """One run of training tokens, and the same tokens as ten sentences."""
        hardware, length = self.resources.hardware, self.long_tokens
        members = self.members(self.data["train"], hardware)[:length]
        states = torch.cat([rows for _, rows in members])[:length]
        ids = np.concatenate([self.examples[number].tokens[:-1] for number, _ in members])
        searcher = Searcher(network, self.vocabulary, self.grammar, hardware)

        def in_pieces(size):
            for first in range(0, length, size):
                rows = states[first : first + size]
                searcher.search([rows], [ids[first : first + len(rows) + 1]], self.beam)

        before = timed(lambda: None).peak
        whole, cut = (timed(partial(in_pieces, size)) for size in (length, length // 10))
        check = f"Adds {(whole.peak - before) / 1e6:.0f} MB"
        return f"That search on {length} tokens", whole, "On them as ten parts", cut, check


class _Unpacked(Hardware):
    """torch's FLOP counter does not know the packed kernels."""

    def fixed_linear(self, weight, bias=None):
        return lambda rows: torch.nn.functional.linear(rows, weight, bias)


def _averaged(timings):
    return max(timings, key=lambda t: t.peak)._replace(seconds=mean(t.seconds for t in timings))


def main(inputs):
    bench, usual = Bench(inputs), inputs.hardware
    exact = replace(usual, precision="float32")
    # Ours come first: memory that the plain versions took would count in later peaks.
    seeds = {exact: 1} | {usual: SEEDS}
    trained = {
        h: [bench.training(h, seed) for seed in range(seeds[h])]
        for h in (usual, exact)[: len(seeds)]
    }
    network = trained[usual][0].outcome
    searches = {hardware: bench.search(network, hardware) for hardware in trained}
    long_sentence = bench.long_sentence(network)

    def scores(timings):
        found = [bench.dev_f1(timing.outcome) for timing in timings]
        return f"{mean(found):.1f} ({', '.join(f'{f1:.1f}' for f1 in found)})"

    plain = [bench.training(exact, seed, plain=True) for seed in range(SEEDS)]
    for hardware, timings in trained.items():
        print_ratio(
            f"An epoch of NAP, {hardware.precision}",
            _averaged(timings),
            "A padded float32 loop",
            _averaged(plain),
            f"Dev F1 {scores(timings)} against {scores(plain)}" if hardware == usual else "",
        )
    plain, flops = bench.plain_search(network, exact)
    for hardware, ours in searches.items():
        same = sum(t.brackets == b for t, b in zip(ours.outcome, plain.outcome, strict=True))
        count, share = len(ours.outcome), flops / ours.seconds / product_rate(hardware)
        print_ratio(
            f"NAP search at beam {bench.beam.size}, a sentence, {hardware.precision}",
            ours.per(count),
            "A plain float32 search with the same early stop",
            plain.per(count),
            f"{same} of {count} parses the same; {share:.0%} of the product rate",
        )
    print_ratio(*long_sentence)
