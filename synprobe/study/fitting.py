"""Tasks in groups that read each layer once; each probe is fitted once, kept, and scored."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from synprobe.errors import SynprobeError
from synprobe.grouping import grouped
from synprobe.probe.family import Problem, TrainedProbe
from synprobe.probe.features import Data
from synprobe.probe.features.splits import Splits
from synprobe.probe.keeping import Kept, Origin
from synprobe.probe.training.resources import Resources
from synprobe.progress import notice, progress_bar
from synprobe.store.results import Result, ResultStore
from synprobe.store.workspace import Workspace
from synprobe.study.scoring import Scorer
from synprobe.study.tasks import Task

_MOST_LAYERS_AT_ONCE = 16
# A budget that is too small for any probe gets the leanest run there is, and no refusal.
_TOLERATED_BYTES = 400_000_000


@dataclass
class _Fit:
    """The tasks that share one trained probe."""

    tasks: list[Task]
    data: dict[str, Any]  # a `Data` for each split
    probe: TrainedProbe[Any] = field(init=False)


def run_tasks(
    tasks: Sequence[Task], splits: Splits, workspace: Workspace, *, force: bool
) -> Iterator[Result]:
    _set_memory_aside(tasks, splits)
    scorer = Scorer(splits, ResultStore(workspace.results_folder), force=force)
    with progress_bar("probes", total=len(tasks), unit="runs") as bar:
        for layers in _layer_batches(tasks, splits):
            # One call a batch, so that its vectors are let go before the next are read.
            for result in _Batch(splits, workspace.probes_folder, scorer, force).results(layers):
                bar.update(1)
                yield result


def _set_memory_aside(tasks: Sequence[Task], splits: Splits) -> None:
    """Work that is far past the budget is refused before anything is trained."""
    width = max(layer.width for layer in splits.cache.manifest.model.layers)
    needs = [task.family.working_bytes(task.settings, splits.texts, width) for task in tasks]
    if (lacking := splits.set_aside(max(needs))) > _TOLERATED_BYTES:
        raise SynprobeError(
            f"{tasks[needs.index(max(needs))].title} needs about {lacking / 1e9:.1f} GB more than "
            "--memory allows or is free; raise --memory, or ask for less"
        )


def _layer_batches(tasks: Sequence[Task], splits: Splits) -> Iterator[list[list[Task]]]:
    """A CPU gains nothing from several layers at once. A tuned model serves one fit alone."""
    ordered = sorted(tasks, key=lambda task: task.features.given is not None)
    layers = grouped(ordered, lambda t: t.fit if t.features.setup == "ftd" else t.features)
    for alike in grouped(layers, lambda group: (group[0].features.setup, group[0].features.given)):
        features, is_slow = alike[0][0].features, any(task.family.is_slow for task in alike[0])
        together = features.feature_set and not (is_slow or splits.hardware.is_cpu)
        size = (
            max(min(splits.layers_that_fit(features), _MOST_LAYERS_AT_ONCE), 1) if together else 1
        )
        yield from (alike[first : first + size] for first in range(0, len(alike), size))


@dataclass(frozen=True)
class _Batch:
    splits: Splits
    folder: Path
    scorer: Scorer
    force: bool

    def results(self, layers: Sequence[Sequence[Task]]) -> Iterator[Result]:
        started, fits = time.perf_counter(), []
        for tasks in layers:
            data = self.splits.open(tasks[0].features, among=len(layers))
            fits += [_Fit(group, data) for group in grouped(tasks, lambda task: task.fit)]
        for group in grouped(
            fits, lambda fit: (task := fit.tasks[0]).family.is_slow * task.fit or task.family
        ):
            resources = Resources(
                hardware=self.splits.hardware,
                memory=self.splits.batch_memory,
                folder=self.folder,
                algorithm=group[0].tasks[0].family.algorithm,
                resume=not self.force,
            )
            self._fit([fit for fit in group if not self._load(fit, resources)], resources)
            runs = [
                (task, replace(fit.probe, settings=task.settings), fit.data)
                for fit in group
                for task in fit.tasks
            ]
            yield from self.scorer.results(runs, time.perf_counter() - started)
            resources.remove_checkpoints()
            started = time.perf_counter()

    def _path(self, task: Task) -> Path:
        return self.folder / f"{task.fit}.safetensors"

    def _load(self, fit: _Fit, resources: Resources) -> bool:
        task = fit.tasks[0]
        if self.force or not self._path(task).exists():
            return False
        try:
            own = task.settings.own and task.settings.own.value
            kept = Kept.load(self._path(task), resources, family=task.family, own=own)
        except SynprobeError as error:
            notice(f"{error}; it is fitted again.")
            return False
        if kept.tuned:
            from synprobe.extract.trainable import load_tuned

            load_tuned(fit.data["train"].vectors.module, kept.tuned)
        fit.probe = kept.probe
        return True

    def _fit(self, fits: Sequence[_Fit], resources: Resources) -> None:
        layers = grouped(fits, lambda fit: id(fit.data))
        problems = [
            Problem(
                [fit.tasks[0].settings.for_fitting() for fit in layer],
                layer[0].data["train"],
                layer[0].data["dev"],
            )
            for layer in layers
        ]
        fitted = fits[0].tasks[0].family.fit_layers(problems, resources) if fits else []
        for layer, probes in zip(layers, fitted, strict=True):
            for fit, probe in zip(layer, probes, strict=True):
                fit.probe = probe
                if any(task.keeps_probe for task in fit.tasks):
                    self._keep(fit.tasks[0], probe, fit.data["train"])

    def _keep(self, task: Task, probe: TrainedProbe[Any], train: Data) -> None:
        tuned = {}
        if module := getattr(train.vectors, "module", None):
            from synprobe.extract.trainable import tuned_weights

            tuned = tuned_weights(module)
        origin = Origin.of(task.features, self.splits.cache.manifest)
        probe = replace(probe, settings=(*task.decodings, task.settings)[0])
        Kept(family=task.family, probe=probe, origin=origin, tuned=tuned).save(self._path(task))
