"""How a process of ours ends: with one message, and after its clean-up has run."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from synprobe.errors import SynprobeError, as_message


@contextmanager
def ending_cleanly() -> Iterator[None]:
    """For a process's main thread. SIGTERM unwinds as Ctrl-C does, and an error that the user
    can mend ends the process with its message and no traceback."""
    terminated = False

    def interrupt(*_: object) -> None:
        nonlocal terminated
        if not terminated:  # a second signal must not cut the clean-up short
            terminated = True
            raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGTERM)
    if before == signal.SIG_DFL:  # a scheduler's own handler stays, to requeue the job
        signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except BaseException as error:  # a panic in a Rust library is no Exception
        if terminated:
            sys.exit(128 + signal.SIGTERM)
        if message := as_message(error):
            sys.exit(f"error: {message}")
        if isinstance(error, SynprobeError | OSError):
            sys.exit(f"error: {error}")
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
