"""Filling a cache with what one model makes of one treebank, a feature set at a time."""

from collections.abc import Mapping, Sequence

import msgspec

from synprobe.extract.cache_design import CacheDesign
from synprobe.extract.dump import CacheDump
from synprobe.extract.loading import LoadedModel
from synprobe.extract.passes import Passes
from synprobe.extract.placement import Limits
from synprobe.extract.shared_twins import copy_twin
from synprobe.hardware import Hardware
from synprobe.progress import notice
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.values import select_layers
from synprobe.store.files import format_size
from synprobe.store.manifest import ArrayInfo, feature_set_name
from synprobe.store.workspace import Workspace
from synprobe.store.writer import CacheWriter, require_space
from synprobe.syntax.treebank import Treebank


class Filling:
    def __init__(
        self,
        spec: ExtractSpec,
        model: LoadedModel,
        treebank: Treebank,
        workspace: Workspace,
        *,
        nonce_of: str | None = None,
    ) -> None:
        self._model, self._workspace = model, workspace
        self._hardware = Hardware.choose(spec.device, spec.precision)
        self._limits = Limits(
            memory=spec.memory, device_map=spec.device_map, batch_tokens=spec.batch_tokens
        )
        self._seeds = {
            feature_set_name(setup, seed): None if setup == "frz" else seed
            for setup in sorted(spec.setups)
            for seed in spec.seeds
        }
        self._layers = select_layers(spec.layers, count=len(model.info.layers))
        self._design = CacheDesign(
            spec, treebank, model.info, model.aligner, self._hardware.precision, nonce_of=nonce_of
        )
        self._design.report()
        self.manifest = self._design.manifest
        self.feature_sets = list(self._seeds)

    def planned(self, feature_sets: Sequence[str]) -> dict[str, ArrayInfo]:
        return self.manifest.planned_arrays(dict.fromkeys(feature_sets, self._layers))

    def missing_bytes(self, feature_sets: Sequence[str], held: Mapping[str, ArrayInfo]) -> int:
        arrays = (held.get(name, info) for name, info in self.planned(feature_sets).items())
        return sum(info.hashes.count("") * info.chunk_bytes for info in arrays)

    def declare(self, writer: CacheWriter, feature_set: str, *, force: bool) -> None:
        if force:
            writer.manifest.batch_tokens.pop(feature_set, None)
        for name, info in self.planned([feature_set]).items():
            writer.declare(name, info, force=force)

    def announce(self, writer: CacheWriter, *, later: int) -> bool:
        """Check the disk for the writer's arrays and `later` bytes; whether there are any."""
        if size := writer.bytes_to_write() + later:
            require_space(writer.path.parent, size)
            device, precision = self._hardware.device, self._hardware.precision
            notice(f"Writing {format_size(size)} of vectors; {precision} products on {device}.")
        return size > 0

    def put_text(self, writer: CacheWriter) -> None:
        for name, rows in self._design.text_arrays.items():
            writer.put(name, rows)
        ours, theirs = self.manifest.model, writer.manifest.model
        if ours.checkpoint and not theirs.checkpoint:  # it was first met under another name
            named = {"checkpoint": ours.checkpoint, "step": ours.step}
            writer.manifest.model = msgspec.structs.replace(theirs, **named)

    def fill(self, writer: CacheWriter, feature_set: str, *, force: bool) -> None:
        """Write what is missing of the arrays that were declared."""
        dump = CacheDump(writer, feature_set, self._layers, self._design.splits)
        if not dump.unfinished_arrays():
            return
        encoder = self._model.unloaded(random_seed=self._seeds[feature_set])
        if feature_set != "frz":
            writer.claim_twin(feature_set, encoder.weight_sample())
            siblings = [] if force else self._workspace.cache_folders()
            copy_twin(writer, feature_set, dump.unfinished_arrays(), siblings)
        Passes(encoder, dump, self._hardware, self._limits).run()
