"""Many forward passes that take each block together, so that its weights are read once for all.

Each pass is the model's own code, paused in a greenlet where a block begins. Whatever an
architecture hands from one block to the next therefore stays where it left it.
"""

import ctypes
from collections.abc import Callable, Iterable
from typing import Any

from greenlet import getcurrent, greenlet

_trim = getattr(ctypes.pythonapi, "malloc_trim", None)  # glibc's


def wait_for(block: str, *_: Any) -> None:
    """Pause the running pass until the block is loaded."""
    getcurrent().parent.switch(block)


def in_step(passes: Iterable[Callable[[], None]], load: Callable[[str], None] = wait_for) -> None:
    """Run the passes in order, each up to its next block. Within a pass, this waits in its turn."""
    waiting: dict[Any, str | None] = {greenlet(run): None for run in passes}
    try:
        while waiting:
            block = next(iter(waiting.values()))
            if block is not None:
                load(block)
            for paused in [paused for paused, wanted in waiting.items() if wanted == block]:
                waiting[paused] = paused.switch()
                if paused.dead:
                    del waiting[paused]
    finally:
        for paused in waiting:
            paused.throw()  # now, while the contexts around them still hold


def give_back_memory() -> None:
    """Freed weights would otherwise stay with the process, and count against its budget."""
    if _trim:
        _trim(0)
