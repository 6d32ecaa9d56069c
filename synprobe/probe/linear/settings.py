"""What a classifier of words is fitted with, and the two recipes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from synprobe.errors import SynprobeError
from synprobe.probe.settings import Request, Settings
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.schedules import Falling, Schedule, Stalls
from synprobe.syntax.decoding import Decoded
from synprobe.syntax.encodings import Label
from synprobe.syntax.trees import Sentence


@dataclass(frozen=True, kw_only=True)
class Descent:
    """AdamW. By default the first paper's: a fixed number of epochs, the rate falling to zero."""

    rate: float = 2e-3
    encoder_rate: float | None = None  # in fine-tuning
    epochs: int = 20
    batch_sentences: int = 128
    dropout: float = 0.1
    clip: float = 1.0
    weight_decay: float = 0.0
    initial_deviation: float = 0.02
    # With these, the rate halves whenever dev accuracy stalls, and the best epoch is kept.
    stalls: int | None = None
    fewest_updates: int = 1  # in an epoch: a small treebank is passed over several times

    @property
    def schedule(self) -> Schedule:
        if self.stalls is None:
            return Falling(epochs=self.epochs, keeps_best=False)
        return Stalls(epochs=self.epochs, tolerance=0.1, fall=0.5, stalls=self.stalls, warm_up=True)


_UNTIL_STALLED = Descent(rate=1e-3, epochs=60, batch_sentences=32, stalls=4, fewest_updates=30)
PERCEPTRON = replace(_UNTIL_STALLED, dropout=0.3, weight_decay=0.1)
FINETUNING = {
    "standard": replace(_UNTIL_STALLED, encoder_rate=1e-4),
    "paper": Descent(rate=5e-5, encoder_rate=5e-5),
}
# The paper states 128 sentences an update, but its scores for this encoding are those of 64.
_PUBLISHED_BATCHES = {"2-planar": 64}


class Labelling(ABC):
    """The labels of a sentence's words, and the way back from their scores."""

    parts: tuple[str, ...]
    key: str  # equal for labellings that give equal labels

    @abstractmethod
    def labels_of(self, sentence: Sentence) -> Sequence[Label | None]:
        """None for a word that is neither trained on nor scored."""

    @abstractmethod
    def decode(
        self,
        classes: Sequence[Sequence[Label]],
        scores: Sequence[NDArray[Any]],
        sentences: Sequence[Sentence],
    ) -> Decoded:
        """From each head's log-probabilities, [words, classes]."""

    def ceiling(self, gold: Sequence[Sentence]) -> float | None:
        """What the gold labels score once decoded, if they can lose anything."""
        return None


class LabelSettings(Settings, frozen=True, kw_only=True):
    """With none of `convergence`, `descent` and `finetune`, it is the lookup baseline."""

    factored: bool  # one softmax for each part of a label, not one over whole labels
    label_splits: tuple[str, ...]
    convergence: Convergence | None = None
    descent: Descent | None = None
    finetune: Descent | None = None
    hidden: int | None = None  # the width of one hidden layer

    def adaptation(self, train: Sequence[Sentence]) -> dict[str, Any]:
        """What the labelling learns from the training trees."""
        return {}

    def labelling(self, adaptation: dict[str, Any]) -> Labelling:
        raise NotImplementedError

    @property
    def is_lookup(self) -> bool:
        return not (self.convergence or self.descent or self.finetune)

    @property
    def method(self) -> tuple[object, ...]:
        """Probes that agree in this can be fitted together."""
        return self.convergence, self.descent, self.hidden, self.seed

    @property
    def uses_seed(self) -> bool:
        return bool(self.descent or self.finetune)

    def described(self) -> dict[str, Any]:
        return super().described() | ({} if self.is_lookup else {"hidden": self.hidden})


def fitting_asked(request: Request, encoding: str = "") -> dict[str, Any]:
    """The fields of `LabelSettings`."""
    spec, is_standard = request.spec, request.spec.recipe == "standard"
    fields: dict[str, Any] = {
        "factored": is_standard,
        "label_splits": ("train",) if is_standard else ("train", "dev"),
    }
    if request.setup == "lookup":
        return fields
    if spec.hidden and (not is_standard or request.setup == "ftd"):
        raise SynprobeError("--hidden is for frozen vectors under --recipe standard")
    if request.setup == "ftd":
        request.option("keep_tuned")
        finetune = FINETUNING[spec.recipe]
        if not is_standard and encoding in _PUBLISHED_BATCHES:
            finetune = replace(finetune, batch_sentences=_PUBLISHED_BATCHES[encoding])
        finetune, altered = request.training(finetune)
        return fields | {"finetune": finetune, "altered": altered}
    if is_standard and not request.option("hidden"):
        return fields | {"convergence": Convergence()}
    descent, altered = PERCEPTRON if is_standard else Descent(), ""
    if "ftd" not in (spec.setups or ()):  # beside ftd, its options leave the frozen probe alone
        descent, altered = request.training(descent)
    return fields | {"descent": descent, "hidden": spec.hidden, "altered": altered}
