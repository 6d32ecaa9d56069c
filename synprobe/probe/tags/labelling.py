"""A column or a feature of the treebank as a labelling."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from synprobe.probe.linear.settings import Labelling, LabelSettings
from synprobe.syntax.decoding import Decoded
from synprobe.syntax.encodings import Label
from synprobe.syntax.tags import tags_of
from synprobe.syntax.trees import Sentence, TreeKind


class TagSettings(LabelSettings, frozen=True, kw_only=True):
    tags: str  # upos, xpos, feats or feats:NAME
    kind: TreeKind  # of the files that hold them

    def labelling(self, adaptation: dict[str, Any]) -> Labelling:
        return _Tagged(self.tags)


class _Tagged(Labelling):
    """It predicts a tuple of tags for each sentence. No word goes without one: the probe is asked
    which value a feature has, and never whether a word has it."""

    def __init__(self, tags: str) -> None:
        self.parts, self.key = (tags,), f"tags {tags}"

    def labels_of(self, sentence: Sentence) -> list[Label | None]:
        return [None if tag is None else (tag,) for tag in tags_of(sentence, self.parts[0])]

    def decode(
        self,
        classes: Sequence[Sequence[Label]],
        scores: Sequence[NDArray[Any]],
        sentences: Sequence[Sentence],
    ) -> Decoded:
        best = (classes[0][number][0] for number in scores[0].argmax(1).tolist())
        return Decoded([tuple(islice(best, len(s.words))) for s in sentences], repaired=0)
