"""Where a study's cache is, or will be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from synprobe.store.cache import Cache, DamagedManifestError
from synprobe.store.files import to_json, write_whole
from synprobe.store.manifest import Manifest
from synprobe.store.workspace import Workspace

_Twins = dict[str, list[float]]


@dataclass(frozen=True, kw_only=True)
class Place:
    """A cache's identity depends on the precision, which the machine that extracts may be the
    first to know. So there can be several `candidates`."""

    workspace: Path
    candidates: Sequence[Manifest]
    backend: str | None
    key: str
    sweep: str  # names the study, the same from one run to the next

    def paths(self) -> list[Path]:
        return [Workspace(self.workspace).cache_path(m, self.backend) for m in self.candidates]

    def cache(self) -> Cache | None:
        for path in self.paths():
            with suppress(DamagedManifestError):  # extraction mends it
                if path.exists():
                    return Cache(path)
        return None

    def remember_twins(self, manifest: Manifest) -> None:
        """They are part of the runs' keys, and the results may outlive the cache."""
        write_whole(self._twins_file(manifest), to_json(self.with_twins(manifest).twins))

    def with_twins(self, outline: Manifest) -> Manifest:
        twins: _Twins = {}
        with suppress(OSError, msgspec.MsgspecError):
            twins = msgspec.json.decode(self._twins_file(outline).read_bytes(), type=_Twins)
        if (cache := self.cache()) and cache.manifest.identity == outline.identity:
            twins |= cache.manifest.twins
        return msgspec.structs.replace(outline, twins=twins)

    def _twins_file(self, manifest: Manifest) -> Path:
        return Workspace(self.workspace).sweeps_folder / "twins" / f"{manifest.identity}.json"
