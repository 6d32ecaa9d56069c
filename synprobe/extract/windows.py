"""Windows over long sentences."""

from collections.abc import Iterator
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
