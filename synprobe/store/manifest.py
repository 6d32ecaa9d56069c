"""The manifest: all that a cache holds. docs/cache-format.md specifies it."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from synprobe.errors import CacheError
from synprobe.specs.treebank import SPLITS
from synprobe.specs.values import Pool
from synprobe.store.files import digest, identity_of, to_json
from synprobe.syntax.trees import TreeKind

MANIFEST = "manifest.json"
CARD = "README.md"
FORMAT_VERSION = 2
MAX_MANIFEST_BYTES = 64 * 2**20
MAX_CHUNK_BYTES = 64 * 2**20
MAX_WIDTH = 32_768
_CHUNK_BYTES = 4 * 2**20

Dtype = Literal["float16", "float32", "int64", "uint8"]
Size = Annotated[int, Meta(ge=1, le=2**40)]
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32,64}\Z")]
# Shown in terminals, so it holds no control characters.
Line = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z", max_length=1_000)]


class ArrayInfo(Struct, kw_only=True, omit_defaults=True):
    shape: tuple[Size, Size]
    dtype: Dtype
    chunk_rows: Size
    hashes: list[str]  # empty strings mark chunks still to be written
    # If any chunk is encrypted: for each its salt, nonce and tag, or "" if it is not
    seals: list[Annotated[str, Meta(pattern=r"\A([0-9a-f]{88})?\Z")]] = []

    @classmethod
    def planned(cls, rows: int, width: int, dtype: Dtype) -> "ArrayInfo":
        # Even chunks, since a back end pads the last one to full size.
        chunks = math.ceil(rows * width * np.dtype(dtype).itemsize / _CHUNK_BYTES)
        chunk_rows = math.ceil(rows / chunks)
        hashes = [""] * math.ceil(rows / chunk_rows)
        return cls(shape=(rows, width), dtype=dtype, chunk_rows=chunk_rows, hashes=hashes)

    def emptied(self) -> "ArrayInfo":
        """The same layout, with no chunk written."""
        return msgspec.structs.replace(self, hashes=[""] * len(self.hashes), seals=[])

    def record(self, chunk: int, stored: NDArray[Any], seal: str) -> None:
        """List a chunk that has been written."""
        if seal or self.seals:
            seals = self.seals or [""] * len(self.hashes)
            seals[chunk] = seal
            self.seals = seals if any(seals) else []
        self.hashes[chunk] = digest(stored)

    def seal_of(self, chunk: int) -> str:
        return self.seals[chunk] if self.seals else ""

    def rows_of(self, chunk: int) -> slice:
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.shape[0]))

    def chunks_over(self, start: int, stop: int) -> range:
        return range(start // self.chunk_rows, (stop - 1) // self.chunk_rows + 1)

    @property
    def chunks(self) -> range:
        return range(len(self.hashes))

    @property
    def row_bytes(self) -> int:
        return self.shape[1] * np.dtype(self.dtype).itemsize

    @property
    def chunk_bytes(self) -> int:
        return self.chunk_rows * self.row_bytes

    @property
    def size(self) -> int:
        return self.shape[0] * self.row_bytes


class LayerInfo(Struct, kw_only=True, frozen=True):
    description: str
    width: Annotated[int, Meta(ge=1, le=MAX_WIDTH)]


class ModelInfo(Struct, kw_only=True, frozen=True):
    name: Line
    revision: Digest  # the commit, or for a local folder the digest of its files
    local: bool
    causal: bool
    unit: Literal["token", "character"] = "token"
    layers: tuple[LayerInfo, ...]
    prefix_ids: tuple[int, ...]
    suffix_ids: tuple[int, ...]
    window: int  # tokens in one pass, prefix and suffix aside
    checkpoint: Line | None = None  # the name of its revision or folder, such as step1000
    step: int | None = None  # the training step in that name
    base: Digest | None = None  # for an adapter, the revision of the model under it
    architecture: Digest | None = None  # of its config and code; such models share their twins


class SplitInfo(Struct, kw_only=True, frozen=True):
    digest: str
    token_digest: str
    sentences: Size
    words: Size
    tokens: Size
    unknown_words: int  # words that start with the unknown token
    tokenless_words: int  # words that gave no token and were given the unknown one
    windowed_sentences: int


class TreebankInfo(Struct, kw_only=True, frozen=True):
    name: Line
    kinds: Annotated[tuple[TreeKind, ...], Meta(min_length=1)]
    synthetic: bool
    notes: tuple[Line, ...]
    splits: dict[str, SplitInfo]
    source: str | None = None  # digest of the files, whatever was then drawn or thinned
    origins: dict[str, Line] = {}  # how each split that is not as given came about
    nonce_of: str | None = None  # the digest of the test split whose words were swapped


class Seal(Struct, kw_only=True, frozen=True):
    withheld: Annotated[str, Meta(pattern=r"\A([0-9a-f]{2})*\Z", max_length=2**16)]  # encrypted
    hints: dict[str, tuple[str, str]]  # a few bits of each split, to say where a copy differs


class Manifest(Struct, kw_only=True):
    format: Literal["synprobe-cache"] = "synprobe-cache"
    version: int = FORMAT_VERSION
    identity: Digest
    backend: str
    model: ModelInfo
    treebank: TreebankInfo
    spacing: Literal["spaced", "natural"]
    precision: Literal["float32", "bfloat16"]
    pool: Pool | None  # None: rows are tokens
    extraction: int = 1  # raised whenever a change of code changes the vectors
    versions: dict[str, str]
    twins: dict[str, list[float]] = {}  # a few weights of each random model, to tell them apart
    # For a feature set whose batches were cut to fit memory, the size that a resumed run keeps
    batch_tokens: dict[str, Size] = {}
    seal: Seal | None = None  # then there is no text, and every chunk is encrypted
    arrays: dict[str, ArrayInfo]

    @property
    def has_seals(self) -> bool:
        """Whether anything is encrypted. Without `seal`, these are parts that were added up."""
        return self.seal is not None or any(info.seals for info in self.arrays.values())

    @property
    def stored_version(self) -> int:
        """A reader of format 1 would take ciphertext for vectors."""
        return FORMAT_VERSION if self.has_seals else self.version

    def place_of(self, name: str, chunk: int) -> str:
        """What a sealed chunk is bound to."""
        info = self.arrays[name]
        rows = info.rows_of(chunk)
        return f"{self.identity} {name} {info.dtype} {rows.start} {rows.stop}"

    @property
    def holds_treebank(self) -> bool:
        parts = ("sentences", "token_ids", "pieces")
        splits = self.treebank.splits
        return all(f"text/{split}/{part}" in self.arrays for split in splits for part in parts)

    def layers_by_feature_set(self) -> dict[str, list[int]]:
        held: dict[str, list[int]] = {}
        for name in self.arrays:
            feature_set, split, layer = name.split("/")
            siblings = (f"{feature_set}/{other}/{layer}" for other in self.treebank.splits)
            is_whole = all(sibling in self.arrays for sibling in siblings)
            if split == "test" and layer.isdigit() and is_whole:
                held.setdefault(feature_set, []).append(int(layer))
        return {feature_set: sorted(held[feature_set]) for feature_set in sorted(held)}

    def at_precision(self, precision: str) -> "Manifest":
        """With that precision, and the identity that follows from all that changes the vectors."""
        model, splits = self.model, self.treebank.splits
        made_of = {
            "version": self.version,
            "model": [model.revision, model.prefix_ids, model.suffix_ids, model.window],
            "splits": {name: [info.digest, info.token_digest] for name, info in splits.items()},
            "settings": [self.spacing, precision, self.pool],
        }
        if self.version > 1:
            made_of["extraction"] = self.extraction
        if model.base:
            made_of["base"] = model.base
        return msgspec.structs.replace(self, precision=precision, identity=identity_of(made_of))

    def supersedes(self, other: "Manifest") -> bool:
        """Whether this is what a later synprobe extracts in place of `other`."""

        def request(of: Manifest) -> tuple[object, ...]:
            splits = {name: info.digest for name, info in of.treebank.splits.items()}
            return of.model.revision, of.model.base, splits, of.spacing, of.precision, of.pool

        later = (self.extraction, self.version) > (other.extraction, other.version)
        return later and not (self.seal or other.seal) and request(self) == request(other)

    def planned_arrays(self, layers: Mapping[str, Sequence[int]]) -> dict[str, ArrayInfo]:
        """The arrays for these layers of each feature set."""
        return {
            feature_array(feature_set, split, layer): ArrayInfo.planned(
                info.words if self.pool else info.tokens, self.model.layers[layer].width, "float16"
            )
            for feature_set in layers
            for split, info in self.treebank.splits.items()
            for layer in layers[feature_set]
        }

    def rnd_seeds(self) -> list[int]:
        names = self.layers_by_feature_set()
        return sorted(int(name.removeprefix("rnd-")) for name in names if name != "frz")

    @property
    def size(self) -> int:
        return sum(info.size for info in self.arrays.values())


def feature_set_name(setup: str, seed: int) -> str:
    return f"rnd-{seed}" if setup == "rnd" else setup


def is_same_twin(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=1e-3, atol=1e-6)


def feature_array(feature_set: str, split: str, layer: int) -> str:
    return f"{feature_set}/{split}/{layer}"


def encode_manifest(manifest: Manifest) -> bytes:
    fields = msgspec.to_builtins(manifest)
    fields["arrays"] = dict(sorted(fields["arrays"].items()))
    fields["version"] = manifest.stored_version
    if manifest.seal:  # even if the treebank has opened it since
        treebank = fields["treebank"]
        treebank["nonce_of"] = treebank["nonce_of"] and ""
        for split in treebank["splits"].values():
            split["digest"] = split["token_digest"] = ""
    if fields["version"] == 1:  # byte for byte, so that the synprobe which made it still reads it
        for part, names in (
            (fields, ("extraction", "batch_tokens", "seal")),
            (fields["model"], ("checkpoint", "step", "base", "architecture")),
            (fields["treebank"], ("source", "origins", "nonce_of")),
        ):
            for name in names:
                del part[name]
    return to_json(fields | {"checksum": identity_of(fields)})


def decode_manifest(content: bytes, source: object) -> Manifest:
    fields = msgspec.json.decode(content, type=dict[str, Any])
    version = fields.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise CacheError(
            f"{source} has format version {version}, and this synprobe reads up to "
            f"{FORMAT_VERSION}; upgrade synprobe"
        )
    if fields.pop("checksum", None) != identity_of(fields):
        raise ValueError("its checksum differs")
    manifest = msgspec.convert(fields, Manifest)
    if manifest.version == 1:
        origins = _origins_in(manifest.treebank.notes)
        manifest.treebank = msgspec.structs.replace(manifest.treebank, origins=origins)
    return manifest


def _origins_in(notes: Sequence[str]) -> dict[str, str]:
    """Format 1 has them only as notes, such as `dev: 10% of all sentences, drawn with seed 0.`"""
    parts = (note.removesuffix(".").partition(": ") for note in notes)
    return {split: origin for split, _, origin in parts if split in SPLITS}
