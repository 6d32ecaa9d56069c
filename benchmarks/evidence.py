"""The probes of arcs against plain loops, with the same schedules.
Control tasks and description length against the linear probe alone, to show what they add."""

from dataclasses import replace
from functools import partial

import torch

from benchmarks.common import print_ratio, timed
from benchmarks.inputs import score_of
from synprobe import ProbeSpec, run_probes
from synprobe.probe.arcs.gold_arcs import GoldArcs
from synprobe.probe.bilinear.fit import fit_maps
from synprobe.probe.features.scaling import standardise
from synprobe.probe.polar.fit import PolarObjective
from synprobe.probe.structural.fit import Objective, fit_map
from synprobe.probe.structural.pairs import gold_distances
from tests.probe.plain_arcs import plain_bilinear_fit, plain_fit, polar_loss

LAYER = 8
FITS = {
    "bilinear": (fit_maps, plain_bilinear_fit),
    "polar": (fit_map, partial(plain_fit, loss_of=polar_loss)),
    "structural": (fit_map, plain_fit),
}


def compare_fits(inputs, cache, name):
    """Prints a row, and returns the plain loop's timing."""
    spec, hardware = ProbeSpec(layers=LAYER, probes=[name], setups=["frz"]), inputs.hardware
    task, splits, resources = inputs.opened(cache, spec)
    train, dev, settings = splits["train"], splits["dev"], task.settings.fit
    # This fit also spares both sides below from paying for the optimiser's imports.
    (probe,) = task.family.fit([task.settings], train, dev, resources)

    def gold(text):
        if name == "bilinear":
            return GoldArcs(text, probe.labels["relations"])
        if name == "structural":
            return Objective(gold_distances(text))
        arcs = GoldArcs(text, [(False, relation) for relation in probe.labels["relations"]])
        return PolarObjective(gold_distances(text), arcs, settings.angle_weight)

    def fitted(fit, dtype):
        scaled, wanted = standardise(train, dev, dtype), (gold(train.text), gold(dev.text))
        for source in (scaled.train, scaled.dev):
            list(source.blocks())  # into memory
        timing = timed(lambda: fit(scaled.train, scaled.dev, wanted, settings, seed=0))
        found = timing.outcome[0]
        weights = found._asdict() if name == "bilinear" else {"map": found}
        if name == "polar":
            weights["directions"] = wanted[0].directions(found, scaled.train)
        refitted = replace(probe, weights=probe.weights | weights)
        return timing._replace(outcome=score_of(refitted, task, splits["test"]))

    ours = fitted(partial(FITS[name][0], hardware=hardware), hardware.dtype)
    plain = fitted(FITS[name][1], torch.float32)
    check = f"{task.measure.name.split()[0]} {ours.outcome:.1f} against {plain.outcome:.1f}"
    print_ratio(f"A {name} fit", ours, "Autograd, a sentence at a time", plain, check)
    return plain


def main(inputs):
    cache = inputs.cache("mBERT", "Welsh", LAYER)

    def whole_run(**options):
        spec = ProbeSpec(layers=LAYER, setups=["frz"], device=inputs.device, **options)
        where = {"cache": cache, "workspace": inputs.workspace}
        return timed(partial(run_probes, spec, force=True, **where))

    plain = {name: compare_fits(inputs, cache, name) for name in FITS}["structural"]
    labelled = whole_run(probes=["depprobe"])
    check = f"LAS {labelled.outcome[0]['test']:.1f}"
    print_ratio("A whole DepProbe run", labelled, "That plain fit alone", plain, check)
    whole_run()  # compiles or loads the decoder
    alone = whole_run()
    for option in ("control", "mdl"):
        with_it = whole_run(**{option: True})
        print_ratio(f"A linear run with `--{option}`", with_it, "The run without it", alone)
