"""Labels as the class numbers of one or more softmax heads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from synprobe.errors import SynprobeError
from synprobe.probe.features.text import Text
from synprobe.probe.linear.settings import Labelling, LabelSettings
from synprobe.probe.training.logistic import UNSEEN, Head
from synprobe.store.alignment import Indices
from synprobe.syntax.encodings import Label

_WHOLE = "label"


class Labels(NamedTuple):
    distinct: list[Label | None]
    of_words: Indices  # each word's place in `distinct`

    @property
    def labelled(self) -> np.ndarray:
        return np.array([label is not None for label in self.distinct])[self.of_words]


@dataclass(frozen=True)
class Classes:
    labelling: Labelling
    adaptation: dict[str, Any]
    of_heads: dict[str, list[Label]]  # by the name of a label's part, or one head over them all

    @classmethod
    def learnt(cls, settings: LabelSettings, splits: Mapping[str, Text]) -> Self:
        train = splits["train"]
        adaptation = train.shared(repr(settings), lambda: settings.adaptation(train.sentences))
        found = cls(settings.labelling(adaptation), adaptation, {})
        seen = {x for s in settings.label_splits for x in found.labels(splits[s]).distinct if x}
        if not seen:
            raise SynprobeError(f"no word of the training split has {found.labelling.parts[0]}")
        is_factored = settings.factored and not settings.is_lookup
        for head in found.labelling.parts if is_factored else [_WHOLE]:
            found.of_heads[head] = sorted({label[found._part(head)] for label in seen})
        return found

    @classmethod
    def kept(cls, settings: LabelSettings, labels: Mapping[str, Any]) -> Self:
        of_heads = {head: list(map(tuple, known)) for head, known in labels["classes"].items()}
        return cls(settings.labelling(labels["adaptation"]), labels["adaptation"], of_heads)

    def to_keep(self) -> dict[str, Any]:
        return {"classes": self.of_heads, "adaptation": self.adaptation}

    def labels(self, text: Text) -> Labels:
        def number() -> Labels:
            places: dict[Label | None, int] = {}
            labels = (label for s in text.sentences for label in self.labelling.labels_of(s))
            numbers = np.array([places.setdefault(label, len(places)) for label in labels])
            return Labels(list(places), numbers)

        return text.shared(("labels", self.labelling.key), number)

    def targets(self, text: Text) -> list[Indices]:
        """For each head, the class of every word; UNSEEN where it has none of the head's."""
        distinct, of_words = self.labels(text)
        targets = []
        for head, known in self.of_heads.items():
            number, part = {value: index for index, value in enumerate(known)}, self._part(head)
            table = [number.get(label[part], UNSEEN) if label else UNSEEN for label in distinct]
            targets.append(np.array(table)[of_words])
        return targets

    def heads(self, train: Text, dev: Text) -> Sequence[Head]:
        columns = zip(self.of_heads.values(), self.targets(train), self.targets(dev), strict=True)
        return [Head(classes=len(known), train=ours, dev=held) for known, ours, held in columns]

    def _part(self, head: str) -> slice:
        if head not in self.labelling.parts:
            return slice(None)
        index = self.labelling.parts.index(head)
        return slice(index, index + 1)
