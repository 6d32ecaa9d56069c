"""Minimal pairs and test suites as one thing: items, whose sentences a prediction compares."""

from dataclasses import dataclass
from functools import cached_property

from synprobe.behaviour.formulas import Formula, parse_formula
from synprobe.store.files import identity_of
from synprobe.syntax.words import require_sound

GOOD: str = "good"
BAD: str = "bad"
_GOOD_IS_LIKELIER = (parse_formula(f"(*;%{GOOD}%) < (*;%{BAD}%)"),)

Regions = dict[int, str]  # a sentence, by the numbers of its parts


@dataclass(frozen=True, kw_only=True)
class Item:
    """It is right if its first prediction holds."""

    group: str
    name: str  # its id or its line
    sentences: dict[str, Regions]  # by condition
    predictions: tuple[Formula, ...] = _GOOD_IS_LIKELIER
    is_mean: bool = False  # whether a region's value is the mean over its tokens, and not the sum

    def __post_init__(self) -> None:
        for regions in self.sentences.values():
            require_sound(" ".join(regions.values()).split())

    @property
    def is_pair(self) -> bool:
        return self.predictions is _GOOD_IS_LIKELIER


def pair(group: str, name: str, good: str, bad: str) -> Item:
    sentences = {GOOD: {1: tidy(good)}, BAD: {1: tidy(bad)}}
    return Item(group=group, name=name, sentences=sentences)


def tidy(text: str) -> str:
    """With one space between its words."""
    return " ".join(text.split())


@dataclass(frozen=True)
class PairSet:
    name: str
    items: list[Item]

    @cached_property
    def digest(self) -> str:
        """Of all that can change a score, whatever files it came from."""
        return identity_of(
            [
                [
                    item.group,
                    [[name, *regions.items()] for name, regions in item.sentences.items()],
                    None if item.is_pair else [item.is_mean, item.predictions],
                ]
                for item in self.items
            ]
        )
