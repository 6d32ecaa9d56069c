"""The score of a tagger."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from synprobe.probe.measures import Measure
from synprobe.syntax.analyses import Tally
from synprobe.syntax.metrics import Counts, Evaluation
from synprobe.syntax.tags import format_tags, tags_of
from synprobe.syntax.trees import Sentence


@dataclass(frozen=True)
class Accuracy(Measure):
    """Over the words that have the tag."""

    tags: str = field(kw_only=True)

    @property
    def name(self) -> str:
        return f"accuracy ({self.tags})"

    @property
    def suffix(self) -> str:
        return ".conllu"

    def wanted(self, gold: Sequence[Sentence]) -> list[Any]:
        return [tuple(tags_of(sentence, self.tags)) for sentence in gold]

    def evaluate(self, gold: Sequence[Sentence], predicted: Sequence[Any]) -> Evaluation:
        counts = Counts.of(
            (sum(truth == guess for truth, guess in pairs), len(pairs), len(pairs))
            for pairs in self._scored(gold, predicted)
        )
        return Evaluation(headline=counts, scores={"accuracy": counts.f1})

    def analyse(self, gold: Sequence[Sentence], predicted: Sequence[Any]) -> dict[str, Any]:
        tally = Tally()
        for pairs in self._scored(gold, predicted):
            right = [truth for truth, guess in pairs if truth == guess]
            tally.add(right, [truth for truth, _ in pairs], [guess for _, guess in pairs])
        return {"tag": tally.breakdown()}

    def format(self, sentences: Sequence[Sentence], predicted: Sequence[Any]) -> str:
        """CoNLL-U. The other tags are cleared, so that none is taken for a prediction."""
        texts = []
        for sentence, tags in zip(sentences, predicted, strict=True):
            cleared = dict.fromkeys(("upos", "xpos", "feats"), [None] * len(tags))
            texts.append(format_tags(sentence, cleared | {self.tags: tags}))
        return "".join(texts)

    def _scored(
        self, gold: Sequence[Sentence], predicted: Sequence[Any]
    ) -> list[list[tuple[str, str]]]:
        """Per sentence, the gold and the predicted tag of each word that has one."""
        return [
            [pair for pair in zip(wanted, found, strict=True) if pair[0] is not None]
            for wanted, found in zip(self.wanted(gold), predicted, strict=True)
        ]
