"""The manifests that a study's caches will have, without their arrays."""

from contextlib import suppress
from dataclasses import replace

from synprobe.errors import CacheError
from synprobe.extract.cache_design import EXTRACTION, CacheDesign
from synprobe.extract.loading import LoadedModel, resolve_model
from synprobe.extract.models import ModelSource
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.cache import parse_manifest
from synprobe.store.files import digest, identity_of, versions, write_whole
from synprobe.store.manifest import FORMAT_VERSION, Manifest, encode_manifest
from synprobe.store.workspace import Workspace
from synprobe.syntax.loading import whole_treebank
from synprobe.syntax.published import published_folder
from synprobe.syntax.treebank import Treebank, serialise_sentences


class Outlines:
    """Each takes a model's config and tokenizer, and none of its weights; and is stored.

    With `fetch` the weights are downloaded, though not read, for jobs that have no network.
    """

    def __init__(self, workspace: Workspace, *, fetch: bool = True) -> None:
        self._fetch = fetch
        self._folder = workspace.sweeps_folder / "outlines"
        self._sources: dict[tuple[object, str | None], ModelSource] = {}
        self._models: dict[ModelSource, LoadedModel] = {}
        self._treebank: tuple[TreebankSpec, TreebankSpec, Treebank, list[str]] | None = None

    def of(self, spec: ExtractSpec, given: TreebankSpec) -> tuple[ExtractSpec, Manifest]:
        """Also the spec with its commit and folder filled in, so that no job needs a network."""
        local, treebank, digests = self._read(given)
        if (spec.model, spec.revision) not in self._sources:
            self._sources[spec.model, spec.revision] = resolve_model(
                spec.model, spec.revision, trust_remote_code=spec.trust_remote_code
            )
        source = self._sources[spec.model, spec.revision]
        source = replace(source, checkpoint=spec.checkpoint or source.checkpoint)
        if self._fetch:
            source.fetch()
        commit = None if source.local else source.revision
        spec = replace(spec, treebank=local, revision=commit, checkpoint=source.checkpoint)
        key = [
            [source.name, source.revision, source.checkpoint, source.base and source.base.revision],
            [treebank.name, treebank.source, treebank.notes(), digests, spec.spacing, spec.pool],
            [FORMAT_VERSION, EXTRACTION, versions("transformers")],
        ]
        path = self._folder / f"{identity_of(key)}.json"
        with suppress(FileNotFoundError, CacheError):
            return spec, parse_manifest(path.read_bytes(), path)
        if source not in self._models:
            self._models[source] = LoadedModel(source)
        model = self._models[source]
        manifest = CacheDesign(spec, treebank, model.info, model.aligner, "float32").manifest
        write_whole(path, encode_manifest(manifest))
        return spec, manifest

    def _read(self, given: TreebankSpec) -> tuple[TreebankSpec, Treebank, list[str]]:
        if self._treebank is None or self._treebank[0] != given:
            local = replace(given, path=published_folder(given.path) if given.path else None)
            treebank = whole_treebank(local)
            digests = [digest(serialise_sentences(split)) for split in treebank.splits.values()]
            self._treebank = given, local, treebank, digests
        return self._treebank[1:]
