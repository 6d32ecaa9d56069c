"""From a probe spec and a manifest to the runs that it means. Needs no torch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import msgspec

from synprobe.errors import CacheError, SynprobeError
from synprobe.progress import notice
from synprobe.specs.probing import LINEAR_RECIPES, TREE_PROBES, ProbeSpec
from synprobe.specs.values import CACHED_SETUPS, select_layers
from synprobe.store.manifest import Manifest, feature_set_name
from synprobe.store.results import Result, ResultStore, Run
from synprobe.study.requests import check_request, encodings_of, strategies_of
from synprobe.syntax.metrics import UUAS, metric_name

# Raised whenever a change of code changes results, so that stored ones are not reused.
LINEAR_ALGORITHM = 1
NAP_ALGORITHM = 1
STRUCTURAL_ALGORITHM = 1


def plan_runs(
    spec: ProbeSpec, manifest: Manifest, fingerprints: Mapping[str, str] | None = None
) -> list[Run]:
    check_request(spec, manifest.treebank.kinds, manifest.treebank.name)
    if not manifest.layers_by_feature_set():
        raise CacheError("this cache holds no whole layer; run `synprobe extract` again")
    runs: list[Run] = []
    if "linear" in spec.chosen_probes:
        runs += _linear_runs(spec, manifest)
    if {*TREE_PROBES} & {*spec.chosen_probes}:
        runs += _tree_runs(spec, manifest)
    if "nap" in spec.chosen_probes:
        runs += _nap_runs(spec, manifest)
    for index, run in enumerate(runs):
        if mark := (fingerprints or {}).get(run.encoding or run.strategy or ""):
            runs[index] = msgspec.structs.replace(run, settings=run.settings | {"own": mark})
    return runs


def needs_dev(runs: Iterable[Run]) -> bool:
    """Parsing dev doubles NAP's search, and serves only to choose among layers."""
    return len({run.layer for run in runs if run.probe == "nap"} - {None}) > 1


def finished_results(
    runs: Sequence[Run], spec: ProbeSpec, store: ResultStore, *, decode_dev: bool
) -> dict[str, Result]:
    """The stored results that hold all that is asked for, by name."""

    def suffices(run: Run, result: Result) -> bool:
        if "own" in run.settings:  # how it decodes may have changed
            return False
        if run.probe == "linear" and run.setup != "ftd":
            return bool((result.control or not spec.control) and (result.mdl or not spec.mdl))
        return not (decode_dev and result.dev is None and run.layer is not None)

    found = ((run, store.find(run)) for run in runs)
    return {run.name: result for run, result in found if result and suffices(run, result)}


def grouped(runs: Iterable[Run], *fields: str) -> list[list[Run]]:
    groups: dict[tuple[Any, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(getattr(run, field) for field in fields), []).append(run)
    return list(groups.values())


def training_run(run: Run) -> Run:
    """A NAP run without its decoding: what identifies the trained probe."""
    decoding = ("shift_pool", "test_cache")
    settings = {key: value for key, value in run.settings.items() if key not in decoding}
    return msgspec.structs.replace(run, beam=None, score=None, metric="", settings=settings)


def _linear_runs(spec: ProbeSpec, manifest: Manifest) -> Iterator[Run]:
    inputs = list(_inputs(spec, manifest, "all" if spec.layers is None else spec.layers))
    if "ftd" in (spec.setups or ()):
        selection = "last" if spec.layers is None else spec.layers
        layers = select_layers(selection, count=len(manifest.model.layers))
        inputs += [
            {"setup": "ftd", "feature_set": None, "layer": layer, "seed": seed}
            for seed, layer in product(_seeds(spec, manifest), layers)
        ]
    for encoding, fields in product(encodings_of(spec, manifest.treebank.kinds).values(), inputs):
        yield Run(
            cache=manifest.identity,
            probe="linear",
            encoding=encoding.name,
            recipe=spec.recipe,
            metric=metric_name(encoding.kind, spec.convention),
            settings=_linear_settings(spec, manifest, fields["setup"]),
            **fields,
        )


def _tree_runs(spec: ProbeSpec, manifest: Manifest) -> Iterator[Run]:
    inputs = list(_inputs(spec, manifest, "all" if spec.layers is None else spec.layers))
    settings = {
        "algorithm": STRUCTURAL_ALGORITHM,
        **_word_settings(spec, manifest),
        **asdict(spec.structural),
    }
    for probe, fields in product([p for p in spec.chosen_probes if p in TREE_PROBES], inputs):
        yield Run(
            cache=manifest.identity,
            probe=probe,
            recipe=spec.recipe,
            metric=UUAS if probe == "structural" else metric_name("dependencies", ""),
            settings=settings,
            **fields,
        )


def _nap_runs(spec: ProbeSpec, manifest: Manifest) -> Iterator[Run]:
    if manifest.pool:
        raise CacheError("NAP reads tokens, and this cache holds words; extract with --pool none")
    layers = spec.layers
    if layers is None:
        held = next(iter(manifest.layers_by_feature_set().values()))
        layers = held[len(held) // 2]
    inputs = list(_inputs(spec, manifest, layers))
    if spec.setups is None or "noise" in spec.setups:
        noise = {"setup": "noise", "feature_set": None, "layer": None}
        inputs += [noise | {"seed": seed} for seed in _seeds(spec, manifest)]
    settings = {"algorithm": NAP_ALGORITHM, "precision": spec.precision, **asdict(spec.nap_recipe)}
    strategies, scores = strategies_of(spec), dict.fromkeys(spec.scores)
    for strategy, beam, score, fields in product(strategies, sorted({*spec.beams}), scores, inputs):
        yield Run(
            cache=manifest.identity,
            probe="nap",
            strategy=strategy,
            recipe=spec.recipe,
            beam=beam,
            score=score,
            metric="token-level " + metric_name("constituents", spec.convention),
            settings=settings | {"shift_pool": spec.shift_pool_for(beam)},
            **fields,
        )


def _seeds(spec: ProbeSpec, manifest: Manifest) -> list[int]:
    return list(dict.fromkeys(spec.seeds or manifest.rnd_seeds() or [0]))


def _linear_settings(spec: ProbeSpec, manifest: Manifest, setup: str) -> dict[str, Any]:
    recipe = LINEAR_RECIPES[spec.recipe]
    return {
        "algorithm": LINEAR_ALGORITHM,
        **_word_settings(spec, manifest),
        "factored": recipe.factored,
        "label_splits": recipe.label_splits,
        **asdict(spec.linear_fit(setup)),
    }


def _word_settings(spec: ProbeSpec, manifest: Manifest) -> dict[str, Any]:
    recipe = LINEAR_RECIPES[spec.recipe]
    if manifest.pool and spec.pool not in (None, manifest.pool):
        raise CacheError(
            f"this cache holds word rows pooled by {manifest.pool!r}; for --pool {spec.pool}, "
            "extract again with --pool none"
        )
    usual = recipe.causal_pool if manifest.model.causal else "first"
    return {
        "pool": manifest.pool or spec.pool or usual,
        "skip_space_marker": recipe.skip_space_marker or manifest.pool is not None,
        "precision": spec.precision,
    }


def _inputs(spec: ProbeSpec, manifest: Manifest, layers: str | int) -> Iterator[dict[str, Any]]:
    """Each setup, feature set, layer and seed to probe."""
    held = manifest.layers_by_feature_set()
    twins = manifest.rnd_seeds()
    present = [setup for setup in CACHED_SETUPS if any(name.startswith(setup) for name in held)]
    wanted = None
    for setup in (setup for setup in CACHED_SETUPS if setup in (spec.setups or present)):
        if setup not in present:
            raise CacheError(
                f"this cache holds no {setup} vectors; "
                f"add them with `synprobe extract --setup {setup}`"
            )
        for seed in _seeds(spec, manifest):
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
