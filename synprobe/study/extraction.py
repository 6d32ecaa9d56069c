"""The extract stage: from a spec to a finished cache."""

from collections.abc import Mapping
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.extract.dump import SplitDump
from synprobe.extract.encoder import Encoder
from synprobe.extract.loading import LoadedModel, resolve_model
from synprobe.extract.placement import placed
from synprobe.extract.text import is_unspaced
from synprobe.extract.tokens import TokenisedSplit
from synprobe.hardware import Hardware
from synprobe.progress import notice, progress_bar
from synprobe.specs import ExtractSpec, Pool, TreebankSpec, select_layers
from synprobe.store.cache import Cache
from synprobe.store.files import as_column, digest, format_size, identity_of, printable, versions
from synprobe.store.manifest import (
    FORMAT_VERSION,
    ArrayInfo,
    Manifest,
    SplitInfo,
    TreebankInfo,
    feature_array,
    feature_set_name,
)
from synprobe.store.workspace import Workspace
from synprobe.store.writer import CacheWriter, writing
from synprobe.study.tokenising import token_arrays, token_digest, tokenise_treebank
from synprobe.syntax.loading import load_treebank
from synprobe.syntax.treebank import Treebank, serialise_sentences


def extract_features(
    spec: ExtractSpec,
    *,
    workspace: str | Path | None = None,
    cache: str | Path | None = None,
    force: bool = False,
) -> Cache:
    """Run the model over the treebank, for whatever the cache still lacks."""
    treebank = whole_treebank(spec.treebank)
    return extract_treebank(spec, treebank, workspace=workspace, cache=cache, force=force)


def extract_treebank(
    spec: ExtractSpec,
    treebank: Treebank,
    *,
    workspace: str | Path | None,
    cache: str | Path | None = None,
    force: bool,
) -> Cache:
    extraction = _Extraction(spec, treebank)
    path = (
        Path(cache) if cache else Workspace(workspace).cache_path(extraction.manifest, spec.backend)
    )
    with writing(path, extraction.manifest, backend=spec.backend) as writer:
        extraction.fill(writer, force=force)
    return Cache(path)


def whole_treebank(spec: TreebankSpec | str | Path | None) -> Treebank:
    treebank = load_treebank(spec)
    for split, sentences in treebank.splits.items():
        if not sentences:
            raise SynprobeError(
                f"the {split} split is empty: {treebank.name} has too few distinct sentences "
                "to draw it from"
            )
    for note in treebank.notes():
        notice(note)
    return treebank


class _Extraction:
    def __init__(self, spec: ExtractSpec, treebank: Treebank) -> None:
        self._spec = spec
        self._hardware = Hardware.choose(spec.device, spec.precision)
        self._model = LoadedModel(
            resolve_model(spec.model, spec.revision, trust_remote_code=spec.trust_remote_code)
        )
        self._seeds = {
            feature_set_name(setup, seed): seed
            for setup in sorted(spec.setups)
            for seed in spec.seeds
        }
        self._loaded: dict[str, Encoder] = {}
        model = self._encoder(next(iter(self._seeds))).info
        self._layers = select_layers(spec.layers, count=len(model.layers))

        usual_pool: Pool | None = "first" if model.unit == "character" else None
        pool = None if spec.pool == "none" else spec.pool or usual_pool
        natural = spec.spacing == "natural" or (
            spec.spacing == "auto" and model.causal and is_unspaced(treebank.splits["train"])
        )
        self._splits = tokenise_treebank(
            treebank, self._model.aligner, natural=natural, word_rows=pool is not None
        )
        self._contents = {name: serialise_sentences(s) for name, s in treebank.splits.items()}
        splits = {
            name: _split_info(split, self._contents[name], model.window)
            for name, split in self._splits.items()
        }
        self.manifest = Manifest(
            identity="",
            backend="zarr",
            model=model,
            treebank=TreebankInfo(
                name=printable(treebank.name),
                kinds=treebank.kinds,
                synthetic=treebank.synthetic,
                notes=tuple(treebank.notes()),
                splits=splits,
            ),
            spacing="natural" if natural else "spaced",
            precision="bfloat16" if self._hardware.precision == "bfloat16" else "float32",
            pool=pool,
            versions=versions("torch", "transformers"),
            arrays={},
        )
        self.manifest.identity = _identity(self.manifest)
        _report_tokens(splits)

    def fill(self, writer: CacheWriter, *, force: bool) -> None:
        dumps = {
            feature_set: [
                self._declare(writer, feature_set, split, force) for split in self._splits
            ]
            for feature_set in self._seeds
        }
        if size := writer.bytes_to_write():
            writer.require_space()
            device, precision = self._hardware.device, self._hardware.precision
            notice(f"Writing {format_size(size)} of vectors; {precision} products on {device}.")
        else:
            notice("The cache already holds these vectors.")
        for name, rows in token_arrays(self._splits, self._model.aligner).items():
            writer.put(name, rows)
        for split, content in self._contents.items():
            writer.put(f"text/{split}/sentences", as_column(content))
        for feature_set, splits in dumps.items():
            if tokens := sum(dump.tokens_to_do() for dump in splits):
                self._dump(writer, feature_set, splits, tokens)

    def _declare(self, writer: CacheWriter, feature_set: str, split: str, force: bool) -> SplitDump:
        info = self.manifest.treebank.splits[split]
        rows = info.words if self.manifest.pool else info.tokens
        arrays = {layer: feature_array(feature_set, split, layer) for layer in self._layers}
        for layer, name in arrays.items():
            width = self.manifest.model.layers[layer].width
            writer.declare(name, ArrayInfo.planned(rows, width, "float16"), force=force)
        return SplitDump(
            writer,
            arrays,
            self._splits[split],
            hardware=self._hardware,
            batch_tokens=self._spec.batch_tokens,
        )

    def _dump(
        self, writer: CacheWriter, feature_set: str, splits: list[SplitDump], tokens: int
    ) -> None:
        encoder = self._encoder(feature_set)
        if feature_set != "frz":
            writer.claim_twin(feature_set, encoder.weight_sample())
        with (
            placed(encoder, self._hardware, self._spec.device_map) as spread,
            progress_bar(feature_set, total=tokens, unit="tokens") as bar,
        ):
            for dump in splits:
                dump.run(encoder, bar.update, in_turn=spread)

    def _encoder(self, feature_set: str) -> Encoder:
        if feature_set not in self._loaded:
            self._loaded.clear()  # one model in memory at a time
            seed = None if feature_set == "frz" else self._seeds[feature_set]
            self._loaded[feature_set] = self._model.encoder(random_seed=seed)
        return self._loaded[feature_set]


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


def _identity(manifest: Manifest) -> str:
    model, splits = manifest.model, manifest.treebank.splits
    return identity_of(
        {
            "version": FORMAT_VERSION,
            "model": [model.revision, model.prefix_ids, model.suffix_ids, model.window],
            "splits": {name: [info.digest, info.token_digest] for name, info in splits.items()},
            "settings": [manifest.spacing, manifest.precision, manifest.pool],
        }
    )


def _report_tokens(splits: Mapping[str, SplitInfo]) -> None:
    def total(field: str) -> int:
        return sum(getattr(info, field) for info in splits.values())

    notice(
        f"{total('sentences'):,} sentences, {total('words'):,} words, {total('tokens'):,} tokens; "
        f"{total('unknown_words') / total('words'):.1%} of words start with the unknown token."
    )
    if count := total("tokenless_words"):
        notice(f"{count:,} words gave no token, and were given the unknown token.")
    if count := total("windowed_sentences"):
        notice(f"{count:,} sentences are longer than the model's limit, and are read in windows.")
