"""A sweep's right to delete a cache that it made.

The claim is a file in the cache's folder, so it ends with the cache. It names that very folder,
so a copy does not inherit it. Whoever writes to the cache outside `claiming` ends it too.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import msgspec

from synprobe.store.cache import UNFINISHED_SUFFIX
from synprobe.store.files import digest, write_whole
from synprobe.store.usage import locked

CLAIM = "claim.json"

claimant: ContextVar[str | None] = ContextVar("claimant", default=None)


class _Claim(msgspec.Struct):
    folder: str
    sweeps: set[str]


@contextmanager
def claiming(sweep: str) -> Iterator[None]:
    """A cache that this thread begins within the block is claimed for `sweep`, a name that
    stays the same when the sweep is run again."""
    token = claimant.set(sweep)
    try:
        yield
    finally:
        claimant.reset(token)


def join_claim(cache: Path, sweep: str) -> None:
    """If another sweep has claimed this cache, it now stays until `sweep` is done with it too."""
    cache = cache.resolve()
    if claimants(cache):
        with locked(cache):
            if sweeps := claimants(cache):
                set_claimants(cache, sweeps | {sweep})


def claimants(folder: Path) -> set[str]:
    """The sweeps that have a claim on this cache. None has on a user's own."""
    with suppress(OSError, msgspec.MsgspecError):
        claim = msgspec.json.decode((folder / CLAIM).read_bytes(), type=_Claim)
        if claim.folder == _fingerprint(folder):
            return claim.sweeps
    return set()


def set_claimants(folder: Path, sweeps: set[str]) -> None:
    """For the holder of the cache's lock."""
    if sweeps:
        write_whole(folder / CLAIM, msgspec.json.encode(_Claim(_fingerprint(folder), sweeps)))
    else:
        (folder / CLAIM).unlink(missing_ok=True)


def _fingerprint(folder: Path) -> str:
    path = str(folder.resolve()).removesuffix(UNFINISHED_SUFFIX)
    return digest(os.fsencode(f"{folder.stat().st_ino} {path}"))
