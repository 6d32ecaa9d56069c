"""Batches under a memory limit."""

from collections.abc import Iterator, Sequence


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
