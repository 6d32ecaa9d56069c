"""Checks that a cache's parts agree with each other, before anything is sized by them.

Hashes catch accidents. These catch a cache that was made wrong, by mistake or on purpose.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from synprobe.specs.treebank import MAX_SENTENCE_WORDS, SPLITS
from synprobe.store.alignment import Alignment, starts_of
from synprobe.store.backends import BACKENDS
from synprobe.store.manifest import MAX_CHUNK_BYTES, ArrayInfo, Manifest
from synprobe.syntax.trees import Sentence, TreeKind, in_preorder

_FEATURE_ARRAY = re.compile(
    r"(?:frz|rnd-(?:0|[1-9]\d{0,9}))/(train|dev|test)/(0|[1-9]\d{0,5})", re.ASCII
)


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def check_manifest(manifest: Manifest) -> None:
    _require(manifest.backend in BACKENDS, f"unknown back end {manifest.backend!r}")
    splits = set(manifest.treebank.splits)
    _require(splits in (set(SPLITS), {"test"}), "it has neither the three splits nor test alone")
    fixed: dict[str, tuple[int | None, int, tuple[str, ...]]] = {}
    for split, counts in manifest.treebank.splits.items():
        fixed |= {
            f"alignment/{split}/sentences": (counts.sentences, 3, ("int64",)),
            f"alignment/{split}/words": (counts.words, 3, ("int64",)),
            f"text/{split}/token_ids": (counts.tokens, 1, ("int64",)),
            f"text/{split}/sentences": (None, 1, ("uint8",)),
            f"text/{split}/pieces": (None, 1, ("uint8",)),
        }
    for name, info in manifest.arrays.items():
        rows, width, dtypes = fixed.get(name) or _feature_layout(manifest, name)
        fits = info.shape == (rows or info.shape[0], width) and info.dtype in dtypes
        _require(fits and _is_well_chunked(info), f"the size or type of {name} is impossible")
        _require(_has_fitting_seals(manifest, name), f"the seals of {name} do not fit")


def _feature_layout(manifest: Manifest, name: str) -> tuple[int, int, tuple[str, ...]]:
    match = _FEATURE_ARRAY.fullmatch(name)
    splits, layers = manifest.treebank.splits, manifest.model.layers
    if match is None or match[1] not in splits or int(match[2]) >= len(layers):
        raise ValueError(f"{name[:80]!r} is no name of an array")
    counts, width = splits[match[1]], layers[int(match[2])].width
    return counts.words if manifest.pool else counts.tokens, width, ("float16", "float32")


def _has_fitting_seals(manifest: Manifest, name: str) -> bool:
    info = manifest.arrays[name]
    if name.startswith("text/"):
        return not info.seals and not manifest.seal
    if len(info.seals) not in (0, len(info.hashes)):
        return False
    return not manifest.seal or all(info.seal_of(c) for c in info.chunks if info.hashes[c])


def _is_well_chunked(info: ArrayInfo) -> bool:
    return (
        info.chunk_rows <= info.shape[0]
        and info.chunk_bytes <= MAX_CHUNK_BYTES
        and len(info.hashes) == math.ceil(info.shape[0] / info.chunk_rows)
    )


def check_alignment(alignment: Alignment, manifest: Manifest, split: str) -> None:
    counts = manifest.treebank.splits[split]
    tokens, words = alignment.token_counts, alignment.word_counts
    _require(
        np.all(
            (tokens >= 1) & (tokens <= counts.tokens) & (words >= 1) & (words <= MAX_SENTENCE_WORDS)
        )
        and (tokens.sum(), words.sum()) == (counts.tokens, counts.words),
        "its sentences do not add up",
    )
    order = alignment.stored_order
    rows = (words if manifest.pool else tokens)[order]
    _require(np.array_equal(alignment.first_rows[order], starts_of(rows)), "its rows overlap")
    first, piece, stop = alignment.words.T
    inside = (first >= 0) & (first <= piece) & (piece < stop) & (stop <= tokens.repeat(words))
    # Only neighbours share a token, and only the few tokens at their boundary.
    _require(
        inside.all() and (stop - first).sum() <= 8 * (counts.tokens + counts.words),
        "a word lies outside its sentence",
    )


def check_sentences(
    sentences: Sequence[Sentence], alignment: Alignment, kinds: Sequence[TreeKind]
) -> None:
    lengths = [len(sentence.words) for sentence in sentences]
    _require(lengths == alignment.word_counts.tolist(), "its words differ from the alignment's")
    for sentence, words in zip(sentences, lengths, strict=True):
        _require(all(map(sentence.tree, kinds)), "a sentence lacks its tree")
        if arcs := sentence.dependencies:
            whole = len(arcs.heads) == len(arcs.relations) == words
            rows = re.findall(r"(?m)^\d+\t", sentence.conllu) if sentence.conllu else arcs.heads
            in_range = whole and min(arcs.heads) >= 0 and max(arcs.heads) <= words
            _require(in_range and len(rows) == words, "a dependency tree does not fit its words")
        if phrases := sentence.constituents:
            whole = len(phrases.leaves) == len(phrases.tags) == words
            _require(whole and _is_nested(sentence), "a constituent tree does not fit its words")


def _is_nested(sentence: Sentence) -> bool:
    assert sentence.constituents is not None
    brackets, words = sentence.constituents.brackets, len(sentence.words)
    stops = [words]
    for _, start, stop in brackets:
        while len(stops) > 1 and stops[-1] <= start:
            stops.pop()
        if not 0 <= start < stop <= stops[-1]:
            return False
        stops.append(stop)
    has_top = brackets[0][1:] == (0, words) if brackets else words == 1
    return has_top and brackets == in_preorder(brackets)
