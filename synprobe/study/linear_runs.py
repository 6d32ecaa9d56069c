"""Linear runs on cached states, grouped so that each layer is read once."""

import time
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

from synprobe.probe.controls import draw_donors
from synprobe.probe.linear import Fitter, LayerProbes, Outcome
from synprobe.probe.tasks import LabellingTask
from synprobe.progress import notice, progress_bar
from synprobe.specs.probing import LINEAR_RECIPES
from synprobe.store.results import Result, Run
from synprobe.study.plan import grouped
from synprobe.study.requests import encodings_of
from synprobe.study.session import Session, pooling_of


class LinearRuns:
    """The labels, pooling and scoring that linear runs share, frozen or fine-tuned."""

    def __init__(self, session: Session, runs: Sequence[Run]) -> None:
        self._session = session
        recipe = LINEAR_RECIPES[session.spec.recipe]
        encodings = encodings_of(session.spec, session.cache.manifest.treebank.kinds)
        self.pooling = pooling_of(runs[0])
        self.tasks = {
            name: LabellingTask(encodings[str(name)], session.splits, recipe)
            for name in dict.fromkeys(run.encoding for run in runs)
        }
        self._ceilings = {
            name: session.score(task.kind, session.splits["test"], task.ceiling_trees("test"))
            for name, task in self.tasks.items()
        }
        self._donors = cache(partial(draw_donors, session.splits))

    def save(self, run: Run, outcome: Outcome, seconds: float, **evidence: Any) -> Result:
        session, task = self._session, self.tasks[run.encoding]
        if not all(head.get("converged", True) for head in outcome.diagnostics["heads"].values()):
            notice(f"{run.name} reached the limit of steps before it converged.")
        return session.save(
            run,
            task.kind,
            session.splits["test"],
            outcome.test.trees,
            dev=session.score(task.kind, session.splits["dev"], outcome.dev.trees),
            diagnostics={
                "ceiling": self._ceilings[run.encoding],
                "unseen_label_rate": task.unseen_rate,
                "repaired_tree_rate": 100 * outcome.test.repaired / len(outcome.test.trees),
                **outcome.diagnostics,
            },
            seconds=seconds,
            **evidence,
        )

    def probe_layer(self, runs: Sequence[Run], *, force: bool) -> list[Result]:
        session, spec = self._session, self._session.spec
        started = time.perf_counter()
        names = list(dict.fromkeys(run.encoding for run in runs))
        sources = session.features(runs[0], self.pooling)
        fitter = Fitter(sources, spec.linear_fit(runs[0].setup), session.hardware)
        probes = LayerProbes([self.tasks[name] for name in names], fitter)
        results = []
        for group in grouped(runs, "seed"):
            seed = group[0].seed
            outcomes = probes.outcomes(seed)
            controls = probes.controls(self._donors(seed), seed) if spec.control else None
            lengths = probes.description_lengths(seed) if spec.mdl else None
            seconds = (time.perf_counter() - started) / len(group)
            for run in group:
                index = names.index(run.encoding)
                # Asking for one kind of evidence does not lose the other.
                earlier = None if force else session.store.find(run)
                control = controls[index] if controls else earlier and earlier.control
                mdl = lengths[index] if lengths else earlier and earlier.mdl
                results.append(self.save(run, outcomes[index], seconds, control=control, mdl=mdl))
            started = time.perf_counter()
        return results


def run_linear(session: Session, runs: Sequence[Run], *, force: bool) -> Iterator[Result]:
    linear = LinearRuns(session, runs)
    with progress_bar("linear probes", total=len(runs), unit="runs") as bar:
        for group in grouped(runs, "feature_set", "layer"):
            yield from linear.probe_layer(group, force=force)
            bar.update(len(group))
