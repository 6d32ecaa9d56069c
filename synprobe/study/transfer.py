"""Train on one cache, and test on another of the same model."""

from collections.abc import Sequence
from dataclasses import replace

from synprobe.errors import CacheError
from synprobe.store.cache_pairs import require_same_vectors
from synprobe.store.manifest import Manifest
from synprobe.study.tasks import Task


def transferred(tasks: Sequence[Task], trained: Manifest, tested: Manifest) -> list[Task]:
    """The tasks with their test split taken from `tested`, once it is known to fit them."""
    if tested.identity == trained.identity:
        return list(tasks)
    require_same_vectors(trained, tested)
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
