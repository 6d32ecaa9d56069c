"""Linear runs on cached states, grouped so that each layer is read once."""

import time
from collections.abc import Iterator, Sequence

from synprobe.probe.features import Pooling
from synprobe.probe.linear import Outcome, probe_layer
from synprobe.probe.tasks import LabellingTask
from synprobe.progress import notice, progress_bar
from synprobe.specs import LINEAR_RECIPES
from synprobe.store.results import Result, Run
from synprobe.study.session import Session
from synprobe.syntax.encodings import get_encoding


class LinearRuns:
    """The labels, pooling and scoring that linear runs share, frozen or fine-tuned."""

    def __init__(self, session: Session, runs: Sequence[Run]) -> None:
        self._session = session
        recipe, settings = LINEAR_RECIPES[session.spec.recipe], runs[0].settings
        self.pooling = Pooling(
            pool=settings["pool"], skip_space_marker=settings["skip_space_marker"]
        )
        self.tasks = {
            name: LabellingTask(get_encoding(str(name)), session.splits, recipe)
            for name in dict.fromkeys(run.encoding for run in runs)
        }
        self._ceilings = {
            name: session.score(task.kind, session.splits["test"], task.ceiling_trees("test"))
            for name, task in self.tasks.items()
        }

    def save(self, run: Run, outcome: Outcome, seconds: float) -> Result:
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
        )


def run_linear(session: Session, runs: Sequence[Run]) -> Iterator[Result]:
    linear = LinearRuns(session, runs)
    groups: dict[tuple[str | None, int | None], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.feature_set, run.layer), []).append(run)
    with progress_bar("linear probes", total=len(runs), unit="runs") as bar:
        for group in groups.values():
            started = time.perf_counter()
            names = list(dict.fromkeys(run.encoding for run in group))
            outcomes = probe_layer(
                [linear.tasks[name] for name in names],
                session.features(group[0], linear.pooling),
                session.spec.linear_fit(group[0].setup),
                session.hardware,
                list(dict.fromkeys(run.seed for run in group)),
            )
            seconds = (time.perf_counter() - started) / len(group)
            for run in group:
                yield linear.save(run, outcomes[run.seed][names.index(run.encoding)], seconds)
            bar.update(len(group))
