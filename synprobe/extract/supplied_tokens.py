"""Token ids for a cache that was shared without them, from the user's copy of its treebank."""

from synprobe.errors import CacheError
from synprobe.extract.loading import LoadedModel
from synprobe.extract.tokenising import token_arrays, token_digest, tokenise_treebank
from synprobe.specs.extraction import ModelObject
from synprobe.store.cache import Cache
from synprobe.syntax.treebank import Treebank


def supply_tokens(
    cache: Cache, treebank: Treebank, model: str | ModelObject | None, trust_remote_code: bool
) -> None:
    """NAP and fine-tuning also need token ids, which takes the model's tokenizer."""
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
