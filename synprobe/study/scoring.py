"""From a trained probe to a stored result. Every family is scored here, in one way."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from msgspec.structs import replace

from synprobe.grouping import grouped
from synprobe.probe.family import Assessment, Prediction, TrainedProbe
from synprobe.probe.features import Data
from synprobe.probe.features.sample import sample_of
from synprobe.probe.features.splits import Splits
from synprobe.store.files import digest, versions, write_whole
from synprobe.store.results import Conditional, Result, ResultStore, Sample
from synprobe.study.tasks import Task
from synprobe.syntax.metrics import Counts
from synprobe.syntax.trees import Sentence

Fitted = tuple[Task, TrainedProbe[Any], Mapping[str, Data]]


class Scorer:
    def __init__(self, splits: Splits, store: ResultStore, *, force: bool) -> None:
        self._splits, self._store, self._force = splits, store, force
        self._versions = versions("torch", "numpy")

    def results(self, runs: Sequence[Fitted], fitting_seconds: float) -> Iterator[Result]:
        for group in grouped(runs, lambda run: (run[0].features, run[0].seed, run[0].evidence)):
            started, (first, _, data) = time.perf_counter(), group[0]
            probes = [probe for _, probe, _ in group]
            weighed = {e: first.family.weigh(e, probes, data, first.seed) for e in first.evidence}
            shared = fitting_seconds / len(runs) + (time.perf_counter() - started) / len(group)
            for index, (task, probe, _) in enumerate(group):
                # Asking for one kind of evidence does not lose the other.
                earlier = None if self._force else self._store.find(task.run)
                evidence = {name: getattr(earlier, name, None) for name in task.family.evidence}
                evidence |= {name: found[index] for name, found in weighed.items()}
                yield self._save(task, probe, data, evidence, time.perf_counter() - shared)

    def _save(
        self,
        task: Task,
        probe: TrainedProbe[Any],
        data: Mapping[str, Data],
        evidence: dict[str, Any],
        started: float,
    ) -> Result:
        family, measure, hardware = task.family, task.measure, self._splits.hardware
        gold = [*family.gold(task.settings, data["test"].text).values()]
        assessment = probe.assess(data["test"])
        manifest, tested = self._splits.cache.manifest, self._splits.tested.manifest
        model, other = manifest.model, tested.treebank if self._splits.is_transfer else None
        infos = [tested.treebank.splits[part] for part in self._splits.test_parts]
        gold_file, gold_digest = self._gold_file(task, data["test"], gold)
        result = Result(
            run=task.run,
            title=task.title,
            unit=family.unit,
            directed=family.directed,
            fit=task.fit,
            model=model.name,
            revision=model.revision,
            checkpoint=model.checkpoint,
            step=model.step,
            causal=model.causal,
            last_layer=len(model.layers) - 1,
            incremental=model.causal if family.unit == "token" else None,
            treebank=manifest.treebank.name,
            treebank_source=manifest.treebank.source,
            test_treebank=other.name if other else None,
            test_source=other.source if other else None,
            # Gold trees over tokens depend on the tokenizer and the recipe.
            test_digest=infos[0].digest
            if family.scores_trees and family.unit == "word" and len(infos) == 1
            else gold_digest,
            synthetic=manifest.treebank.synthetic and tested.treebank.synthetic,
            sample=data["train"].text.shared(
                ("sample", measure, family.name, task.recipe), lambda: self._sample(task, data)
            ),
            dev=None,
            test=None,
            ci=None,
            scores=assessment.scores,
            diagnostics={
                **probe.diagnostics,
                **assessment.diagnostics,
                "unknown_token_rate": 100
                * sum(i.unknown_words for i in infos)
                / sum(i.words for i in infos),
                "training_sentences": len(data["train"].text.sentences),
                "device": hardware.device.type,
                "precision": hardware.precision,
            },
            conditional=self._conditional(task, assessment, data["test"]),
            bits=assessment.bits,
            leaves=assessment.coded_words,
            counts=[],
            predictions=None,
            gold=gold_file,
            kept=f"{task.fit}.safetensors" if task.keeps_probe else None,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=self._versions,
            seconds=0,
            **evidence,
        )
        result, files = _decoded(result, task, probe, data) if task.decodes else (result, {})
        result = replace(result, seconds=round(time.perf_counter() - started, 3))
        self._store.save(result, files)
        return result

    def _gold_file(self, task: Task, test: Data, gold: Sequence[Sentence]) -> tuple[str, str]:
        """Its name and digest. Stored with the results, which may outlive their cache."""

        def write() -> tuple[str, str]:
            text = task.measure.format(gold, task.measure.wanted(gold)).encode()
            name = f"gold-{digest(text)[:16]}{task.measure.suffix}"
            write_whole(self._store.folder / name, text)
            return name, digest(text)

        return test.text.shared(("gold", task.measure, task.family.name, task.recipe), write)

    def _sample(self, task: Task, data: Mapping[str, Data]) -> Sample:
        texts = {split: of.text for split, of in data.items()}
        kept = {split: task.family.gold(task.settings, text) for split, text in texts.items()}
        return sample_of(self._splits, texts, kept)

    def _conditional(self, task: Task, found: Assessment, test: Data) -> Conditional | None:
        if task.features.given is None:
            return None
        alone, bits = self._store.find(task.alone.run), found.bits
        words = np.array(found.coded_words or test.text.alignment.word_counts)
        assert alone and alone.test is not None and alone.bits and bits
        gained = Counts(np.stack([np.subtract(alone.bits, bits) / 100, words, words], axis=1))
        return Conditional(
            given=task.features.given,
            test_alone=alone.test,
            bits_gained=gained.f1,
            ci=gained.interval(),
        )


def _decoded(
    result: Result, task: Task, probe: TrainedProbe[Any], data: Mapping[str, Data]
) -> tuple[Result, dict[str, str]]:
    """The result with its scores, and the file of its predictions."""
    measure, name, dev = task.measure, task.run.name + task.measure.suffix, None
    if task.scores_dev:
        gold, predicted = _predict(task, probe, data["dev"])
        dev = measure.evaluate(gold, predicted.trees).headline.f1
    gold, predicted = _predict(task, probe, data["test"])
    evaluation = measure.evaluate(gold, predicted.trees)
    scored = replace(
        result,
        dev=dev,
        test=evaluation.headline.f1,
        ci=evaluation.headline.interval(),
        scores=evaluation.scores | result.scores,
        diagnostics=predicted.diagnostics | result.diagnostics,
        analyses=measure.analyse(gold, predicted.trees),
        counts=[tuple(row) for row in evaluation.headline.rows.tolist()],
        predictions=name,
    )
    return scored, {name: measure.format(gold, predicted.trees)}


def _predict(task: Task, probe: TrainedProbe[Any], data: Data) -> tuple[list[Sentence], Prediction]:
    gold = task.family.gold(task.settings, data.text)
    scored = data.select(np.array([*gold]))
    return [*gold.values()], probe.predict(scored.vectors, scored.text.without_gold)
