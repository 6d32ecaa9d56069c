"""From a probe spec and a manifest to the runs that it means. Needs no torch."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import msgspec

from synprobe.errors import CacheError, SynprobeError
from synprobe.progress import notice
from synprobe.specs import CACHED_SETUPS, LINEAR_RECIPES, ProbeSpec, select_layers
from synprobe.store.manifest import Manifest, feature_set_name
from synprobe.store.results import Run
from synprobe.syntax.encodings import DEFAULT_ENCODINGS, get_encoding, require_kind
from synprobe.syntax.metrics import metric_name
from synprobe.syntax.transitions import get_strategy
from synprobe.syntax.trees import TreeKind

# Raised whenever a change of code changes results, so that stored ones are not reused.
LINEAR_ALGORITHM = 1
NAP_ALGORITHM = 1


def needed_kinds(spec: ProbeSpec) -> set[TreeKind]:
    kinds = {get_encoding(name).kind for name in spec.encodings or ()}
    return kinds | {"constituents"} if spec.strategies else kinds


def check_request(spec: ProbeSpec, kinds: Sequence[TreeKind], treebank: str) -> None:
    """Refuse what cannot run on such a treebank, whatever the cache holds."""
    for name in spec.encodings or ():
        require_kind(get_encoding(name), kinds, treebank)
    for name in spec.strategies or ():
        get_strategy(name)
    if spec.strategies and "constituents" not in kinds:
        raise SynprobeError(
            f"--strategy needs constituents, but {treebank} holds only dependencies"
        )
    if spec.strategies and spec.convention == "collins":
        raise SynprobeError("--convention collins needs word tags, and NAP's leaves are tokens")
    if spec.strategies and spec.pool and not spec.encodings:
        raise SynprobeError("--pool is for linear probes; NAP reads every token")
    searches = (tuple(spec.beams), tuple(spec.scores), spec.shift_pool)
    if not spec.strategies and searches != (ProbeSpec.beams, ProbeSpec.scores, None):
        raise SynprobeError("--beam, --score and --shift-pool are for NAP; add --strategy")
    if spec.strategies and "ftd" in (spec.setups or ()):
        raise SynprobeError(
            "--setup ftd is for --encoding, not --strategy: NAP asks how a model already parses, "
            "and fine-tuning would teach it the strategy under test"
        )
    if (
        spec.epochs
        and spec.recipe == "standard"
        and not (spec.strategies or "ftd" in (spec.setups or ()))
    ):
        raise SynprobeError(
            "--epochs does not apply: the standard linear probe runs to convergence"
        )
    if "noise" in (spec.setups or ()) and not spec.strategies:
        raise SynprobeError("--setup noise is a baseline for NAP; add --strategy")


def plan_runs(spec: ProbeSpec, manifest: Manifest) -> list[Run]:
    check_request(spec, manifest.treebank.kinds, manifest.treebank.name)
    if not manifest.layers_by_feature_set():
        raise CacheError("this cache holds no whole layer; run `synprobe extract` again")
    runs = list(_linear_runs(spec, manifest)) if spec.encodings or not spec.strategies else []
    return runs + list(_nap_runs(spec, manifest)) if spec.strategies else runs


def training_run(run: Run) -> Run:
    """A NAP run without its decoding: what identifies the trained probe."""
    settings = {key: value for key, value in run.settings.items() if key != "shift_pool"}
    return msgspec.structs.replace(run, beam=None, score=None, metric="", settings=settings)


def _linear_runs(spec: ProbeSpec, manifest: Manifest) -> Iterator[Run]:
    names = spec.encodings or [DEFAULT_ENCODINGS[kind] for kind in manifest.treebank.kinds]
    inputs = list(_inputs(spec, manifest, "all" if spec.layers is None else spec.layers))
    if "ftd" in (spec.setups or ()):
        selection = "last" if spec.layers is None else spec.layers
        layers = select_layers(selection, count=len(manifest.model.layers))
        inputs += [
            {"setup": "ftd", "feature_set": None, "layer": layer, "seed": seed}
            for seed, layer in product(_seeds(spec, manifest), layers)
        ]
    for encoding, fields in product(map(get_encoding, dict.fromkeys(names)), inputs):
        yield Run(
            cache=manifest.identity,
            probe="linear",
            encoding=encoding.name,
            recipe=spec.recipe,
            metric=metric_name(encoding.kind, spec.convention),
            settings=_linear_settings(spec, manifest, fields["setup"]),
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
    strategies, scores = dict.fromkeys(spec.strategies or ()), dict.fromkeys(spec.scores)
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
    if manifest.pool and spec.pool not in (None, manifest.pool):
        raise CacheError(
            f"this cache holds word rows pooled by {manifest.pool!r}; for --pool {spec.pool}, "
            "extract again with --pool none"
        )
    usual = recipe.causal_pool if manifest.model.causal else "first"
    return {
        "algorithm": LINEAR_ALGORITHM,
        "pool": manifest.pool or spec.pool or usual,
        "skip_space_marker": recipe.skip_space_marker or manifest.pool is not None,
        "precision": spec.precision,
        "factored": recipe.factored,
        "label_splits": recipe.label_splits,
        **asdict(spec.linear_fit(setup)),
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
