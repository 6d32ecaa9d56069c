"""The one model whose vectors a probe reads: finding it, and refusing any other."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from synprobe.errors import CacheError, ModelError
from synprobe.probe.keeping import Origin
from synprobe.specs.extraction import ModelObject
from synprobe.store.cache import Cache
from synprobe.store.given_names import GivenName
from synprobe.store.manifest import ModelInfo, is_same_twin
from synprobe.store.matching import KnownModel, matching_revisions
from synprobe.store.workspace import Workspace

if TYPE_CHECKING:
    from synprobe.extract.loading import LoadedModel


@dataclass(frozen=True, kw_only=True)
class ModelPlace:
    """A local model is what the user gave, or else lies where it was when it was extracted."""

    info: ModelInfo
    given: str | ModelObject | None
    workspaces: tuple[Workspace, ...]
    trust_remote_code: bool

    def require_its_model(self) -> None:
        """An object is checked only once it is loaded."""
        if isinstance(self.given, str):
            is_its = self._means_it(self.given)
        else:
            is_its = self.given is None or self.info.local
        if not is_its:
            other = self.given if isinstance(self.given, str) else "this model"
            raise ModelError(f"{_trained_on(self.info)}, and cannot read the vectors of {other}")

    @cached_property
    def source(self) -> str | ModelObject | None:
        """None for a model on the Hub, whose name and commit are enough."""
        if not self.info.local:
            return None
        if isinstance(self.given, ModelObject) or (self.given and Path(self.given).is_dir()):
            return self.given
        places = [entry.given for entry in self._names if entry.content == self.info.revision]
        for place in reversed(places):
            if Path(place).is_dir() and self._means_it(place):
                return place
        gone = f", which is no longer at {places[-1]}" if places else ""
        raise ModelError(
            f"this probe needs the local model {self.info.name}{gone}; "
            "name its folder with --model, or in Python give the folder or object as `model`"
        )

    @cached_property
    def loaded(self) -> "LoadedModel":
        source = self.source
        from synprobe.extract.loading import LoadedModel

        return LoadedModel.recorded(self.info, source, trust_remote_code=self.trust_remote_code)

    @cached_property
    def _names(self) -> list[GivenName]:
        spaces = {space.root: space for space in self.workspaces}
        return [entry for space in spaces.values() for entry in space.names.of("model")]

    def _means_it(self, name: str) -> bool:
        known = KnownModel(self.info.name, self.info.revision, self.info.checkpoint)
        return bool(matching_revisions(name, [known], self._names))


def require_its_vectors(origin: Origin, cache: Cache, split: str) -> None:
    """Refuse a cache whose vectors are not of the model, twin and pooling that were trained on."""
    features, manifest = origin.features, cache.manifest
    ours, theirs, name = origin.model, manifest.model, str(features.feature_set)
    names = ("name", "local", "checkpoint", "step", "architecture")
    if ours != msgspec.structs.replace(theirs, **{field: getattr(ours, field) for field in names}):
        raise CacheError(
            f"{_trained_on(ours)}, and cannot read those of {theirs.name} at "
            f"{theirs.revision[:10]} in {cache.path}"
        )
    if manifest.pool and (manifest.pool, True) != (features.pool, features.skip_space_marker):
        wanted = f"words pooled by {features.pool}" if features.pool else "tokens"
        raise CacheError(
            f"this probe reads {wanted}, which {cache.path} cannot give: "
            f"it was extracted with --pool {manifest.pool}"
        )
    for layer in features.layers:
        cache.info(f"{name}/{split}/{layer}")
    if name != "frz" and not is_same_twin(origin.twin or [0], manifest.twins.get(name, [])):
        raise CacheError(f"{name} in {cache.path} is another random model than this probe's")


def _trained_on(model: ModelInfo) -> str:
    return f"this probe was trained on the vectors of {model.name} at {model.revision[:10]}"
