"""NAP's settings, and its two recipes."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from synprobe.probe.settings import Settings
from synprobe.specs.probing import MAX_BEAM, MAX_WIDTH
from synprobe.specs.treebank import MAX_SENTENCE_WORDS
from synprobe.syntax.transitions import Strategy, get_strategy

# A kept probe may come from a stranger, and its settings are checked against these as it is read.
_BeamSize = Annotated[int, Meta(ge=1, le=MAX_BEAM)]
_Size = Annotated[int, Meta(ge=1, le=MAX_WIDTH)]


@dataclass(frozen=True, kw_only=True)
class NapSize:
    embedding: _Size = 64  # the paper does not give this one
    lstm: _Size = 256
    attention: _Size = 256
    mlp: tuple[_Size, _Size] = (512, 256)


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
    token_classes: _Size
    min_words: int = 1
    max_words: int = MAX_SENTENCE_WORDS
    max_children: int | None = None
    converted: bool = False  # whether its trees are made from dependencies
    size: NapSize = field(default_factory=NapSize)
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


def usual_pool(beam: int) -> int:
    return max(beam // 10, min(beam, 10))


class NapSettings(Settings, frozen=True, kw_only=True):
    decoding = ("beam", "score", "shift_pool")

    strategy: str
    fit: NapRecipe
    # None where there is no search, and only the code length is measured
    beam: _BeamSize | None = None
    score: Literal["joint", "actions"] | None = None
    shift_pool: _BeamSize | None = None

    @property
    def oracle(self) -> Strategy:
        return get_strategy(self.own.value if self.own else self.strategy)

    def described(self) -> dict[str, object]:
        values = super().described()
        fit: dict[str, object] = values.pop("fit")
        return values | fit
