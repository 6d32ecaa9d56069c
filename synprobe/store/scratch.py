"""Folders for large work in progress. One that a killed process left behind is in plain sight,
and goes when the next is made beside it."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "synprobe-unfinished-"
_NAME = re.compile(rf"{_PREFIX}[0-9a-f]{{12}}")
_LOCK = ".lock"
_WORK = "work"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """An empty folder under `parent`, and so on its disk, for as long as the block runs."""
    _remove_abandoned(parent)
    folder = parent / f"{_PREFIX}{secrets.token_hex(6)}"
    folder.mkdir(parents=True)
    try:
        with FileLock(folder / _LOCK):
            (folder / _WORK).mkdir()  # only now, so that a folder with work in it has been locked
            yield folder / _WORK
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        if _NAME.fullmatch(folder.name) and not folder.is_symlink():
            with suppress(OSError):  # it is in use, or someone else's
                if (folder / _WORK).exists():
                    with FileLock(folder / _LOCK, timeout=0):
                        shutil.rmtree(folder / _WORK)
                    shutil.rmtree(folder)
