"""A trained probe as one safetensors file: its weights, and all that it takes to use them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from synprobe.errors import SynprobeError
from synprobe.probe.families import get_family
from synprobe.probe.family import Family, TrainedProbe
from synprobe.probe.features import Features
from synprobe.probe.settings import Own, Settings
from synprobe.probe.training.checkpoints import Weights, load_tensors, prefixed, save_tensors, under
from synprobe.probe.training.resources import Resources
from synprobe.store.manifest import Manifest, ModelInfo

PROBE_VERSION = 1
_TUNED = "encoder."


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """The vectors that a probe was fitted on, and how to make more of them."""

    features: Features
    model: ModelInfo
    spacing: Literal["spaced", "natural"]
    stored_pool: Literal["first", "last", "mean"] | None
    precision: Literal["float32", "bfloat16"]
    extraction: int
    twin: list[float] | None

    @classmethod
    def of(cls, features: Features, manifest: Manifest) -> "Origin":
        return cls(
            features=features,
            model=manifest.model,
            spacing=manifest.spacing,
            stored_pool=manifest.pool,
            precision=manifest.precision,
            extraction=manifest.extraction,
            twin=manifest.twins.get(features.feature_set or ""),
        )


class _Notes(msgspec.Struct, kw_only=True):
    format: Literal["synprobe-probe"]
    version: int
    family: str
    settings: dict[str, Any]
    labels: dict[str, Any]
    diagnostics: dict[str, Any]
    origin: Origin


@dataclass(frozen=True, kw_only=True)
class Kept:
    family: Family[Any]
    probe: TrainedProbe[Any]
    origin: Origin
    tuned: Weights  # the encoder's weights, if it was fine-tuned

    def save(self, path: Path) -> None:
        probe = self.probe
        notes = _Notes(
            format="synprobe-probe",
            version=PROBE_VERSION,
            family=self.family.name,
            settings=msgspec.to_builtins(probe.settings, enc_hook=lambda own: own.fingerprint),
            labels=probe.labels,
            diagnostics=probe.diagnostics,
            origin=self.origin,
        )
        tensors = probe.weights | prefixed(_TUNED, self.tuned)
        save_tensors(path, tensors, msgspec.to_builtins(notes, enc_hook=repr))

    @classmethod
    def load(
        cls, path: Path, resources: Resources, *, family: Family[Any] | None = None, own: Any = None
    ) -> "Kept":
        """`own` is the user's own encoding or strategy, if the probe has one."""

        def revived(_: type, fingerprint: str) -> Own:
            if own is None:
                raise SynprobeError(f"{path} needs your own encoding or strategy; pass it as `own`")
            return Own(own, fingerprint)

        tensors, content = load_tensors(path)
        try:
            notes = msgspec.convert(content, _Notes)
            if notes.version > PROBE_VERSION:
                raise SynprobeError(f"{path} comes from a newer synprobe; upgrade synprobe")
            family = family or get_family(notes.family)
            settings: Settings = msgspec.convert(
                notes.settings, family.settings_type, dec_hook=revived
            )
        except msgspec.ValidationError as error:
            raise SynprobeError(f"{path} is no kept probe ({error})") from None
        device = resources.hardware.device
        probe = family.probe_type(settings)(
            settings=settings,
            weights={
                k: value.to(device) for k, value in tensors.items() if not k.startswith(_TUNED)
            },
            labels=notes.labels,
            diagnostics=notes.diagnostics,
            resources=resources,
        )
        return cls(family=family, probe=probe, origin=notes.origin, tuned=under(_TUNED, tensors))
