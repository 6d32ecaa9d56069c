"""Linear runs, grouped so that each layer is read once."""

import time
from collections.abc import Iterator, Sequence

from synprobe.probe.features import Pooling
from synprobe.probe.linear import Outcome, probe_layer
from synprobe.probe.tasks import LabellingTask
from synprobe.progress import notice, progress_bar
from synprobe.store.results import Result, Run
from synprobe.study.session import Session
from synprobe.syntax.encodings import get_encoding


def run_linear(session: Session, runs: Sequence[Run]) -> Iterator[Result]:
    recipe = session.spec.linear_recipe
    settings = runs[0].settings
    pooling = Pooling(pool=settings["pool"], skip_space_marker=settings["skip_space_marker"])
    tasks = {
        name: LabellingTask(get_encoding(str(name)), session.splits, recipe)
        for name in dict.fromkeys(run.encoding for run in runs)
    }
    ceilings = {
        name: session.score(task.kind, session.splits["test"], task.ceiling_trees("test"))
        for name, task in tasks.items()
    }
    groups: dict[tuple[str | None, int | None], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.feature_set, run.layer), []).append(run)
    with progress_bar("linear probes", total=len(runs), unit="runs") as bar:
        for group in groups.values():
            started = time.perf_counter()
            names = list(dict.fromkeys(run.encoding for run in group))
            outcomes = probe_layer(
                [tasks[name] for name in names],
                session.features(group[0], pooling),
                recipe.fit,
                session.hardware,
                list(dict.fromkeys(run.seed for run in group)),
            )
            seconds = (time.perf_counter() - started) / len(group)
            for run in group:
                outcome = outcomes[run.seed][names.index(run.encoding)]
                yield _save(
                    session, run, tasks[run.encoding], outcome, ceilings[run.encoding], seconds
                )
            bar.update(len(group))


def _save(
    session: Session,
    run: Run,
    task: LabellingTask,
    outcome: Outcome,
    ceiling: float,
    seconds: float,
) -> Result:
    if not all(head.get("converged", True) for head in outcome.heads.values()):
        notice(f"{run.name} reached the limit of steps before it converged.")
    return session.save(
        run,
        task.kind,
        session.splits["test"],
        outcome.test.trees,
        dev=session.score(task.kind, session.splits["dev"], outcome.dev.trees),
        diagnostics={
            "ceiling": ceiling,
            "unseen_label_rate": task.unseen_rate,
            "repaired_tree_rate": 100 * outcome.test.repaired / len(outcome.test.trees),
            "heads": outcome.heads,
        },
        seconds=seconds,
    )
