"""Who is using a cache. Locks lie beside it, and end with their process, however that ends."""

import glob
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from synprobe.progress import notice

_own_marks: set[Path] = set()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """One writer of `path` at a time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(_beside(path, "lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notice(f"Waiting for another process that is writing {path}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def in_use(cache: str | Path) -> Iterator[None]:
    """Keep a cache's folder from removal while the block runs. It need not exist yet. Any
    number of processes can hold this at once, and a writer is not held up by it."""
    path = Path(cache).resolve()
    mark = _beside(path, f"user-{secrets.token_hex(6)}")
    with ExitStack() as held:
        if not path.is_file():
            with suppress(OSError):  # a cache on a read-only disk is read unmarked
                held.callback(_remove, mark)
                held.enter_context(FileLock(mark, thread_local=False))
                _own_marks.add(mark)
                held.callback(_own_marks.discard, mark)
                # Either a removal sees the mark, or this sees its gate, and waits for its end.
                if _gate(path).exists():
                    with FileLock(_gate(path)):
                        pass
        yield


@contextmanager
def keeping_users_out(path: Path, *, count_own: bool) -> Iterator[bool]:
    """Whether the cache is unused. Nobody begins to use it while the block runs.
    `count_own` says whether a use by this very process counts."""
    with FileLock(_gate(path)):
        marks = set(path.parent.glob(glob.escape(_beside(path, "user-").name) + "*"))
        unused = not any(count_own if mark in _own_marks else _is_held(mark) for mark in marks)
        for mark in marks - _own_marks if unused else ():  # of processes that were killed
            _remove(mark)
        yield unused


def _is_held(mark: Path) -> bool:
    try:
        with FileLock(mark, timeout=0):
            return False
    except (Timeout, PermissionError):
        return True


def _remove(mark: Path) -> None:
    with suppress(OSError):
        mark.unlink()


def _gate(path: Path) -> Path:
    return _beside(path, "gate")


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")
