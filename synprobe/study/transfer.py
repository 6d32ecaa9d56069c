"""Train on one cache, and test on another of the same model."""

from collections.abc import Sequence

import msgspec

from synprobe.errors import CacheError
from synprobe.specs.probing import ProbeSpec
from synprobe.store.manifest import Manifest, is_same_twin
from synprobe.store.results import Run
from synprobe.study.requests import check_request, kind_of


def transferred(
    runs: Sequence[Run], spec: ProbeSpec, trained: Manifest, tested: Manifest
) -> list[Run]:
    """The runs with their test split taken from `tested`, once it is known to fit them."""
    if tested.identity == trained.identity:
        return list(runs)
    _require_same_vectors(trained, tested)
    check_request(spec, tested.treebank.kinds, tested.treebank.name)
    runs = [run for run in runs if kind_of(run, spec) in tested.treebank.kinds]
    if not runs:
        raise CacheError("the two caches hold different kinds of tree")
    held = tested.layers_by_feature_set()
    for run in runs:
        if run.feature_set and run.layer not in held.get(run.feature_set, ()):
            raise CacheError(
                f"the test cache does not hold layer {run.layer} of {run.feature_set}; "
                "add it with `synprobe extract`, or ask for less with --layer and --setup"
            )
    mark = {"test_cache": tested.identity}
    return [msgspec.structs.replace(run, settings=run.settings | mark) for run in runs]


def _require_same_vectors(trained: Manifest, tested: Manifest) -> None:
    ours, theirs = trained.model, tested.model
    if msgspec.structs.replace(theirs, name=ours.name) != ours:
        raise CacheError(
            f"the test cache is of {theirs.name} at {theirs.revision[:10]}, and a probe trained "
            f"on {ours.name} at {ours.revision[:10]} cannot read another model's vectors"
        )
    if trained.pool != tested.pool:
        raise CacheError("the two caches were extracted with different --pool")
    for name in trained.twins.keys() & tested.twins.keys():
        if not is_same_twin(trained.twins[name], tested.twins[name]):
            raise CacheError(f"the two caches hold different random models as {name}")
    if not tested.holds_treebank:
        raise CacheError("the test cache was shared without its treebank, so it has no gold trees")
