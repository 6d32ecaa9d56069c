"""A family's settings, and the request that they are made from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from synprobe.specs.probing import ProbeSpec
from synprobe.syntax.trees import Sentence, TreeKind

_Training = TypeVar("_Training")


class Own:
    """A user's own encoding or strategy. Its name says nothing of its code, which may change
    from one call to the next, so a key holds a `fingerprint` of what it does."""

    def __init__(self, value: Any, fingerprint: str) -> None:
        self.value = value
        self.fingerprint = fingerprint

    def __repr__(self) -> str:
        return f"Own({self.fingerprint})"


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """All that a probe's fit and predictions receive, besides the data. Every field is part of
    the run's key, so a subclass declares its fields as plain values with their types."""

    # The fields that only `predict` reads. Runs that differ in these share one fit.
    decoding: ClassVar[tuple[str, ...]] = ()

    seed: int = 0
    own: Own | None = None
    altered: str = ""  # where the user departed from the recipe, in words

    @property
    def uses_seed(self) -> bool:
        """A fit that does not is run once, however many seeds are asked for."""
        return True

    def for_fitting(self) -> Self:
        """With the `decoding` fields at their defaults."""
        fields = msgspec.structs.fields(self)
        unread = {field.name: field.default for field in fields if field.name in self.decoding}
        return msgspec.structs.replace(self, **unread)

    def described(self) -> dict[str, Any]:
        """As JSON values, without those that do not apply."""
        values = msgspec.json.decode(msgspec.json.encode(self, enc_hook=lambda o: o.fingerprint))
        return {name: value for name, value in values.items() if value not in (None, "")}


@dataclass(kw_only=True)
class Request:
    """What a family is asked for under one setup. It notes the options that are read, so that
    one which no family reads is refused and never ignored."""

    spec: ProbeSpec
    kinds: Sequence[TreeKind]  # those that the treebank holds
    treebank: str  # its name
    setup: str
    sentences: Callable[[], Sequence[Sentence]]  # for the fingerprint of an `Own`
    read: set[str] = field(default_factory=set)

    def option(self, name: str) -> Any:
        self.read.add(name)
        return getattr(self.spec, name)

    def training(self, usual: _Training) -> tuple[_Training, str]:
        """A dataclass with the `epochs` and `batch_sentences` asked for, and those in words."""
        words = {"epochs": "--epochs {}", "batch_sentences": "--batch-sentences {}"}
        asked = {name: self.option(name) for name in words}
        changed = {k: value for k, value in asked.items() if value not in (None, getattr(usual, k))}
        altered = " ".join(words[name].format(value) for name, value in changed.items())
        return replace(usual, **changed), altered  # type: ignore[type-var]
