"""Fine-tuned runs: the only probes that load the encoder."""

import time
from collections.abc import Iterator, Sequence

from torch import Tensor

from synprobe.probe.finetune import FineTuner
from synprobe.probe.linear import Outcome
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.probe.training.logistic import predict
from synprobe.specs.extraction import ModelObject
from synprobe.specs.probing import Descent
from synprobe.store.results import Result, Run
from synprobe.study.linear_runs import LinearRuns
from synprobe.study.live_features import live_features
from synprobe.study.session import Session


def run_finetuning(
    session: Session, runs: Sequence[Run], *, model: str | ModelObject | None, force: bool
) -> Iterator[Result]:
    linear = LinearRuns(session, runs)
    for run in runs:
        started = time.perf_counter()
        checkpoint = Checkpoint(session.workspace.probes_folder / f"{run.name}.checkpoint")
        if force:
            checkpoint.remove()
        outcome = _finetune(session, linear, run, model, checkpoint)
        result = linear.save(run, outcome, time.perf_counter() - started)
        checkpoint.remove()
        yield result


def _finetune(
    session: Session,
    linear: LinearRuns,
    run: Run,
    model: str | ModelObject | None,
    checkpoint: Checkpoint,
) -> Outcome:
    assert run.layer is not None
    task, settings = linear.tasks[run.encoding], session.spec.linear_fit("ftd")
    assert isinstance(settings, Descent)
    sources = live_features(session, model, run.layer, linear.pooling)
    tuner = FineTuner(
        [*task.heads.values()], sources["train"], settings, session.hardware, run.seed
    )

    def dev_score(weights: list[Tensor]) -> float:
        trees = task.decode("dev", predict(weights, sources["dev"])).trees
        return session.score(task.kind, session.splits["dev"], trees)

    history = tuner.fit(checkpoint, dev_score if settings.keep_best_epoch else None)
    dev, test = (task.decode(s, predict([*tuner.heads], sources[s])) for s in ("dev", "test"))
    by_epoch = "dev_by_epoch" if settings.keep_best_epoch else "training_loss_by_epoch"
    heads = {name: {"classes": head.classes} for name, head in task.heads.items()}
    return Outcome(dev=dev, test=test, diagnostics={"heads": heads, by_epoch: history})
