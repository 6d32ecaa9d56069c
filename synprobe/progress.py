"""Notices and progress bars. Both go to standard error, which leaves standard output to results."""

import sys
from typing import Any


def notice(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)


def progress_bar(
    description: str, *, total: int, unit: str, done: int = 0, delay: float = 0
) -> Any:
    """With a `delay`, work that ends within that many seconds shows no bar."""
    from tqdm import tqdm

    # A log file gets an update every half minute, not ten a second.
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=unit if unit == "B" else f" {unit}",
        unit_scale=unit == "B",
        mininterval=interval,
        maxinterval=60,
        smoothing=0.1,
        delay=delay,
    )
