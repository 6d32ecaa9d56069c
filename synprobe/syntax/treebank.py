"""A treebank: named splits of sentences."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from synprobe.syntax.trees import TREE_KINDS, Sentence, TreeKind


@dataclass(frozen=True, kw_only=True)
class Treebank:
    name: str
    splits: Mapping[str, Sequence[Sentence]]
    origins: Mapping[str, str]  # how each split came about
    dialect: str | None = None
    removed: Mapping[str, int] = field(default_factory=dict)
    synthetic: bool = False

    @property
    def kinds(self) -> tuple[TreeKind, ...]:
        first = next(sentence for split in self.splits.values() for sentence in split)
        return tuple(kind for kind in TREE_KINDS if first.tree(kind) is not None)

    def overlap(self) -> dict[str, int]:
        """How many dev and test sentences also stand in the training split."""
        seen = {sentence.words for sentence in self.splits["train"]}
        return {
            split: sum(sentence.words in seen for sentence in self.splits[split])
            for split in ("dev", "test")
        }

    def notes(self) -> list[str]:
        """All that was done to the data, or is odd about it."""
        notes = ["The trees are synthetic, made by a small grammar."] if self.synthetic else []
        notes += [f"{name}: {how}." for name, how in self.origins.items() if how != OFFICIAL]
        if self.dialect:
            removed = ", ".join(f"{count:,} {what}" for what, count in self.removed.items())
            notes.append(f"Read as the {self.dialect} dialect; removed {removed or 'no leaves'}.")
        notes += [
            f"{count:,} {split} sentences also stand in train."
            for split, count in self.overlap().items()
            if count
        ]
        return notes


OFFICIAL = "as given"


def serialise_sentences(sentences: Sequence[Sentence]) -> bytes:
    """A split's content, in the form that is stored and digested."""
    rows = [sentence.to_json() for sentence in sentences]
    return json.dumps(rows, ensure_ascii=False, separators=(",", ":")).encode()


def deserialise_sentences(content: bytes) -> list[Sentence]:
    return [Sentence.from_json(fields) for fields in json.loads(content)]
