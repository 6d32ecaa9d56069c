"""Linear probes on one layer, for any number of encodings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from synprobe.hardware import Hardware
from synprobe.probe.descent import descend
from synprobe.probe.features import CachedFeatures, measure
from synprobe.probe.logistic import Head, fit_heads, predict
from synprobe.probe.tasks import Decoded, LabellingTask
from synprobe.specs import Convergence, Descent
from synprobe.store.files import digest


@dataclass(frozen=True, kw_only=True)
class Outcome:
    dev: Decoded
    test: Decoded
    diagnostics: dict[str, Any]  # how the fit went


def probe_layer(
    tasks: Sequence[LabellingTask],
    sources: Mapping[str, CachedFeatures],
    settings: Convergence | Descent,
    hardware: Hardware,
    seeds: Sequence[int],
) -> dict[int, list[Outcome]]:
    """For each seed, each task's outcome. Heads with equal targets are fitted once."""
    keys = [[_key(head) for head in task.heads.values()] for task in tasks]
    heads = {
        key: head
        for task, task_keys in zip(tasks, keys, strict=True)
        for key, head in zip(task_keys, task.heads.values(), strict=True)
    }

    def outcomes(seed: int) -> list[Outcome]:
        if isinstance(settings, Convergence):
            moments, correlation = measure(sources["train"], correlation=True)
            for source in sources.values():
                source.standardise(moments, hardware.dtype)
            fits = fit_heads(
                [*heads.values()], sources["train"], sources["dev"], correlation, settings
            )
        else:
            fits = descend([*heads.values()], sources["train"], settings, hardware, seed)
        fit_of = dict(zip(heads, fits, strict=True))
        dev, test = (
            dict(zip(heads, predict([fit.weights for fit in fits], sources[split]), strict=True))
            for split in ("dev", "test")
        )
        return [
            Outcome(
                dev=task.decode("dev", [dev[key] for key in task_keys]),
                test=task.decode("test", [test[key] for key in task_keys]),
                diagnostics={
                    "heads": {
                        name: {"classes": heads[key].classes, **fit_of[key].diagnostics}
                        for name, key in zip(task.heads, task_keys, strict=True)
                    }
                },
            )
            for task, task_keys in zip(tasks, keys, strict=True)
        ]

    if isinstance(settings, Convergence):  # convex, so no seed changes it
        return dict.fromkeys(seeds, outcomes(seeds[0]))
    return {seed: outcomes(seed) for seed in seeds}


def _key(head: Head) -> tuple[int, str, str]:
    return head.classes, digest(head.train), digest(head.dev)
