"""Structural and DepProbe runs. Both read the same map, which is fitted once."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from synprobe.probe.features import FeatureSource
from synprobe.probe.linear import Fitter
from synprobe.probe.structural import fit_map
from synprobe.probe.tree_probes import TreeReading, TreeTask
from synprobe.progress import progress_bar
from synprobe.specs.probing import Convergence
from synprobe.store.results import Result, Run
from synprobe.study.plan import grouped
from synprobe.study.session import Session, pooling_of
from synprobe.syntax.metrics import Evaluation, evaluate, undirected_counts


def run_tree_probes(session: Session, runs: Sequence[Run]) -> Iterator[Result]:
    task = TreeTask(session.splits)
    chain = undirected_counts(task.gold["test"], None).f1
    with progress_bar("structural probes", total=len(runs), unit="runs") as bar:
        for of_layer in grouped(runs, "feature_set", "layer"):
            sources = session.features(of_layer[0], pooling_of(of_layer[0]))
            fitter = Fitter(sources, Convergence(), session.hardware)
            relations = None
            if any(run.probe == "depprobe" for run in of_layer):
                relations = fitter.fit([task.relations], seed=0)[0].weights
            for group in grouped(of_layer, "seed"):
                started = time.perf_counter()
                readings, fit = _read(session, task, sources, relations, group[0].seed)
                for run in group:
                    dev, test = (_evaluate(run, task.gold[s], r) for s, r in readings.items())
                    yield session.save(
                        run,
                        "dependencies",
                        session.splits["test"],
                        readings["test"].trees[run.probe],
                        dev=dev.headline.f1,
                        evaluation=test if run.probe == "structural" else None,
                        diagnostics=fit | ({"chain_uuas": chain} if "UUAS" in test.scores else {}),
                        seconds=(time.perf_counter() - started) / len(group),
                    )
                bar.update(len(group))


def _read(
    session: Session,
    task: TreeTask,
    sources: Mapping[str, FeatureSource],
    relations: Any,
    seed: int,
) -> tuple[dict[str, TreeReading], dict[str, Any]]:
    distances = task.distances["train"], task.distances["dev"]
    weights, losses = fit_map(
        sources["train"], sources["dev"], distances, session.spec.structural, session.hardware, seed
    )
    readings = {s: task.read(s, sources[s], weights, relations) for s in ("dev", "test")}
    return readings, {"epochs": len(losses), "dev_loss": min(losses)}


def _evaluate(run: Run, gold: Sequence[Any], reading: TreeReading) -> Evaluation:
    trees = reading.trees[run.probe]
    if run.probe == "depprobe":
        return evaluate("dependencies", gold, trees, convention="")
    counts = undirected_counts(gold, trees)
    correlation = {} if reading.correlation is None else {"DSpr": reading.correlation}
    return Evaluation(headline=counts, scores={"UUAS": counts.f1, **correlation})
