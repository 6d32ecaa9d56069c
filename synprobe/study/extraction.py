"""The extract stage: from a spec to a finished cache."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from synprobe.extract.filling import Filling
from synprobe.extract.loading import LoadedModel, resolve_model
from synprobe.progress import notice
from synprobe.specs.extraction import ExtractSpec
from synprobe.store.cache import Cache
from synprobe.store.shards import Shard, all_finished, listed_arrays, take_in_shards
from synprobe.store.workspace import Workspace
from synprobe.store.writer import writing, writing_part
from synprobe.syntax.loading import whole_treebank
from synprobe.syntax.nonce import nonce_treebank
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
    """One model on one treebank: which caches that makes, and where."""

    def __init__(
        self,
        spec: ExtractSpec,
        treebank: Treebank,
        workspace: str | Path | None,
        cache: str | Path | None = None,
    ) -> None:
        self._spec = spec
        self._workspace = Workspace(workspace)
        self._nonce = nonce_treebank(treebank) if spec.nonce else None  # it may be refused
        source = resolve_model(
            spec.model,
            spec.revision,
            trust_remote_code=spec.trust_remote_code,
            checkpoint=spec.checkpoint,
        )
        self._model = LoadedModel(source)
        self._filling = Filling(spec, self._model, treebank, self._workspace)
        self._path = Path(cache or self._workspace.cache_path(self._filling.manifest, spec.backend))

    def whole(self, *, force: bool = False) -> Cache:
        self._write(self._filling, self._path, force=force)
        manifest = self._filling.manifest
        given = self._spec.model if isinstance(self._spec.model, str) else None
        self._workspace.remember(manifest, model=given, treebank=self._spec.treebank)
        if self._nonce:
            alike = replace(self._spec, spacing=manifest.spacing)
            real = manifest.treebank.splits["test"].digest
            filling = Filling(alike, self._model, self._nonce, self._workspace, nonce_of=real)
            path = self._workspace.cache_path(filling.manifest, alike.backend)
            self._write(filling, path, force=force)
            notice(f"The nonce sentences are in {path}.")
        return Cache(self._path)

    def part(self, shard: Shard) -> Cache | None:
        path, filling = self._path.resolve(), self._filling
        due = partial(shard.due, listed_arrays(path))
        with writing_part(shard.path(path), filling.manifest, due) as writer:
            for feature_set in filling.feature_sets:
                filling.declare(writer, feature_set, force=False)
            filling.announce(writer, later=0)
            for feature_set in filling.feature_sets:
                filling.fill(writer, feature_set, force=False)
        if all_finished(path, shard.count, filling.planned(filling.feature_sets)):
            return self.whole()
        notice(f"Shard {shard.number} of {shard.count} is done. The last to finish joins them.")
        return None

    def _write(self, filling: Filling, path: Path, *, force: bool) -> None:
        """Each feature set is committed as it is finished, so a later failure cannot cost it."""
        is_announced = False
        for done, feature_set in enumerate(filling.feature_sets, 1):
            with writing(path, filling.manifest, backend=self._spec.backend) as writer:
                filling.declare(writer, feature_set, force=force)
                if not force:
                    take_in_shards(writer)
                if not is_announced:
                    held = {} if force else listed_arrays(path)
                    later = filling.missing_bytes(filling.feature_sets[done:], held)
                    is_announced = filling.announce(writer, later=later)
                filling.put_text(writer)
                filling.fill(writer, feature_set, force=force)
        if not is_announced:
            notice("The cache already holds these vectors.")
