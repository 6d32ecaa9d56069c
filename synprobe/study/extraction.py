"""The extract stage: from a spec to a finished cache."""

from functools import partial
from pathlib import Path

from synprobe.extract.cache_design import CacheDesign
from synprobe.extract.dump import SplitDump
from synprobe.extract.encoder import Encoder
from synprobe.extract.loading import LoadedModel, resolve_model
from synprobe.extract.placement import placed
from synprobe.hardware import Hardware
from synprobe.progress import notice, progress_bar
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.values import select_layers
from synprobe.store.cache import Cache
from synprobe.store.files import format_size
from synprobe.store.manifest import feature_array, feature_set_name
from synprobe.store.shards import Shard, all_finished, listed_arrays, take_in_shards
from synprobe.store.workspace import Workspace
from synprobe.store.writer import CacheWriter, writing, writing_part
from synprobe.syntax.loading import whole_treebank
from synprobe.syntax.treebank import Treebank


def extract_features(
    spec: ExtractSpec,
    *,
    workspace: str | Path | None = None,
    cache: str | Path | None = None,
    force: bool = False,
) -> Cache:
    """Run the model over the treebank, for whatever the cache still lacks."""
    return Extraction(spec, whole_treebank(spec.treebank), workspace, cache).whole(force=force)


def extract_shard(
    spec: ExtractSpec,
    shard: str,
    *,
    workspace: str | Path | None = None,
    cache: str | Path | None = None,
) -> Cache | None:
    """One worker's share, such as `2/4`. The last to finish joins them, and gets the cache."""
    share = Shard.parse(shard)
    return Extraction(spec, whole_treebank(spec.treebank), workspace, cache).part(share)


class Extraction:
    def __init__(
        self,
        spec: ExtractSpec,
        treebank: Treebank,
        workspace: str | Path | None,
        cache: str | Path | None = None,
    ) -> None:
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
        self._design = CacheDesign(
            spec, treebank, model, self._model.aligner, self._hardware.precision
        )
        self._design.report()
        manifest = self._design.manifest
        self._planned = manifest.planned_arrays(dict.fromkeys(self._seeds, self._layers))
        self._path = Path(cache or Workspace(workspace).cache_path(manifest, spec.backend))

    def whole(self, *, force: bool = False) -> Cache:
        with writing(self._path, self._design.manifest, backend=self._spec.backend) as writer:
            self._declare(writer, force=force)
            if not force:
                take_in_shards(writer)
            self._announce(writer)
            for name, rows in self._design.text_arrays.items():
                writer.put(name, rows)
            self._fill(writer)
        return Cache(self._path)

    def part(self, shard: Shard) -> Cache | None:
        path = self._path.resolve()
        due = partial(shard.due, listed_arrays(path))
        with writing_part(shard.path(path), self._design.manifest, due) as writer:
            self._declare(writer, force=False)
            self._announce(writer)
            self._fill(writer)
        if all_finished(path, shard.count, self._planned):
            return self.whole()
        notice(f"Shard {shard.number} of {shard.count} is done. The last to finish joins them.")
        return None

    def _declare(self, writer: CacheWriter, *, force: bool) -> None:
        for name, info in self._planned.items():
            writer.declare(name, info, force=force)

    def _announce(self, writer: CacheWriter) -> None:
        if size := writer.bytes_to_write():
            writer.require_space()
            device, precision = self._hardware.device, self._hardware.precision
            notice(f"Writing {format_size(size)} of vectors; {precision} products on {device}.")
        else:
            notice("The cache already holds these vectors.")

    def _fill(self, writer: CacheWriter) -> None:
        for feature_set in self._seeds:
            dumps = [
                SplitDump(
                    writer,
                    {layer: feature_array(feature_set, name, layer) for layer in self._layers},
                    split,
                    hardware=self._hardware,
                    batch_tokens=self._spec.batch_tokens,
                )
                for name, split in self._design.splits.items()
            ]
            if tokens := sum(dump.tokens_to_do() for dump in dumps):
                self._dump(writer, feature_set, dumps, tokens)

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
        self._loaded.clear()  # placing it has changed it

    def _encoder(self, feature_set: str) -> Encoder:
        if feature_set not in self._loaded:
            self._loaded.clear()  # one model in memory at a time
            seed = None if feature_set == "frz" else self._seeds[feature_set]
            self._loaded[feature_set] = self._model.encoder(random_seed=seed)
        return self._loaded[feature_set]
