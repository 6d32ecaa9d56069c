"""Settings. Each default is written once, here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

from synprobe.errors import SynprobeError, require_choice

Pool = Literal["first", "last", "mean"]
StoredPool = Literal["first", "last", "mean", "none"]
Format = Literal["zarr", "hdf5"]
Spacing = Literal["auto", "spaced", "natural"]
Precision = Literal["auto", "float32", "bfloat16"]
RecipeName = Literal["standard", "paper"]
Convention = Literal["evalb", "collins", "spmrl"]

SPLITS = ("train", "dev", "test")
CACHED_SETUPS = ("frz", "rnd")
SETUPS = (*CACHED_SETUPS, "ftd", "noise")
TREE_PROBES = ("structural", "depprobe")
PROBES = ("linear", "nap", *TREE_PROBES)
SCORES = ("joint", "actions")
WORKSPACE = Path("synprobe-work")
WORKSPACE_VARIABLE = "SYNPROBE_WORKSPACE"
CPU_MEMORY = "8GB"

MAX_SENTENCE_WORDS = 5_000
MAX_SENTENCE_CHARACTERS = 100_000
MAX_TREE_DEPTH = 400
MAX_BEAM = 100_000
MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class TreebankSpec:
    """A folder, one file, or files named outright. With none of them, the bundled sample."""

    path: str | Path | None = None
    train: str | Path | None = None
    dev: str | Path | None = None
    test: str | Path | None = None
    dialect: str | None = None
    charset: str = "utf-8-sig"
    split_seed: int = 0
    max_sentences: int | None = None

    def __post_init__(self) -> None:
        require_positive("max-sentences", self.max_sentences)


def as_treebank_spec(given: TreebankSpec | str | Path | None) -> TreebankSpec:
    return given if isinstance(given, TreebankSpec) else TreebankSpec(path=given)


@dataclass(frozen=True)
class ModelObject:
    """A transformers model that is already loaded, with its tokenizer."""

    model: Any
    tokenizer: Any
    name: str = "model"


class Named(Protocol):
    """An `Encoding` or a `Strategy`."""

    @property
    def name(self) -> str: ...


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
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | ModelObject):
            raise SynprobeError(
                "model is a name, a folder as text, or ModelObject(model, tokenizer)"
            )
        if self.revision is not None and isinstance(self.model, ModelObject):
            raise SynprobeError("a revision is for models on the Hub, not for one that is loaded")
        _require_choices("setup", self.setups, CACHED_SETUPS)
        _require_seeds(self.seeds)
        require_choice("format", self.backend or "zarr", get_args(Format))
        require_choice("spacing", self.spacing, get_args(Spacing))
        require_choice("pooling", self.pool or "first", get_args(StoredPool))
        require_choice("precision", self.precision, get_args(Precision))
        require_positive("batch-tokens", self.batch_tokens)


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
            _require_choices("setup", self.setups, SETUPS)
        if self.probes is not None:
            _require_choices("probe", self.probes, PROBES)
        if isinstance(self.encodings, str) or isinstance(self.strategies, str):
            raise SynprobeError("give encodings and strategies as lists")
        require_positive("rank", self.rank)
        _require_choices("score", self.scores, SCORES)
        require_positive("batch-tokens", self.batch_tokens)
        require_positive("epochs", self.epochs)
        require_positive("shift-pool", self.shift_pool)
        require_positive("beam", min(self.beams, default=0))
        if max(*self.beams, self.shift_pool or 0) > MAX_BEAM:
            raise SynprobeError(f"--beam and --shift-pool can be at most {MAX_BEAM:,}")
        if self.seeds is not None:
            _require_seeds(self.seeds)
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


def select_layers(selection: str | int, *, count: int, held: Sequence[int] = ()) -> list[int]:
    """Resolve `6`, `0,6,12`, `4-8`, `last` or `all`. `all` means the layers `held`, if given."""
    layers: set[int] = set()
    for item in str(selection).replace(" ", "").split(","):
        if item == "all":
            layers.update(held or range(count))
            continue
        match = re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", item.replace("last", str(count - 1)))
        if match is None or int(match[1]) > int(match[2] or match[1]):
            raise SynprobeError(f"cannot read layer {item!r}; write 6, 0,6,12, 4-8, last or all")
        first, last = int(match[1]), int(match[2] or match[1])
        if last >= count:
            raise SynprobeError(f"there is no layer {last}: this model has layers 0-{count - 1}")
        layers.update(range(first, last + 1))
    return sorted(layers)


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([MGT])(I?)B?", str(text).upper())
    if match is None:
        raise SynprobeError(f"cannot read the size {text!r}; write 500MB or 8GB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("MGT".index(match[2]) + 2))


def require_positive(option: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise SynprobeError(f"--{option} must be at least 1, not {value}")


def _require_choices(what: str, values: Sequence[str], choices: Sequence[str]) -> None:
    if isinstance(values, str) or not values:
        raise SynprobeError(f"give a list with at least one {what} of {', '.join(choices)}")
    for value in values:
        require_choice(what, value, choices)


def _require_seeds(seeds: Sequence[int]) -> None:
    if not seeds or not all(0 <= seed <= MAX_SEED for seed in seeds):
        raise SynprobeError(f"give at least one seed, each from 0 to {MAX_SEED}")
