"""Train on one cache, and test on another of the same model."""

from collections.abc import Sequence
from dataclasses import replace

from synprobe.errors import CacheError
from synprobe.store.cache import Cache
from synprobe.store.manifest import Manifest, ModelInfo, is_same_twin
from synprobe.study.tasks import Task


def transferred(tasks: Sequence[Task], trained: Manifest, tested: Manifest) -> list[Task]:
    """The tasks with their test split taken from `tested`, once it is known to fit them."""
    if tested.identity == trained.identity:
        return list(tasks)
    _require_same_vectors(trained, tested)
    tasks = [
        task for task in tasks if task.family.trees_read(task.settings) in tested.treebank.kinds
    ]
    if not tasks:
        raise CacheError(
            f"the test cache holds only {tested.treebank.kinds[0]}, and the probes give other trees"
        )
    held = tested.layers_by_feature_set()
    for features in (task.features for task in tasks if task.features.feature_set):
        for layer in {*features.layers} - {*held.get(str(features.feature_set), ())}:
            raise CacheError(
                f"the test cache does not hold layer {layer} of {features.feature_set}; "
                "add it with `synprobe extract`, or ask for less with --layer and --setup"
            )
    return [replace(task, test_cache=tested.identity) for task in tasks]


def nonce_cache(cache: Cache, others: Sequence[Cache]) -> Cache:
    """The one that `extract --nonce` made of this cache's test split."""

    def making(manifest: Manifest) -> tuple[object, ...]:
        return (
            manifest.model.revision,
            manifest.spacing,
            manifest.precision,
            manifest.pool,
            manifest.extraction,
        )

    wanted = cache.manifest.treebank.splits["test"].digest, making(cache.manifest)
    for other in others:
        if (other.manifest.treebank.nonce_of, making(other.manifest)) == wanted:
            return other
    raise CacheError(
        "--nonce needs the nonce sentences' vectors; repeat the `synprobe extract` with --nonce"
    )


def _behave_alike(first: ModelInfo, second: ModelInfo) -> bool:
    def behaviour(model: ModelInfo) -> tuple[object, ...]:
        widths = [layer.width for layer in model.layers]
        return (
            model.revision,
            model.causal,
            model.prefix_ids,
            model.suffix_ids,
            model.window,
            widths,
        )

    return behaviour(first) == behaviour(second)


def _require_same_vectors(trained: Manifest, tested: Manifest) -> None:
    ours, theirs = trained.model, tested.model
    if not _behave_alike(ours, theirs):
        raise CacheError(
            f"the test cache is of {theirs.name} at {theirs.revision[:10]}, and a probe trained "
            f"on {ours.name} at {ours.revision[:10]} cannot read another model's vectors"
        )
    if trained.pool != tested.pool:
        raise CacheError("the two caches were extracted with different --pool")
    for name in trained.twins.keys() & tested.twins.keys():
        if not is_same_twin(trained.twins[name], tested.twins[name]):
            raise CacheError(f"the two caches hold different random models as {name}")
