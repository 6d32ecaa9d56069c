"""An encoding of trees as a labelling."""

import copy
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from synprobe.errors import SynprobeError
from synprobe.probe.linear.settings import Labelling, LabelSettings
from synprobe.syntax.decoding import Decoded, decode
from synprobe.syntax.encodings import Encoding, Label, get_encoding
from synprobe.syntax.metrics import evaluate
from synprobe.syntax.trees import Sentence


class EncodingSettings(LabelSettings, frozen=True, kw_only=True):
    decoding = ("decoder",)

    encoding: str
    decoder: str = "greedy"

    @property
    def unadapted(self) -> Encoding[Any]:
        return get_encoding(self.own.value if self.own else self.encoding)

    def adaptation(self, train: Sequence[Sentence]) -> dict[str, Any]:
        encoding = self.unadapted
        trees = [sentence.tree(encoding.kind) for sentence in train]
        adapted = vars(encoding.adapted(trees, factored=self.factored))
        return {name: value for name, value in adapted.items() if vars(encoding).get(name) != value}

    def labelling(self, adaptation: dict[str, Any]) -> Labelling:
        encoding = copy.copy(self.unadapted)
        vars(encoding).update(adaptation)
        return _Encoded(encoding, self.decoder, repr([self.encoding, self.own, adaptation]))


class _Encoded(Labelling):
    def __init__(self, encoding: Encoding[Any], decoder: str, key: str) -> None:
        self.parts, self.key = encoding.parts, key
        self._encoding, self._decoder = encoding, decoder

    def labels_of(self, sentence: Sentence) -> list[Label]:
        encoding = self._encoding
        labels = encoding.labels_from_tree(sentence.tree(encoding.kind))
        if len(labels) != len(sentence.words) or {*map(len, labels)} != {len(self.parts)}:
            raise SynprobeError(
                f"the encoding {encoding.name} must give each word one label, "
                f"a tuple of {len(self.parts)} part(s)"
            )
        return labels

    def decode(
        self,
        classes: Sequence[Sequence[Label]],
        scores: Sequence[NDArray[Any]],
        sentences: Sequence[Sentence],
    ) -> Decoded:
        return decode(self._encoding, self._decoder, classes, scores, sentences)

    def ceiling(self, gold: Sequence[Sentence]) -> float:
        kind = self._encoding.kind
        trees = [self._encoding.tree_from_labels(self.labels_of(s), s)[0] for s in gold]
        return evaluate(kind, [s.tree(kind) for s in gold], trees, "evalb").headline.f1
