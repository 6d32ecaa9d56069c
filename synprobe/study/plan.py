"""From a probe spec and a manifest to the runs that it means. Needs no torch."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from synprobe.errors import CacheError, SynprobeError
from synprobe.progress import notice
from synprobe.specs import CACHED_SETUPS, LINEAR_RECIPES, ProbeSpec, select_layers
from synprobe.store.manifest import Manifest, feature_set_name
from synprobe.store.results import Run
from synprobe.syntax.encodings import DEFAULT_ENCODINGS, get_encoding, require_kind
from synprobe.syntax.metrics import metric_name
from synprobe.syntax.trees import TreeKind

# Raised whenever a change of code changes results, so that stored ones are not reused.
LINEAR_ALGORITHM = 1


def needed_kinds(spec: ProbeSpec) -> set[TreeKind]:
    return {get_encoding(name).kind for name in spec.encodings or ()}


def plan_runs(spec: ProbeSpec, manifest: Manifest) -> list[Run]:
    treebank = manifest.treebank
    names = spec.encodings or [DEFAULT_ENCODINGS[kind] for kind in treebank.kinds]
    encodings = [get_encoding(name) for name in dict.fromkeys(names)]
    for encoding in encodings:
        require_kind(encoding, treebank.kinds, treebank.name)
    settings = _linear_settings(spec, manifest)
    inputs = list(_inputs(spec, manifest, "all" if spec.layers is None else spec.layers))
    return [
        Run(
            cache=manifest.identity,
            probe="linear",
            encoding=encoding.name,
            recipe=spec.recipe,
            metric=metric_name(encoding.kind, spec.convention),
            settings=settings,
            **fields,
        )
        for encoding in encodings
        for fields in inputs
    ]


def _linear_settings(spec: ProbeSpec, manifest: Manifest) -> dict[str, Any]:
    recipe = LINEAR_RECIPES[spec.recipe]
    if manifest.pool and spec.pool not in (None, manifest.pool):
        raise CacheError(
            f"this cache holds word rows pooled by {manifest.pool!r}; for --pool {spec.pool}, "
            "extract again without --pool"
        )
    usual = recipe.causal_pool if manifest.model.causal else "first"
    return {
        "algorithm": LINEAR_ALGORITHM,
        "pool": manifest.pool or spec.pool or usual,
        "skip_space_marker": recipe.skip_space_marker or manifest.pool is not None,
        "precision": spec.precision,
        "factored": recipe.factored,
        "label_splits": recipe.label_splits,
        **asdict(recipe.fit),
    }


def _inputs(spec: ProbeSpec, manifest: Manifest, layers: str | int) -> Iterator[dict[str, Any]]:
    """Each setup, feature set, layer and seed to probe."""
    held = manifest.layers_by_feature_set()
    twins = manifest.rnd_seeds()
    present = [setup for setup in CACHED_SETUPS if any(name.startswith(setup) for name in held)]
    seeds = list(dict.fromkeys(spec.seeds or twins or [0]))
    wanted = None
    for setup in sorted(set(spec.setups or present), key=CACHED_SETUPS.index):
        if setup not in present:
            raise CacheError(
                f"this cache holds no {setup} vectors; add them with `synprobe extract --setup {setup}`"
            )
        for seed in seeds:
            feature_set = _feature_set(setup, seed, twins)
            there = held[feature_set]
            if wanted is None:
                wanted = select_layers(layers, count=len(manifest.model.layers), held=there)
            elif spec.setups is None and not set(wanted) <= set(there):
                notice(
                    f"{feature_set} holds only layers {_listed(there)}; the others go without it."
                )
            for layer in wanted:
                if layer in there:
                    yield {"setup": setup, "feature_set": feature_set, "layer": layer, "seed": seed}
                elif spec.setups is not None or setup == present[0]:
                    raise SynprobeError(
                        f"this cache holds layers {_listed(there)} of {feature_set}, not {layer}; "
                        f"add it with `synprobe extract --layer {layer}`"
                    )


def _feature_set(setup: str, seed: int, twins: Sequence[int]) -> str:
    if setup == "rnd" and seed not in twins:
        notice(
            f"Seed {seed} probes the random model of seed {twins[0]}; "
            f"`synprobe extract --seed {seed}` adds its own."
        )
        seed = twins[0]
    return feature_set_name(setup, seed)


def _listed(layers: Sequence[int]) -> str:
    return ",".join(map(str, layers))
