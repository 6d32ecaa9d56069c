"""A task is all that one run's fit and prediction receive, and its key is made from just that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import msgspec

from synprobe.probe.family import Family
from synprobe.probe.features import Features
from synprobe.probe.measures import Measure
from synprobe.probe.settings import Settings
from synprobe.store.files import identity_of, slug
from synprobe.store.manifest import Manifest
from synprobe.store.result_descriptions import conditions, grouped_by
from synprobe.store.result_layers import at_best_layer
from synprobe.store.results import Record, Result, ResultStore, Run, kept_path

# Settings of these names are fields of a record, and the others stand in its `settings`.
_RECORD_FIELDS = ("encoding", "strategy", "decoder", "beam", "score")


@dataclass(frozen=True, kw_only=True)
class Task:
    family: Family[Any]
    settings: Settings
    features: Features
    measure: Measure
    recipe: str
    seed: int  # also draws the evidence
    test_cache: str | None = None  # the identity of another cache, whose test split is scored
    # What the result is to hold besides its score
    evidence: tuple[str, ...] = ()
    scores_dev: bool = True
    keeps_probe: bool = True
    decodes: bool = True  # otherwise the probe is only assessed, and its result has no score
    decodings: tuple[Settings, ...] = ()  # to run as well, if its layer proves the best on dev

    @cached_property
    def run(self) -> Run:
        features, settings = self.features, self.settings.described()
        del settings["seed"]
        fields = {name: settings.pop(name, None) for name in _RECORD_FIELDS}
        shared = {"algorithm": self.family.algorithm, "test_cache": self.test_cache}
        return Run(
            cache=features.cache,
            probe=self.family.name,
            setup=features.setup,
            feature_set=features.feature_set,
            twin=features.twin,
            layer=features.layer,
            recipe=self.recipe,
            seed=self.seed,
            metric=self.measure.name,
            settings=settings | features.described() | shared,
            **fields,
        )

    @cached_property
    def fit(self) -> str:
        """Names the trained probe, which runs with other decoding or test data share."""
        key = [self.family.algorithm, self.features, self.settings.for_fitting().described()]
        return f"{slug(self.run.name.rpartition('-')[0])}-{identity_of(key)[:16]}"

    @property
    def title(self) -> str:
        given, part = self.features.given, self.features.train_sentences
        words = [
            self.family.title(self.settings),
            self.settings.altered,
            given is not None and f"given layer {given}",
            part and f"{part:,} training sentences",
        ]
        return ", ".join(word for word in words if isinstance(word, str) and word)

    @property
    def alone(self) -> Self:
        """For a conditional probe, the one on the given layer alone."""
        features = msgspec.structs.replace(self.features, layer=self.features.given, given=None)
        return replace(self, features=features)

    def undecoded(self, *, waiting: bool) -> Self:
        """Its fit alone; and if `waiting`, its decoding once the layer has been chosen."""
        settings, later = self.settings.for_fitting(), (self.settings,) * waiting
        return replace(self, settings=settings, decodes=False, decodings=later, scores_dev=False)

    def on(self, manifest: Manifest, precision: str) -> Self:
        """With the cache, its twin and the precision filled in."""
        twin = manifest.twins.get(self.features.feature_set or "")
        features = msgspec.structs.replace(
            self.features,
            cache=manifest.identity,
            twin=twin and identity_of(twin),
            precision=self.features.precision and precision,
        )
        return replace(self, features=features)

    def finished(self, store: ResultStore) -> Result | None:
        """The stored result, if it holds all that is asked for."""
        # How a user's own object decodes may have changed.
        result = None if self.settings.own else store.find(self.run)
        if result is None or (self.scores_dev and result.dev is None):
            return None
        kept = kept_path(result, store.path(self.run))
        lacks_probe = self.keeps_probe and not (kept and kept.exists())
        return None if lacks_probe or not all(getattr(result, e) for e in self.evidence) else result


def chosen_decodings(tasks: Sequence[Task], records: Sequence[Record]) -> dict[str, list[Task]]:
    """From each task's record, the decodings that are now due, by the name of that record."""
    waiting = [(task, r) for task, r in zip(tasks, records, strict=True) if task.decodings]
    probes = grouped_by((record for _, record in waiting), conditions)
    chosen = {record["name"] for layers in probes for record in at_best_layer(layers)}
    return {
        record["name"]: [
            replace(task, settings=settings, decodes=True, decodings=())
            for settings in task.decodings
        ]
        for task, record in waiting
        if record["name"] in chosen
    }
