"""Sentences in parts whose tables of pairs fit in memory. A long sentence is a part of its own."""

from collections.abc import Iterator, Sequence

from synprobe.batching import batches
from synprobe.probe.features import FeatureSource, Member, member_batches

_MOST_PAIRS = 2**21
_SENTENCES_READ_AT_ONCE = 64


def in_parts(members: Sequence[Member]) -> Iterator[Sequence[Member]]:
    spans = batches([len(rows) ** 2 for _, rows in members], _MOST_PAIRS)
    return (members[span] for span in spans)


def reading_parts(source: FeatureSource) -> Iterator[Sequence[Member]]:
    """Every sentence once."""
    for members in member_batches(source.in_order(), _SENTENCES_READ_AT_ONCE):
        yield from in_parts(members)
