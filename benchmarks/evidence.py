"""The structural probe and DepProbe against a plain loop, with the same batches and schedule.
Control tasks and description length against the linear probe alone, to show what they add."""

from dataclasses import replace
from functools import partial

import torch

from benchmarks.common import print_ratio, timed
from benchmarks.inputs import score_of
from synprobe import ProbeSpec, run_probes
from synprobe.probe.features.scaling import standardise
from synprobe.probe.structural.fit import fit_map
from synprobe.probe.structural.pairs import gold_distances
from tests.probe.structural_reference import plain_fit

LAYER = 8


def main(inputs):
    cache, hardware = inputs.cache("mBERT", "Welsh", LAYER), inputs.hardware
    spec = ProbeSpec(layers=LAYER, probes=["structural"], setups=["frz"])
    task, splits, resources = inputs.opened(cache, spec)
    train, dev = splits["train"], splits["dev"]
    # This fit also spares both sides below from paying for the optimiser's imports.
    (probe,) = task.family.fit([task.settings], train, dev, resources)
    distances = gold_distances(train.text), gold_distances(dev.text)

    def fitted(fit, dtype):
        scaled = standardise(train, dev, dtype)
        for source in (scaled.train, scaled.dev):
            list(source.blocks())  # into memory
        timing = timed(lambda: fit(scaled.train, scaled.dev, distances, task.settings.fit, seed=0))
        with_map = replace(probe, weights=probe.weights | {"map": timing.outcome[0]})
        return timing._replace(outcome=score_of(with_map, task, splits["test"]))

    def whole_run(**options):
        spec = ProbeSpec(layers=LAYER, setups=["frz"], device=inputs.device, **options)
        where = {"cache": cache, "workspace": inputs.workspace}
        return timed(partial(run_probes, spec, force=True, **where))

    ours = fitted(partial(fit_map, hardware=hardware), hardware.dtype)
    plain = fitted(plain_fit, torch.float32)
    check = f"UUAS {ours.outcome:.1f} against {plain.outcome:.1f}"
    print_ratio("A structural fit", ours, "Autograd, a sentence at a time", plain, check)
    labelled = whole_run(probes=["depprobe"])
    check = f"LAS {labelled.outcome[0]['test']:.1f}"
    print_ratio("A whole DepProbe run", labelled, "That plain fit alone", plain, check)
    whole_run()  # compiles or loads the decoder
    alone = whole_run()
    for option in ("control", "mdl"):
        with_it = whole_run(**{option: True})
        print_ratio(f"A linear run with `--{option}`", with_it, "The run without it", alone)
