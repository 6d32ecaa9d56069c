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
    require_layers,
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
    """Which model to run over which treebank, and how. The fields are `extract`'s options.

    Attributes:
        model: A name on the Hugging Face Hub, a folder, or a `ModelObject`.
        revision: A branch, tag or commit on the Hub.
        treebank: A path or published name, or a `TreebankSpec`. By default the bundled sample.
        setups: `frz` is the pretrained model, and `rnd` its twin with random weights.
        layers: Such as `6`, `"0,6,12"`, `"4-8"`, `"last"` or `"all"`. 0 is the embeddings.
        seeds: There is a twin for each.
        backend: How arrays are stored. By default as in an existing cache, else zarr.
        spacing: `spaced` puts a space between all words; `natural` is the text as written.
        pool: Store a row for each word, made of its tokens so. By default rows are tokens, but
            for a character model it is `first`.
        precision: Of matrix products. `auto` is bfloat16 where the hardware has it.
        device: `auto`, `cpu`, `mps`, `cuda` or `cuda:N`.
        device_map: Spread the model over GPUs: `auto`, or limits such as `0=20GB,1=20GB`.
        batch_tokens: Tokens in a batch. By default they follow from the model and the device.
        memory: A budget such as `4GB`, for the device or on a CPU for the process. By default
            what is free. A model that does not fit is streamed.
        nonce: Also make a cache of the test split with its content words swapped.
        checkpoint: The name to remember it by. By default that of its revision or folder.
        trust_remote_code: Run the Python code that comes with the model.
    """

    model: str | ModelObject
    revision: str | None = None
    treebank: TreebankSpec | str | Path | None = None
    setups: Sequence[str] = CACHED_SETUPS
    layers: str | int = "all"
    seeds: Sequence[int] = (0,)
    backend: Format | None = None
    spacing: Spacing = "auto"
    pool: StoredPool | None = None
    precision: Precision = "auto"
    device: str = "auto"
    device_map: str | None = None
    batch_tokens: int | None = None
    memory: str | None = None
    nonce: bool = False
    checkpoint: str | None = None
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | ModelObject):
            raise SynprobeError(
                "model is a name, a folder as text, or ModelObject(model, tokenizer)"
            )
        if self.revision is not None and isinstance(self.model, ModelObject):
            raise SynprobeError("a revision is for models on the Hub, not for one that is loaded")
        require_choices("setup", self.setups, CACHED_SETUPS)
        require_layers(self.layers)
        require_seeds(self.seeds)
        require_choice("format", self.backend or "zarr", get_args(Format))
        require_choice("spacing", self.spacing, get_args(Spacing))
        require_choice("pooling", self.pool or "first", get_args(StoredPool))
        require_choice("precision", self.precision, get_args(Precision))
        require_positive("batch-tokens", self.batch_tokens)
        if self.memory is not None:
            parse_size(self.memory)
