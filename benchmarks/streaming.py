"""Checked reads, and a linear probe on a layer larger than its memory budget.

The cache is synthetic: each word's vector is noise plus a mean that depends on its label.
"""

import json
import os
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import format_peak, print_ratio, timed, timed_command
from synprobe import Part, import_cache
from synprobe.store.alignment import Alignment
from synprobe.store.cache import Cache
from synprobe.store.files import as_column, digest
from synprobe.store.manifest import (
    ArrayInfo,
    LayerInfo,
    Manifest,
    ModelInfo,
    SplitInfo,
    TreebankInfo,
)
from synprobe.store.writer import writing
from synprobe.syntax.encodings import get_encoding
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.treebank import serialise_sentences
from synprobe.syntax.trees import TREE_KINDS, Sentence

ARRAY = "frz/train/0"
_MEANS = 1000


def split_arrays(split, words):
    """The sample's sentences, repeated, with a token for each word; and each row's label."""
    base = [
        Sentence(words=s.words, dependencies=s.dependencies, constituents=s.constituents)
        for s in sample_treebank().splits["train"]
    ]
    base = base[: max(words // 10, 1)]  # they have about ten words each
    repeats = max(round(words / sum(len(sentence.words) for sentence in base)), 1)
    labels = [x for s in base for x in get_encoding("2-planar").labels_from_tree(s.dependencies)]
    numbers = np.tile([zlib.crc32(repr(label).encode()) % _MEANS for label in labels], repeats)
    lengths = np.array([len(sentence.words) for sentence in base * repeats])
    places = np.concatenate([np.arange(length) for length in lengths])
    alignment = Alignment.lay_out(lengths, lengths, places[:, None] + [0, 0, 1], word_rows=False)
    return numbers[alignment.words_of(alignment.stored_order)], {
        f"alignment/{split}/sentences": alignment.sentences,
        f"alignment/{split}/words": alignment.words,
        f"text/{split}/sentences": as_column(serialise_sentences(base * repeats)),
        f"text/{split}/token_ids": np.zeros((len(places), 1), dtype=np.int64),
        f"text/{split}/pieces": as_column(b'[[0, "x"]]'),
    }


def synthetic_cache(path, words, width):
    sizes = {"train": words, "dev": words // 25, "test": words // 25}
    splits = {split: split_arrays(split, size) for split, size in sizes.items()}
    counts = {
        split: SplitInfo(
            digest=digest(arrays[f"text/{split}/sentences"]),
            token_digest="",
            sentences=len(arrays[f"alignment/{split}/sentences"]),
            words=len(labels),
            tokens=len(labels),
            unknown_words=0,
            tokenless_words=0,
            windowed_sentences=0,
        )
        for split, (labels, arrays) in splits.items()
    }
    layers = (LayerInfo(description="synthetic", width=width),)
    manifest = Manifest(
        identity="0" * 32,
        backend="zarr",
        model=ModelInfo(
            name="synthetic",
            revision="0" * 32,
            local=True,
            causal=False,
            layers=layers,
            prefix_ids=(),
            suffix_ids=(),
            window=512,
        ),
        treebank=TreebankInfo(
            name="sample", kinds=TREE_KINDS, synthetic=True, notes=(), splits=counts
        ),
        spacing="spaced",
        precision="float32",
        pool=None,
        versions={},
        arrays={},
    )
    torch.manual_seed(0)
    means = torch.randn(_MEANS, width) * 3 / width**0.5
    with writing(path, manifest) as writer:
        for split, (labels, arrays) in splits.items():
            for name, rows in arrays.items():
                writer.put(name, rows)
            info = ArrayInfo.planned(len(labels), width, "float16")
            writer.declare(f"frz/{split}/0", info)
            for chunk in info.chunks:
                rows = means[labels[info.rows_of(chunk)]]
                writer.write_chunk(
                    f"frz/{split}/0", chunk, (rows + torch.randn_like(rows)).half().numpy()
                )
    return Cache(path)


def read_rate(cache):
    info = cache.info(ARRAY)
    passes = [
        timed(lambda: sum(cache.chunk(ARRAY, c).nbytes for c in info.chunks)) for _ in range(3)
    ]
    return max(timing.outcome / timing.seconds for timing in passes)


def main(inputs):
    def probe(memory):
        options = ["--cache", cache.path, "--workspace", folder, "--device", inputs.device]
        timing = timed_command(
            "probe", "--json", "--force", "--encoding", "2-planar", "--memory", memory, *options
        )
        return timing._replace(outcome=json.loads(timing.outcome)[0]["test"])

    with tempfile.TemporaryDirectory() as folder:
        cache = synthetic_cache(Path(folder) / "zarr", inputs.scaled(1_000_000), 768)
        copy = import_cache(cache, cache=Path(folder) / "hdf5", backend="hdf5")
        sealed = import_cache(cache, Part(without_treebank=True), cache=Path(folder) / "sealed")
        sealed.key = cache.key
        rates = [read_rate(each) / 1e9 for each in (cache, copy, sealed)]
        os.sync()  # so that no probe pays for these writes
        whole, streamed = probe("1TB"), probe("1GB")
    print_ratio(
        "A million words with `--memory 1GB`",
        streamed,
        f"All in memory ({format_peak(whole)})",
        whole,
        f"LAS {streamed.outcome:.2f} against {whole.outcome:.2f}. "
        f"Checked reads: Zarr {rates[0]:.1f} GB/s, HDF5 {rates[1]:.1f} GB/s, "
        f"sealed Zarr {rates[2]:.1f} GB/s",
    )
