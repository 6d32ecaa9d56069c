"""What to ask of a language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from synprobe.errors import SynprobeError, require_choice
from synprobe.specs.extraction import ModelObject
from synprobe.specs.treebank import TreebankSpec
from synprobe.specs.values import (
    Pool,
    Precision,
    parse_size,
    require_layers,
    require_positive,
    require_seeds,
)


@dataclass(frozen=True, kw_only=True)
class LanguageModelSpec:
    """The model and how it runs, as in `ExtractSpec`."""

    model: str | ModelObject
    revision: str | None = None
    checkpoint: str | None = None
    precision: Precision = "auto"
    device: str = "auto"
    device_map: str | None = None
    batch_tokens: int | None = None
    memory: str | None = None
    trust_remote_code: bool = False
    charset: str = TreebankSpec.charset  # of the user's files

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | ModelObject):
            raise SynprobeError(
                "model is a name, a folder as text, or ModelObject(model, tokenizer)"
            )
        require_choice("precision", self.precision, get_args(Precision))
        require_positive("batch-tokens", self.batch_tokens)
        if self.memory is not None:
            parse_size(self.memory)


@dataclass(frozen=True, kw_only=True)
class SurprisalSpec(LanguageModelSpec):
    """How text is read and scored word by word. Precision `auto` is float32."""

    boundary_correction: bool = True
    leading_space: bool = False  # the first word has a space before it, like the others
    running: bool = False  # all sentences are one text
    tokenised: bool = False
    dialect: str | None = None
    column: str | None = None  # of a table: the one that holds sentences, or words
    by: Sequence[str] = ()  # the columns that say which rows are one text
    order: str | None = None  # a column of numbers that orders the rows of a text

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.by, str):
            raise SynprobeError("by is a list of columns")
        if self.running and self.by:
            raise SynprobeError("--running makes one text of all, and --by several; give one")
        if self.order and not (self.running or self.by):
            raise SynprobeError("--order orders the rows of a text; add --by or --running")


@dataclass(frozen=True, kw_only=True)
class PairSpec(LanguageModelSpec):
    """Which pairs to score, and what to erase while they are."""

    pairs: str | Path  # a file, a folder, blimp or syntaxgym
    columns: Sequence[str] = ()  # of a table: the good sentence, the bad one, and any group
    start_token: bool = True  # without it, a causal model's first token is given, and not scored
    erase: str | None = None  # upos, xpos, feats, feats:NAME, or ENCODING:PART
    layers: str | int | None = None  # by default all that the cache holds
    among: Sequence[str] = ()  # the eraser is fitted on words of these UPOS; by default on all
    pool: Pool | None = None  # by default a word's last token, or for a masked model its first
    seed: int = 0  # shuffles the control's labels

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.columns, str) or len({*self.columns}) not in (0, 2, 3):
            raise SynprobeError("--columns names the good sentence, the bad one, and any group")
        if isinstance(self.among, str):
            raise SynprobeError("among is a list of parts of speech")
        require_choice("pooling", self.pool or "last", get_args(Pool))
        require_layers(self.layers)
        require_seeds([self.seed])
        if self.erase and not self.start_token:
            raise SynprobeError("--erase needs the start token, as the cache's vectors had it")
        if not self.erase and (self.layers is not None or self.among or self.pool or self.seed):
            raise SynprobeError("--layer, --among, --pool and --seed go with --erase")
