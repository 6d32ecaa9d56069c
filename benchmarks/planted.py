"""Which measure names the strategy that was planted in synthetic features?

The trees are short ones of GUM, and the probe is a small one. tests/probe/nap/planting.py says
what the features hold. The baseline has the same features with nothing planted.
"""

from itertools import permutations

import numpy as np

from benchmarks.common import print_header, print_row
from synprobe import TreebankSpec, load_treebank
from synprobe.syntax.transitions import STRATEGIES
from tests.probe.nap.planting import Plant, measured, standings_of, texts_of, verdict_on

SIZES = {"train": 800, "dev": 100, "test": 200}
WORDS = range(6, 17)
BEAM = 10
EMPTY_FITS = 8
PLANTS = [
    *(Plant(strategy, noise) for noise in (1, 2) for strategy in STRATEGIES),
    *(Plant(None, seed=seed) for seed in (1, 2)),
]
COLUMNS = (
    "Planted",
    "Noise",
    "Best F1",
    "Most F1 gained",
    "Shortest code",
    "Bits saved",
    "Verdict",
)


def short_sentences(inputs):
    splits = load_treebank(TreebankSpec(path=inputs.treebank("GUM"))).splits
    generator, found = np.random.default_rng(0), {}
    for split, size in SIZES.items():
        short = [sentence for sentence in splits[split] if len(sentence.words) in WORDS]
        chosen = generator.permutation(len(short))[: inputs.scaled(size)]
        found[split] = [short[number] for number in sorted(chosen)]
    return found


def cells(plant, texts, found, baseline):
    sides = [found], [baseline]
    standings, verdict = standings_of(texts, *sides), verdict_on(texts, *sides)
    merits = (
        lambda name: found[name].counts.f1,
        lambda name: found[name].counts.f1 - baseline[name].counts.f1,
        lambda name: -standings[name].length.value,
    )
    return (
        plant.strategy or "nothing",
        f"{plant.noise:g}",
        *(max(STRATEGIES, key=merit) for merit in merits),
        " / ".join(f"{standing.saved.value:z.2f}" for standing in standings.values()),
        verdict.leader if verdict.is_clear else "none",
    )


def main(inputs):
    texts = texts_of(short_sentences(inputs))
    baseline = measured(texts, Plant(None), beam=BEAM)
    print_header(*COLUMNS)
    for plant in PLANTS[:1] if inputs.quick else PLANTS:
        print_row(*cells(plant, texts, measured(texts, plant, beam=BEAM), baseline))
    seeds = range(10, 10 + (2 if inputs.quick else EMPTY_FITS))
    empty = [measured(texts, Plant(None, seed=seed)) for seed in seeds]
    false = [verdict_on(texts, [a], [b]).is_clear for a, b in permutations(empty, 2)]
    print(f"\nWith nothing planted, {sum(false)} of {len(false)} pairs of seeds get a verdict.")
