"""What to probe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol, get_args

from synprobe.errors import SynprobeError, require_choice
from synprobe.specs.treebank import MAX_SENTENCE_WORDS
from synprobe.specs.values import (
    CACHED_SETUPS,
    CPU_MEMORY,
    Pool,
    Precision,
    parse_size,
    require_choices,
    require_positive,
    require_seeds,
)

RecipeName = Literal["standard", "paper"]
Convention = Literal["evalb", "collins", "spmrl"]
SETUPS = (*CACHED_SETUPS, "ftd", "noise")
TREE_PROBES = ("structural", "depprobe")
PROBES = ("linear", "nap", *TREE_PROBES)
SCORES = ("joint", "actions")
MAX_BEAM = 100_000


class Named(Protocol):
    """An `Encoding` or a `Strategy`."""

    @property
    def name(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class ProbeSpec:
    """What is left at None is resolved from the cache."""

    layers: str | int | None = None
    probes: Sequence[str] | None = None  # by default linear, unless there are only strategies
    encodings: Sequence[str | Named] | None = None  # any selects the linear probe
    strategies: Sequence[str | Named] | None = None  # any selects NAP
    control: bool = False
    mdl: bool = False
    rank: int | None = None
    beams: Sequence[int] = (100,)
    scores: Sequence[str] = SCORES
    shift_pool: int | None = None
    epochs: int | None = None
    setups: Sequence[str] | None = None
    seeds: Sequence[int] | None = None
    recipe: RecipeName = "standard"
    pool: Pool | None = None
    convention: Convention = "evalb"
    precision: Precision = "auto"
    device: str = "auto"
    memory: str | None = None
    batch_tokens: int | None = None
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        parse_size(self.memory or CPU_MEMORY)
        if self.setups is not None:
            require_choices("setup", self.setups, SETUPS)
        if self.probes is not None:
            require_choices("probe", self.probes, PROBES)
        if isinstance(self.encodings, str) or isinstance(self.strategies, str):
            raise SynprobeError("give encodings and strategies as lists")
        require_positive("rank", self.rank)
        require_choices("score", self.scores, SCORES)
        require_positive("batch-tokens", self.batch_tokens)
        require_positive("epochs", self.epochs)
        require_positive("shift-pool", self.shift_pool)
        require_positive("beam", min(self.beams, default=0))
        if max(*self.beams, self.shift_pool or 0) > MAX_BEAM:
            raise SynprobeError(f"--beam and --shift-pool can be at most {MAX_BEAM:,}")
        if self.seeds is not None:
            require_seeds(self.seeds)
        require_choice("recipe", self.recipe, get_args(RecipeName))
        require_choice("pooling", self.pool or "first", get_args(Pool))
        require_choice("convention", self.convention, get_args(Convention))
        require_choice("precision", self.precision, get_args(Precision))

    @property
    def chosen_probes(self) -> list[str]:
        implied = {"linear": self.encodings, "nap": self.strategies}
        return [p for p in PROBES if p in (self.probes or ()) or implied.get(p)] or ["linear"]

    @property
    def structural(self) -> "Structural":
        return Structural(
            rank=self.rank or Structural.rank, epochs=self.epochs or Structural.epochs
        )

    def linear_fit(self, setup: str) -> "Convergence | Descent":
        recipe = LINEAR_RECIPES[self.recipe]
        fit = recipe.finetune if setup == "ftd" else recipe.fit
        return replace(fit, epochs=self.epochs) if self.epochs and isinstance(fit, Descent) else fit

    @property
    def nap_recipe(self) -> "NapRecipe":
        recipe = NAP_RECIPES[self.recipe]
        epochs = self.epochs or recipe.training.epochs
        return replace(recipe, training=replace(recipe.training, epochs=epochs))

    def shift_pool_for(self, beam: int) -> int:
        return self.shift_pool or max(beam // 10, min(beam, 10))


@dataclass(frozen=True, kw_only=True)
class Convergence:
    """L2-regularised logistic regression on standardised features, run to convergence."""

    strengths: tuple[float, ...] = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
    tolerance: float = 1e-4  # nats a word that one more step is expected to gain
    max_steps: int = 500

    def for_coding(self) -> "Convergence":
        """The online code also fits a few dozen words, which need stronger penalties."""
        return replace(self, strengths=(3.0, 1.0, 0.3, *self.strengths))


@dataclass(frozen=True, kw_only=True)
class Structural:
    """Adam on standardised features. The rate falls each time that dev loss stalls."""

    rank: int = 128
    rate: float = 1e-3
    batch_sentences: int = 20
    epochs: int = 40
    initial_distance: float = 4.0
    tolerance: float = 1e-3
    plateau_factor: float = 0.1
    patience: int = 3  # stalls in all


@dataclass(frozen=True, kw_only=True)
class Descent:
    """AdamW on raw features for a fixed number of epochs, the rate falling linearly to zero."""

    rate: float = 2e-3
    epochs: int = 20
    batch_sentences: int = 128
    dropout: float = 0.1
    clip: float = 1.0
    initial_deviation: float = 0.02
    keep_best_epoch: bool = False


@dataclass(frozen=True, kw_only=True)
class LinearRecipe:
    fit: Convergence | Descent
    finetune: Descent
    factored: bool  # one softmax per label part, not one over whole labels
    label_splits: tuple[str, ...]
    causal_pool: Pool
    skip_space_marker: bool


_FINETUNING_RATE = 5e-5
LINEAR_RECIPES = {
    "standard": LinearRecipe(
        fit=Convergence(),
        finetune=Descent(rate=_FINETUNING_RATE, keep_best_epoch=True),
        factored=True,
        label_splits=("train",),
        causal_pool="last",
        skip_space_marker=True,
    ),
    "paper": LinearRecipe(
        fit=Descent(),
        finetune=Descent(rate=_FINETUNING_RATE),
        factored=False,
        label_splits=("train", "dev"),
        causal_pool="first",
        skip_space_marker=False,
    ),
}


@dataclass(frozen=True, kw_only=True)
class NapSize:
    embedding: int = 64  # the paper does not give this one
    lstm: int = 256
    attention: int = 256
    mlp: tuple[int, int] = (512, 256)


@dataclass(frozen=True, kw_only=True)
class NapTraining:
    rate: float = 1e-3
    weight_decay: float = 1e-5
    batch_sentences: int = 32
    dropout: float = 0.1
    token_weight: float = 0.1
    epochs: int = 100
    patience: int = 5
    plateau_factor: float = 0.5
    plateau_patience: int = 2


@dataclass(frozen=True, kw_only=True)
class NapRecipe:
    standardise: bool
    masked: bool
    token_classes: int
    min_words: int = 1
    max_words: int = MAX_SENTENCE_WORDS
    max_children: int | None = None
    size: NapSize = NapSize()
    training: NapTraining = NapTraining()


NAP_RECIPES = {
    "standard": NapRecipe(standardise=True, masked=True, token_classes=32),
    "paper": NapRecipe(
        standardise=False,
        masked=False,
        token_classes=1,
        min_words=10,
        max_words=128,
        max_children=10,
    ),
}
