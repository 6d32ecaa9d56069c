"""What to probe. Each family turns this into settings of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

from synprobe.errors import SynprobeError, require_choice
from synprobe.specs.values import (
    CACHED_SETUPS,
    CPU_MEMORY,
    Pool,
    Precision,
    parse_size,
    require_choices,
    require_layers,
    require_positive,
    require_seeds,
)

RecipeName = Literal["standard", "paper"]
Convention = Literal["evalb", "collins", "spmrl"]
Decoder = Literal["best", "greedy"]
Search = Literal["best", "all", "none"]

SETUPS = (*CACHED_SETUPS, "lookup", "ftd", "noise")
SCORES = ("joint", "actions")
MAX_BEAM = 100_000
MAX_WIDTH = 65_536


class Named(Protocol):
    """An `Encoding` or a `Strategy`."""

    @property
    def name(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class ProbeSpec:
    """The options of `synprobe probe`. What is left at None follows from the recipe and the
    cache. An option that none of the chosen probes reads is refused."""

    layers: str | int | None = None
    probes: Sequence[str] | None = None  # by default linear, or those that other options select
    setups: Sequence[str] | None = None  # by default frz and every baseline at hand
    seeds: Sequence[int] | None = None  # by default those of the cache's random twins
    recipe: RecipeName = "standard"
    pool: Pool | None = None
    convention: Convention = "evalb"

    # Of the data
    given: int | None = None  # a layer to condition on
    train_sentences: Sequence[int] | None = None
    nonce: bool = False

    # Of some families
    encodings: Sequence[str | Named] | None = None  # any selects the linear probe
    tags: Sequence[str] | None = None  # any selects the tags probe
    decoder: Decoder | None = None
    hidden: int | None = None
    control: bool = False
    mdl: bool = False
    rank: int | None = None
    strategies: Sequence[str | Named] | None = None  # any selects NAP
    beams: Sequence[int] = (100,)
    scores: Sequence[str] = SCORES
    shift_pool: int | None = None
    search: Search | None = None  # at which layers: by default best, or all under the paper recipe
    epochs: int | None = None
    batch_sentences: int | None = None
    keep_tuned: bool = False  # keep the fine-tuned model with its probe

    # How it runs
    precision: Precision = "auto"
    device: str = "auto"
    memory: str | None = None
    batch_tokens: int | None = None
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        parse_size(self.memory or CPU_MEMORY)
        require_layers(self.layers)
        for name in (
            "probes",
            "encodings",
            "tags",
            "strategies",
            "seeds",
            "beams",
            "train_sentences",
        ):
            if isinstance(getattr(self, name), str | int):
                raise SynprobeError(f"give {name} as a list")
        if self.setups is not None:
            require_choices("setup", self.setups, SETUPS)
        require_choices("score", self.scores, SCORES)
        for name in ("rank", "hidden", "epochs", "shift_pool", "batch_sentences", "batch_tokens"):
            require_positive(name.replace("_", "-"), getattr(self, name))
        require_positive("beam", min(self.beams, default=0))
        require_positive("train-sentences", min(self.train_sentences or [1]))
        if max(*self.beams, self.shift_pool or 0) > MAX_BEAM:
            raise SynprobeError(f"--beam and --shift-pool can be at most {MAX_BEAM:,}")
        if max(self.rank or 0, self.hidden or 0) > MAX_WIDTH:
            raise SynprobeError(f"--rank and --hidden can be at most {MAX_WIDTH:,}")
        if self.seeds is not None:
            require_seeds(self.seeds)
        require_choice("recipe", self.recipe, get_args(RecipeName))
        require_choice("decoder", self.decoder or "best", get_args(Decoder))
        require_choice("search", self.search or "best", get_args(Search))
        searching = (tuple(self.beams), tuple(self.scores), self.shift_pool)
        if self.search == "none" and searching != (ProbeSpec.beams, ProbeSpec.scores, None):
            raise SynprobeError("--beam, --score and --shift-pool do not apply to --search none")
        require_choice("pooling", self.pool or "first", get_args(Pool))
        require_choice("convention", self.convention, get_args(Convention))
        require_choice("precision", self.precision, get_args(Precision))


def flag_of(field: str) -> str:
    """The option that sets a field of `ProbeSpec`."""
    lists = ("layers", "probes", "setups", "seeds", "encodings", "beams", "scores")
    name = "strategy" if field == "strategies" else field[:-1] if field in lists else field
    return "--" + name.replace("_", "-")
