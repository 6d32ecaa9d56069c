"""A treebank: named splits of sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from synprobe.syntax.trees import (
    TREE_KINDS,
    Bracket,
    ConstituentTree,
    DependencyTree,
    Sentence,
    TreeKind,
)


@dataclass(frozen=True, kw_only=True)
class Treebank:
    name: str
    splits: Mapping[str, Sequence[Sentence]]
    origins: Mapping[str, str]  # how each split came about
    dialect: str | None = None
    removed: Mapping[str, int] = field(default_factory=dict)
    synthetic: bool = False
    source: str | None = None  # digest of the tree files, whatever was then drawn or thinned
    left_out: Mapping[str, int] = field(default_factory=dict)  # sentences, by reason
    remarks: tuple[str, ...] = ()  # notes that the other fields do not give

    @property
    def is_test_only(self) -> bool:
        """Whether it can only be scored on: it has neither train nor dev."""
        return not self.splits["train"] and not self.splits["dev"]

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
        if self.is_test_only:
            notes.append("There is only a test split, for probes that were trained elsewhere.")
        return [*notes, *self.remarks]


OFFICIAL = "as given"


class _Stored(msgspec.Struct, omit_defaults=True):
    """A sentence as a cache stores it."""

    words: tuple[str, ...]
    space_after: tuple[bool, ...] | None = None
    heads: tuple[int, ...] = ()
    relations: tuple[str, ...] = ()
    conllu: str | msgspec.UnsetType | None = msgspec.UNSET
    leaves: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    brackets: tuple[Bracket, ...] | None = None


_STORED = msgspec.json.Decoder(_Stored)


def serialise_sentences(sentences: Sequence[Sentence]) -> bytes:
    """A split's content, in the form that is stored and digested."""
    rows = []
    for sentence in sentences:
        row = _Stored(sentence.words, sentence.space_after)
        if arcs := sentence.dependencies:
            row.heads, row.relations, row.conllu = arcs.heads, arcs.relations, sentence.conllu
        if phrases := sentence.constituents:
            row.leaves, row.tags, row.brackets = phrases.leaves, phrases.tags, phrases.brackets
        rows.append(row)
    return msgspec.json.encode(rows)


def deserialise_sentences(content: bytes) -> list[Sentence]:
    """Equal words, labels and brackets become one object. Copies would take most of the memory."""
    known: dict[Any, Any] = {}

    def shared(values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(known.setdefault, values, values))

    rows = map(_STORED.decode, msgspec.json.decode(content, type=list[msgspec.Raw]))
    return [
        Sentence(
            words=shared(row.words),
            space_after=row.space_after,
            dependencies=DependencyTree(row.heads, shared(row.relations)) if row.heads else None,
            constituents=ConstituentTree(*map(shared, (row.leaves, row.tags, row.brackets or ())))
            if row.leaves
            else None,
            conllu=row.conllu or None,
        )
        for row in rows
    ]
