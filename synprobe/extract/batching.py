"""Windows over long sentences, and batches of like length."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Window(NamedTuple):
    start: int
    stop: int
    keep_start: int  # the tokens whose states come from this window
    keep_stop: int


def windows(tokens: int, size: int, *, causal: bool) -> Iterator[Window]:
    """Half-overlapping windows, whose kept ranges hold each token exactly once."""
    stride = max(size // 2, 1)
    # A causal model needs context on the left alone; others get a quarter window on each side.
    right_context = 0 if causal else stride // 2
    start = kept = 0
    while start + size < tokens:
        yield Window(start, start + size, kept, start + size - right_context)
        kept = start + size - right_context
        start += stride
    yield Window(start, tokens, kept, tokens)


def batches(lengths: Sequence[int], budget: int, *, least_filled: float = 0) -> Iterator[slice]:
    """Runs of `lengths` that fit the budget once padded to their longest. None is shorter than
    `least_filled` times that, so 1 means no padding at all."""
    start = longest = 0
    for index, length in enumerate(lengths):
        too_big = max(longest, length) * (index - start + 1) > budget
        too_uneven = min(length, lengths[start]) < least_filled * max(longest, length)
        if index > start and (too_big or too_uneven):
            yield slice(start, index)
            start, longest = index, 0
        longest = max(longest, length)
    if start < len(lengths):
        yield slice(start, len(lengths))
