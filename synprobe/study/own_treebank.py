"""A cache that was shared without its treebank gets it back from the user's own copy."""

from collections.abc import Iterable
from contextlib import suppress

from synprobe.errors import CacheError
from synprobe.specs.extraction import ModelObject
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.cache import Cache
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


def supply_tokens(
    cache: Cache, treebank: Treebank, model: str | ModelObject | None, trust_remote_code: bool
) -> None:
    """NAP and fine-tuning also need token ids, which takes the model's tokenizer."""
    from synprobe.extract.loading import LoadedModel
    from synprobe.extract.tokenising import token_arrays, token_digest, tokenise_treebank

    manifest = cache.manifest
    aligner = LoadedModel.recorded(
        manifest.model, model, trust_remote_code=trust_remote_code
    ).aligner
    splits = tokenise_treebank(
        treebank,
        aligner,
        natural=manifest.spacing == "natural",
        word_rows=bool(manifest.pool),
        surface=manifest.extraction > 1,
    )
    if any(
        token_digest(s) != manifest.treebank.splits[name].token_digest for name, s in splits.items()
    ):
        raise CacheError(
            f"the tokenizer of {manifest.model.name} gives other tokens here than in this cache, "
            f"which was made with transformers {manifest.versions.get('transformers')!r}"
        )
    cache.supplied |= token_arrays(splits, aligner)
