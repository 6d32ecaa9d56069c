"""What to extract."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from synprobe.errors import SynprobeError, require_choice
from synprobe.specs.treebank import TreebankSpec
from synprobe.specs.values import (
    CACHED_SETUPS,
    Precision,
    parse_size,
    require_choices,
    require_positive,
    require_seeds,
)

StoredPool = Literal["first", "last", "mean", "none"]
Format = Literal["zarr", "hdf5"]
Spacing = Literal["auto", "spaced", "natural"]


@dataclass(frozen=True)
class ModelObject:
    """A transformers model that is already loaded, with its tokenizer."""

    model: Any
    tokenizer: Any
    name: str = "model"


@dataclass(frozen=True, kw_only=True)
class ExtractSpec:
    model: str | ModelObject
    revision: str | None = None
    treebank: TreebankSpec | str | Path | None = None
    setups: Sequence[str] = CACHED_SETUPS
    layers: str | int = "all"
    seeds: Sequence[int] = (0,)
    backend: Format | None = None  # by default that of an existing cache, else zarr
    spacing: Spacing = "auto"
    pool: StoredPool | None = None  # by default none, but first for a character model
    precision: Precision = "auto"
    device: str = "auto"
    device_map: str | None = None
    batch_tokens: int | None = None
    memory: str | None = None  # of the device, or on a CPU of the process; by default what is free
    nonce: bool = False  # also a cache of the test split with its content words swapped
    checkpoint: str | None = None  # its name in the cache; by default its revision's or folder's
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | ModelObject):
            raise SynprobeError(
                "model is a name, a folder as text, or ModelObject(model, tokenizer)"
            )
        if self.revision is not None and isinstance(self.model, ModelObject):
            raise SynprobeError("a revision is for models on the Hub, not for one that is loaded")
        require_choices("setup", self.setups, CACHED_SETUPS)
        require_seeds(self.seeds)
        require_choice("format", self.backend or "zarr", get_args(Format))
        require_choice("spacing", self.spacing, get_args(Spacing))
        require_choice("pooling", self.pool or "first", get_args(StoredPool))
        require_choice("precision", self.precision, get_args(Precision))
        require_positive("batch-tokens", self.batch_tokens)
        if self.memory is not None:
            parse_size(self.memory)
