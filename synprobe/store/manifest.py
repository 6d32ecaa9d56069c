"""The manifest: all that a cache holds. docs/cache-format.md specifies it."""

import math
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from synprobe.errors import CacheError
from synprobe.specs import Pool
from synprobe.syntax.trees import TreeKind

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
_CHUNK_BYTES = 4 * 2**20

Dtype = Literal["float16", "float32", "int64", "uint8"]


class ArrayInfo(Struct, kw_only=True):
    shape: tuple[int, int]
    dtype: Dtype
    chunk_rows: int
    hashes: list[str]  # empty strings mark chunks still to be written

    @classmethod
    def planned(cls, rows: int, width: int, dtype: Dtype) -> "ArrayInfo":
        # Even chunks, since a back end pads the last one to full size.
        chunks = math.ceil(rows * width * np.dtype(dtype).itemsize / _CHUNK_BYTES)
        chunk_rows = math.ceil(rows / chunks)
        hashes = [""] * math.ceil(rows / chunk_rows)
        return cls(shape=(rows, width), dtype=dtype, chunk_rows=chunk_rows, hashes=hashes)

    def rows_of(self, chunk: int) -> slice:
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.shape[0]))

    def chunks_over(self, start: int, stop: int) -> range:
        return range(start // self.chunk_rows, (stop - 1) // self.chunk_rows + 1)

    @property
    def row_bytes(self) -> int:
        return self.shape[1] * np.dtype(self.dtype).itemsize


class LayerInfo(Struct, kw_only=True, frozen=True):
    description: str
    width: int


class ModelInfo(Struct, kw_only=True, frozen=True):
    name: str
    revision: str  # the commit, or for a local folder the digest of its files
    local: bool
    causal: bool
    unit: Literal["token", "character"] = "token"
    layers: tuple[LayerInfo, ...]
    prefix_ids: tuple[int, ...]
    suffix_ids: tuple[int, ...]
    window: int  # tokens in one pass, prefix and suffix aside


class SplitInfo(Struct, kw_only=True, frozen=True):
    digest: str
    token_digest: str
    sentences: int
    words: int
    tokens: int
    unknown_words: int  # words that start with the unknown token
    tokenless_words: int  # words that gave no token and were given the unknown one
    windowed_sentences: int


class TreebankInfo(Struct, kw_only=True, frozen=True):
    name: str
    kinds: tuple[TreeKind, ...]
    synthetic: bool
    notes: tuple[str, ...]
    splits: dict[str, SplitInfo]


class Manifest(Struct, kw_only=True):
    format: Literal["synprobe-cache"] = "synprobe-cache"
    version: int = FORMAT_VERSION
    identity: str
    backend: str
    model: ModelInfo
    treebank: TreebankInfo
    spacing: Literal["spaced", "natural"]
    precision: Literal["float32", "bfloat16"]
    pool: Pool | None  # None: rows are tokens
    versions: dict[str, str]
    arrays: dict[str, ArrayInfo]

    def layers_by_feature_set(self) -> dict[str, list[int]]:
        held: dict[str, list[int]] = {}
        for name in self.arrays:
            feature_set, split, layer = name.split("/")
            if split == "test" and layer.isdigit():
                held.setdefault(feature_set, []).append(int(layer))
        return {feature_set: sorted(held[feature_set]) for feature_set in sorted(held)}

    def rnd_seeds(self) -> list[int]:
        names = self.layers_by_feature_set()
        return sorted(int(name.removeprefix("rnd-")) for name in names if name != "frz")

    @property
    def size(self) -> int:
        return sum(info.shape[0] * info.row_bytes for info in self.arrays.values())


def feature_set_name(setup: str, seed: int) -> str:
    return f"rnd-{seed}" if setup == "rnd" else setup


def feature_array(feature_set: str, split: str, layer: int) -> str:
    return f"{feature_set}/{split}/{layer}"


class _Header(Struct):
    version: int


def parse_manifest(content: bytes, source: object) -> Manifest:
    try:
        version = msgspec.json.decode(content, type=_Header).version
        if version > FORMAT_VERSION:
            raise CacheError(
                f"{source} has format version {version}, and this synprobe reads up to "
                f"{FORMAT_VERSION}; upgrade synprobe"
            )
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise CacheError(f"the manifest of {source} is damaged: {error}") from None
