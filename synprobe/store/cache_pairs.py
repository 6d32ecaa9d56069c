"""A cache to train on and one to test on: which go together, and the user's own copies of their
treebanks, where they were shared without."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from synprobe.errors import CacheError
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.cache import Cache
from synprobe.store.manifest import Manifest, ModelInfo, is_same_twin
from synprobe.syntax.treebank import Treebank


def own_copies(
    cache: Cache,
    treebank: TreebankSpec,
    tested: Cache | None,
    test_treebank: TreebankSpec,
) -> dict[Cache, Treebank]:
    """Give each of the two caches that holds no treebank the user's copy, which unseals it."""
    copies = {} if cache.manifest.holds_treebank else {cache: cache.supply_treebank(treebank)}
    if tested and tested is not cache and not tested.manifest.holds_treebank:
        info = tested.manifest.treebank
        if test_treebank.is_sample and not info.synthetic:
            raise CacheError(
                f"the test cache was shared without its treebank; give your copy of {info.name} "
                "with --test-treebank"
            )
        copies[tested] = tested.supply_treebank(test_treebank)
    return copies


def sealed_nonce_copies(caches: Iterable[Cache], treebank: TreebankSpec) -> dict[Cache, Treebank]:
    """Those of the nonce caches that `treebank` unseals. Only then do they say whose they are."""
    copies = {}
    for cache in caches:
        if cache.manifest.seal and cache.manifest.treebank.nonce_of is not None:
            with suppress(CacheError):
                copies[cache] = cache.supply_treebank(treebank)
    return copies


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


def require_same_vectors(trained: Manifest, tested: Manifest) -> None:
    """Refuse a test cache that a probe trained on the other could not read."""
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
