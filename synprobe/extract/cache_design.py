"""What the cache of one model on one treebank looks like, before any vector is computed."""

from synprobe.extract.tokenising import (
    is_unspaced_treebank,
    token_arrays,
    token_digest,
    tokenise_treebank,
)
from synprobe.extract.tokens import Aligner, TokenisedSplit
from synprobe.progress import notice
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.values import Pool
from synprobe.store.files import as_column, digest, printable, versions
from synprobe.store.manifest import Manifest, ModelInfo, SplitInfo, TreebankInfo
from synprobe.syntax.surface import unplaced_sentences
from synprobe.syntax.treebank import OFFICIAL, Treebank, serialise_sentences

# Raise this whenever a change of code changes the vectors. It is part of a cache's identity.
EXTRACTION = 2


class CacheDesign:
    def __init__(
        self,
        spec: ExtractSpec,
        treebank: Treebank,
        model: ModelInfo,
        aligner: Aligner,
        precision: str,
        *,
        nonce_of: str | None = None,
    ) -> None:
        usual_pool: Pool | None = "first" if model.unit == "character" else None
        pool = None if spec.pool == "none" else spec.pool or usual_pool
        natural = spec.spacing == "natural" or (
            spec.spacing == "auto" and model.causal and is_unspaced_treebank(treebank)
        )
        self.splits = tokenise_treebank(
            treebank, aligner, natural=natural, word_rows=pool is not None
        )
        unplaced = sum(map(unplaced_sentences, treebank.splits.values())) if natural else 0
        self._spacing_notes = [
            f"{unplaced:,} sentences have words that cannot be placed in their text "
            "(de el for del), and are read with those words apart."
        ] * bool(unplaced)
        contents = {name: serialise_sentences(treebank.splits[name]) for name in self.splits}
        self.text_arrays = token_arrays(self.splits, aligner) | {
            f"text/{split}/sentences": as_column(content) for split, content in contents.items()
        }
        self.manifest = Manifest(
            identity="",
            backend="zarr",
            model=model,
            treebank=TreebankInfo(
                name=printable(treebank.name),
                kinds=treebank.kinds,
                synthetic=treebank.synthetic,
                notes=(*treebank.notes(), *self._spacing_notes),
                splits={
                    name: _split_info(split, contents[name], model.window)
                    for name, split in self.splits.items()
                },
                nonce_of=nonce_of,
                source=treebank.source,
                origins={
                    name: printable(origin)
                    for name, origin in treebank.origins.items()
                    if origin != OFFICIAL and name in self.splits
                },
            ),
            spacing="natural" if natural else "spaced",
            precision="float32",
            pool=pool,
            extraction=EXTRACTION,
            versions=versions("torch", "transformers"),
            arrays={},
        ).at_precision(precision)

    def report(self) -> None:
        def total(field: str) -> int:
            return sum(getattr(info, field) for info in self.manifest.treebank.splits.values())

        notice(
            f"{total('sentences'):,} sentences, {total('words'):,} words, "
            f"{total('tokens'):,} tokens; {total('unknown_words') / total('words'):.1%} of words "
            "start with the unknown token."
        )
        for note in self._spacing_notes:
            notice(note)
        if count := total("tokenless_words"):
            notice(f"{count:,} words gave no token, and were given the unknown token.")
        if count := total("windowed_sentences"):
            notice(f"{count:,} sentences pass the model's limit, and are read in windows.")


def _split_info(split: TokenisedSplit, content: bytes, window: int) -> SplitInfo:
    alignment = split.alignment
    return SplitInfo(
        digest=digest(content),
        token_digest=token_digest(split),
        sentences=len(alignment.sentences),
        words=len(alignment.words),
        tokens=len(split.ids),
        unknown_words=split.unknown_words,
        tokenless_words=split.tokenless_words,
        windowed_sentences=int((alignment.token_counts > window).sum()),
    )
