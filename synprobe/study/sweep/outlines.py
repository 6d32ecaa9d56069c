"""The manifests that a study's caches will have, without their arrays."""

from contextlib import suppress
from dataclasses import replace

from synprobe.errors import CacheError
from synprobe.extract.cache_design import CacheDesign
from synprobe.extract.loading import LoadedModel, resolve_model
from synprobe.extract.models import ModelSource
from synprobe.extract.tokens import Aligner
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.cache import parse_manifest
from synprobe.store.files import digest, identity_of, versions, write_whole
from synprobe.store.manifest import Manifest, ModelInfo, encode_manifest
from synprobe.store.workspace import Workspace
from synprobe.syntax.loading import whole_treebank
from synprobe.syntax.published import published_folder
from synprobe.syntax.treebank import Treebank, serialise_sentences


class Outlines:
    """Each is stored, so a model is loaded only for a treebank that it has not yet met."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.sweeps_folder / "outlines"
        self._sources: dict[tuple[object, str | None], ModelSource] = {}
        self._models: dict[ModelSource, tuple[ModelInfo, Aligner]] = {}
        self._treebank: tuple[TreebankSpec, TreebankSpec, Treebank, list[str]] | None = None

    def of(self, spec: ExtractSpec, given: TreebankSpec) -> tuple[ExtractSpec, Manifest]:
        """Also the spec with its commit and folder filled in, so that no job needs a network."""
        local, treebank, digests = self._read(given)
        if (spec.model, spec.revision) not in self._sources:
            self._sources[spec.model, spec.revision] = resolve_model(
                spec.model, spec.revision, trust_remote_code=spec.trust_remote_code
            )
        source = self._sources[spec.model, spec.revision]
        spec = replace(spec, treebank=local, revision=None if source.local else source.revision)
        key = [source.name, source.revision, treebank.name, digests, spec.spacing, spec.pool]
        path = self._folder / f"{identity_of([key, versions('transformers')])}.json"
        with suppress(FileNotFoundError, CacheError):
            return spec, parse_manifest(path.read_bytes(), path)
        if source not in self._models:
            model = LoadedModel(source)
            self._models[source] = model.encoder().info, model.aligner
        manifest = CacheDesign(spec, treebank, *self._models[source], "float32").manifest
        write_whole(path, encode_manifest(manifest))
        return spec, manifest

    def _read(self, given: TreebankSpec) -> tuple[TreebankSpec, Treebank, list[str]]:
        if self._treebank is None or self._treebank[0] != given:
            local = replace(given, path=published_folder(given.path) if given.path else None)
            treebank = whole_treebank(local)
            digests = [digest(serialise_sentences(split)) for split in treebank.splits.values()]
            self._treebank = given, local, treebank, digests
        return self._treebank[1:]
