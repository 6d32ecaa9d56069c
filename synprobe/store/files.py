"""Digests, safe names, and writes that are whole or absent."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from synprobe import __version__


def digest(content: Any) -> str:
    """XXH3-128 of any contiguous buffer."""
    return xxhash.xxh3_128_hexdigest(content)


def identity_of(description: Any) -> str:
    return digest(msgspec.json.encode(description, order="sorted"))


def as_column(content: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(content, dtype=np.uint8)[:, None]


def printable(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name)


def slug(text: str, longest: int = 48) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("-.")[:longest] or "unnamed"


def versions(*packages: str) -> dict[str, str]:
    return {"synprobe": __version__} | {package: version(package) for package in packages}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield scratch
        move_into_place(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def move_into_place(scratch: Path, path: Path) -> None:
    with scratch.open("rb+") as file:
        os.fsync(file.fileno())
    scratch.replace(path)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def to_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def format_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
