"""Errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Collection
from pathlib import Path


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


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise SynprobeError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")
