"""Errors that a user can mend. The command line prints them without a traceback."""

import errno
import re
from collections.abc import Collection
from pathlib import Path

# Libraries in C, C++ and Rust pass these on as text, in errors of any type.
_FULL_DISK = re.compile(r"no space left on device|disk quota exceeded|file too large", re.I)
_NO_DEVICE_MEMORY = re.compile(
    r"(cuda|mps backend|hip|xpu)( error:)? out of memory|cu(blas|dnn|solver)_status_alloc_failed"
    r"|^Invalid buffer size",
    re.I,
)
_NO_MEMORY = re.compile(
    r"out of memory|(cannot|can't|unable to|failed to) allocate (?!memory in static tls)"
    r"|not enough memory|bad_alloc|memory allocation (failed|of)",
    re.I,
)
# What a limit on the address space (ulimit -v) looks like to an import or a new thread
_NO_ROOM_TO_START = re.compile(
    r"failed to map segment|cannot map zero-fill pages|can't start new thread"
    r"|ThreadPoolBuildError|failed to spawn thread|^Resource temporarily unavailable$"
    r"|^could not (create|execute) a primitive$",  # oneDNN, when it gets no room for a kernel
    re.I,
)


class SynprobeError(Exception):
    """The message names the cause and, where there is one, the mend."""


class FileError(SynprobeError):
    """A fault at a known line of a user's file."""

    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}")


class ModelError(SynprobeError):
    """A model that cannot be loaded, or whose states cannot be trusted."""


class CacheError(SynprobeError):
    """A cache that is missing, damaged or unfit for the request."""


def as_message(error: BaseException) -> str | None:
    """One line for a full disk or a lack of memory, whichever library met it; else None.
    An error of synprobe's own already has its message."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    # Clean-up that fails in its turn, as when a zip is closed, hides the first error.
    while isinstance(link, BaseException) and link not in seen:
        if isinstance(link, SynprobeError | SystemExit | KeyboardInterrupt):
            break
        if message := _shortage(link):
            return message
        seen.append(link)
        link = link.__cause__ or link.__context__
    return None


def lacks_memory(error: BaseException) -> bool:
    """Whether this very error is an allocation that failed, on the host or on a device."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    said = any(pattern.search(_text(error)) for pattern in (_NO_MEMORY, _NO_DEVICE_MEMORY))
    return said or getattr(error, "errno", None) == errno.ENOMEM


def _text(error: BaseException) -> str:
    return "" if getattr(error, "filename", None) else str(error)  # a file's name is no cause


def _shortage(error: BaseException) -> str | None:
    code, file, text = getattr(error, "errno", None), getattr(error, "filename", None), _text(error)
    if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or _FULL_DISK.search(text):
        where = f" for {file}" if file else ""
        return (
            f"no space left{where}: the disk is full, or a quota or a limit on file size is "
            "reached; make room, and run the same command again"
        )
    advice = "free some, or ask for less with --memory or --batch-tokens, and run the command again"
    if _NO_DEVICE_MEMORY.search(text):
        return f"the GPU is out of memory; {advice}"
    if lacks_memory(error) or _NO_ROOM_TO_START.search(text):
        return f"this process is out of memory, or may start no more threads; {advice}"
    return None


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise SynprobeError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")
