"""From a probe spec and a manifest to the tasks that it means. Needs no torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import msgspec

from synprobe.errors import CacheError, SynprobeError
from synprobe.grouping import grouped
from synprobe.probe.features import Features
from synprobe.probe.requests import Asked, probes_asked
from synprobe.progress import notice
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.values import CACHED_SETUPS, select_layers
from synprobe.store.manifest import Manifest, feature_set_name
from synprobe.study.tasks import Task
from synprobe.syntax.trees import Sentence

_TUNING_BATCH_TOKENS = 1_024


def plan_tasks(
    spec: ProbeSpec, manifest: Manifest, sentences: Callable[[], Sequence[Sentence]] = list
) -> list[Task]:
    """Their cache and precision are still to be filled in, by `Task.on`."""
    asked = probes_asked(spec, manifest.treebank.kinds, manifest.treebank.name, sentences)
    planner = _Planner(spec, manifest, manifest.layers_by_feature_set())
    if not planner.held:
        raise CacheError("this cache holds no whole layer; run `synprobe extract` again")
    if "train" not in manifest.treebank.splits:
        raise CacheError("this cache holds a test split alone; give it as --test-cache")
    runs = grouped((task for one in asked for task in planner.tasks(one)), lambda t: t.run.name)
    for remark in sorted(planner.remarks):
        notice(remark)
    return [
        replace(run[0], decodings=(*dict.fromkeys(s for t in run for s in t.decodings),))
        for run in runs
    ]


@dataclass(frozen=True)
class _Planner:
    spec: ProbeSpec
    manifest: Manifest
    held: dict[str, list[int]]
    remarks: set[str] = field(default_factory=set)

    def tasks(self, asked: Asked) -> Iterator[Task]:
        spec, (family, setup, settings, measure, evidence, search) = self.spec, asked
        size = self.manifest.treebank.splits["train"].sentences
        parts: list[int | None] = [*sorted({min(n, size) for n in spec.train_sentences or ()})]
        for part, seed in product(parts or [None], self._seeds(setup)):
            draws = setup == "noise" or part not in (None, size)
            feature_set = feature_set_name(setup, seed) if setup in CACHED_SETUPS else None
            layers = self._layers(asked, feature_set)
            for layer in layers:
                features = Features(
                    cache="",
                    setup=setup,
                    feature_set=feature_set,
                    layer=layer,
                    train_sentences=part,
                    seed=seed if draws else None,
                    **self._reading(asked),
                )
                task = Task(
                    family=family,
                    settings=msgspec.structs.replace(settings, seed=seed * settings.uses_seed),
                    features=features,
                    measure=measure,
                    recipe=spec.recipe,
                    # Seeds that change nothing give one run, and never copies of it.
                    seed=seed * bool(settings.uses_seed or draws or evidence or setup == "rnd"),
                    evidence=evidence,
                    scores_dev=not family.is_slow or len(layers) > 1,
                    keeps_probe=setup != "ftd" or spec.keep_tuned,
                )
                if search == "none" or (search == "best" and len(layers) > 1):
                    task = task.undecoded(waiting=search == "best")
                yield from self._conditioned(task)

    def _conditioned(self, task: Task) -> list[Task]:
        given, features = self.spec.given, task.features
        if given is None or features.feature_set is None:
            return [task]
        if given not in self.held[features.feature_set]:
            raise self._lacks(features.feature_set, given)
        joined = replace(task, features=msgspec.structs.replace(features, given=given))
        return [joined.alone] if features.layer == given else [joined.alone, joined]

    def _seeds(self, setup: str) -> list[int]:
        twins = self.manifest.rnd_seeds()
        seeds = list(dict.fromkeys(self.spec.seeds or twins or [0]))
        if setup in CACHED_SETUPS and not any(name.startswith(setup) for name in self.held):
            if self.spec.setups is None:
                return []
            raise CacheError(
                f"this cache holds no {setup} vectors; add them with `synprobe extract --setup "
                f"{setup}`"
            )
        if setup != "rnd":
            return seeds
        if absent := _listed([seed for seed in seeds if seed not in twins]):
            self.remarks.add(
                f"rnd is run once for each random twin, and this cache has none of seed {absent}; "
                f"`synprobe extract --seed {absent}` adds them."
            )
        return [seed for seed in seeds if seed in twins] or twins[:1]

    def _layers(self, asked: Asked, feature_set: str | None) -> Sequence[int | None]:
        chosen, count = self.spec.layers, len(self.manifest.model.layers)
        if asked.setup == "ftd":
            return select_layers("last" if chosen is None else chosen, count=count)
        if feature_set is None:
            return [None]
        # The first set that is asked for decides what "all" and "the middle" mean.
        first = next(name for name in self.held if name.startswith((*(self.spec.setups or [""]),)))
        if chosen is None:
            chosen = self.held[first][len(self.held[first]) // 2] if asked.family.is_slow else "all"
        wanted = select_layers(chosen, count=count, held=self.held[first])
        there = self.held[feature_set]
        if absent := [layer for layer in wanted if layer not in there]:
            if self.spec.setups is not None or feature_set == first:
                raise self._lacks(feature_set, absent[0])
            self.remarks.add(
                f"{feature_set} holds only layers {_listed(there)}; the others go without it."
            )
        return [layer for layer in wanted if layer in there]

    def _reading(self, asked: Asked) -> dict[str, Any]:
        """How rows are made of the setup's vectors."""
        spec, stored, is_standard = self.spec, self.manifest.pool, self.spec.recipe == "standard"
        if asked.setup == "lookup":
            return {}
        if asked.family.unit == "token":
            if stored:
                raise CacheError(
                    f"--probe {asked.family.name} reads tokens, and this cache holds words; "
                    "extract with --pool none"
                )
            return {"precision": spec.precision}
        if stored and spec.pool not in (None, stored):
            raise CacheError(
                f"this cache holds word rows pooled by {stored!r}; for --pool {spec.pool}, "
                "extract again with --pool none"
            )
        usual = "last" if is_standard and self.manifest.model.causal else "first"
        batch_tokens = spec.batch_tokens or _TUNING_BATCH_TOKENS
        return {
            "precision": spec.precision,
            "pool": stored or spec.pool or usual,
            "skip_space_marker": is_standard or stored is not None,
            "batch_tokens": batch_tokens if asked.setup == "ftd" else None,
        }

    def _lacks(self, feature_set: str, layer: int) -> SynprobeError:
        return SynprobeError(
            f"this cache holds layers {_listed(self.held[feature_set])} of {feature_set}, "
            f"not {layer}; add it with `synprobe extract --layer {layer}`"
        )


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))
