"""The structural probe and DepProbe against a plain loop, with the same batches and schedule.
Control tasks and description length against the linear probe alone, to show what they add."""

from dataclasses import replace
from functools import partial

from synprobe.probe.tree_probes import TreeTask

from benchmarks.common import print_ratio, timed
from benchmarks.inputs import frozen_features
from synprobe import ProbeSpec, run_probes
from synprobe.probe.linear import Fitter
from synprobe.probe.structural import fit_map
from synprobe.probe.training.convergence import Convergence
from synprobe.syntax.metrics import undirected_counts
from tests.probe.structural_reference import plain_fit

LAYER = 8


def main(inputs):
    session = inputs.session("mBERT", "Welsh", ProbeSpec(layers=LAYER))
    task, sources = TreeTask(session.splits), frozen_features(session)
    Fitter(sources, Convergence(), session.hardware)  # standardises
    distances = task.distances["train"], task.distances["dev"]
    data = sources["train"], sources["dev"], distances, session.spec.structural

    def uuas(timing):
        trees = task.read("test", sources["test"], timing.outcome[0], None).trees["structural"]
        return undirected_counts(task.gold["test"], trees).f1

    def whole_run(**options):
        spec = ProbeSpec(layers=LAYER, setups=["frz"], device=inputs.device, **options)
        where = {"cache": session.cache, "workspace": inputs.workspace}
        return timed(partial(run_probes, spec, force=True, **where))

    # An epoch of each first, or whichever runs first would pay for the optimiser's imports.
    brief = *data[:-1], replace(data[-1], epochs=1)
    fit_map(*brief, session.hardware, seed=0)
    plain_fit(*brief, seed=0)
    ours = timed(lambda: fit_map(*data, session.hardware, seed=0))
    plain = timed(lambda: plain_fit(*data, seed=0))
    check = f"UUAS {uuas(ours):.1f} against {uuas(plain):.1f}"
    print_ratio("A structural fit", ours, "Autograd, a sentence at a time", plain, check)
    labelled = whole_run(probes=["depprobe"])
    check = f"LAS {labelled.outcome[0]['test']:.1f}"
    print_ratio("A whole DepProbe run", labelled, "That plain fit alone", plain, check)
    alone = whole_run()
    for option in ("control", "mdl"):
        with_it = whole_run(**{option: True})
        print_ratio(f"A linear run with `--{option}`", with_it, "The run without it", alone)
