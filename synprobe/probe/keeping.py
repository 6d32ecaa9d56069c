"""A trained probe as one safetensors file: its weights, and all that it takes to use them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from synprobe.errors import SynprobeError
from synprobe.probe.families import FAMILIES
from synprobe.probe.family import Family, TrainedProbe
from synprobe.probe.features import Features
from synprobe.probe.settings import Own, Settings
from synprobe.probe.training.checkpoints import Weights, load_tensors, prefixed, save_tensors, under
from synprobe.probe.training.resources import Resources
from synprobe.specs.probing import SETUPS
from synprobe.specs.values import CACHED_SETUPS
from synprobe.store.files import digest
from synprobe.store.manifest import (
    ArrayInfo,
    Manifest,
    ModelInfo,
    Size,
    TreebankInfo,
    feature_array,
)

PROBE_VERSION = 1
_TUNED = "encoder."


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """The vectors that a probe was fitted on, and how to make more of them. Of the treebank it
    holds nothing, since that may be sealed."""

    features: Features
    model: ModelInfo
    spacing: Literal["spaced", "natural"]
    stored_pool: Literal["first", "last", "mean"] | None
    precision: Literal["float32", "bfloat16"]
    extraction: int
    twin: list[float] | None
    batch_tokens: Size | None = None  # where the extraction's batches were cut
    wide_layers: tuple[int, ...] = ()  # those stored in float32

    @classmethod
    def of(cls, features: Features, manifest: Manifest) -> "Origin":
        name = features.feature_set or ""
        stored = {n: manifest.arrays.get(feature_array(name, "test", n)) for n in features.layers}
        return cls(
            features=features,
            model=manifest.model,
            spacing=manifest.spacing,
            stored_pool=manifest.pool,
            precision=manifest.precision,
            extraction=manifest.extraction,
            twin=manifest.twins.get(name),
            batch_tokens=manifest.batch_tokens.get(name),
            wide_layers=tuple(n for n, info in stored.items() if info and info.dtype == "float32"),
        )

    def as_manifest(self) -> Manifest:
        """As much of its cache's as says how vectors are made."""
        name, wide = self.features.feature_set or "", ArrayInfo.planned(1, 1, "float32")
        return Manifest(
            identity=self.features.cache,
            backend="",
            model=self.model,
            treebank=TreebankInfo(name="", kinds=(), synthetic=False, notes=(), splits={}),
            spacing=self.spacing,
            precision=self.precision,
            pool=self.stored_pool,
            extraction=self.extraction,
            versions={},
            twins={name: self.twin} if self.twin else {},
            batch_tokens={name: self.batch_tokens} if self.batch_tokens else {},
            arrays={feature_array(name, "test", layer): wide for layer in self.wide_layers},
        )

    def __post_init__(self) -> None:
        features = self.features
        if not all(0 <= layer < len(self.model.layers) for layer in features.layers):
            raise ValueError("its model has no such layer")
        is_named = re.fullmatch(r"frz|rnd-[0-9]{1,20}", features.feature_set or "")
        if features.setup in CACHED_SETUPS and not (is_named and features.layers):
            raise ValueError("it names no vectors")
        is_live = features.layers and features.pool and features.batch_tokens
        if features.setup == "ftd" and not is_live:
            raise ValueError("it does not say how its model was run")
        if features.setup not in SETUPS or features.precision not in (None, "float32", "bfloat16"):
            raise ValueError("its setup or precision is unknown")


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
    """What one file holds. docs/parsing.md specifies it."""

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
        fields = msgspec.to_builtins(notes, enc_hook=repr)
        save_tensors(path, tensors, fields | {"checksum": _checksum(fields)})

    @classmethod
    def load(
        cls,
        path: Path,
        resources: Resources,
        *,
        family: Family[Any] | None = None,
        own: Any = None,
        decoding: Mapping[str, Any] | None = None,
    ) -> "Kept":
        """`own` is the user's own encoding or strategy, if the probe has one. Of `decoding`, the
        settings that only `predict` reads replace the file's."""

        def revived(_: type, fingerprint: str) -> Own:
            if own is None:
                raise SynprobeError(
                    f"{path} needs your own encoding or strategy, since a file holds no code; "
                    "give it in Python, as in synprobe.load_probe(result, own=...)"
                )
            return Own(own, fingerprint)

        try:
            tensors, content = load_tensors(path)
            notes = _checked_notes(content, path)
            family = family or _registered(notes.family, path)
            read = family.settings_type.decoding
            values = notes.settings | {k: v for k, v in (decoding or {}).items() if k in read}
            settings: Settings = msgspec.convert(values, family.settings_type, dec_hook=revived)
        except (msgspec.ValidationError, RecursionError) as error:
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


def _checksum(fields: dict[str, Any]) -> str:
    return digest(json.dumps(fields).encode())


def _checked_notes(content: Any, path: Path) -> _Notes:
    if not isinstance(content, dict) or content.get("format") != "synprobe-probe":
        raise SynprobeError(
            f"{path} does not say which model it reads, as no probe of synprobe's first release "
            "does; run `synprobe probe` again"
        )
    if isinstance(version := content.get("version"), int) and version > PROBE_VERSION:
        raise SynprobeError(f"{path} comes from a newer synprobe; upgrade synprobe")
    if content.pop("checksum", None) != _checksum(content):
        raise SynprobeError(f"{path} is damaged (its checksum differs)")
    return msgspec.convert(content, _Notes)


def _registered(name: str, path: Path) -> Family[Any]:
    if name not in FAMILIES:
        raise SynprobeError(
            f"{path} is of the family {name!r}, which is not known here; "
            "make it known in Python with synprobe.register_family"
        )
    return FAMILIES[name]
