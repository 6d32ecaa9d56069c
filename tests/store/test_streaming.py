"""A layer that is larger than --memory gives the results of one that fits."""

import numpy as np
import pytest

from synprobe import ProbeSpec, run_probes
from synprobe.probe.features import cached as features
from synprobe.store.cache import Cache
from tests.probe.test_linear import source_of

PROBES = {
    "standard": {},
    "paper": {"recipe": "paper"},
    "nap": {"strategies": ["top-down"], "epochs": 2, "beams": [2], "scores": ["joint"]},
}


@pytest.mark.parametrize("probe", PROBES)
def test_streamed_results_are_the_same(probe, pristine, monkeypatch):
    monkeypatch.setattr(features, "_SHUFFLE_BLOCKS", 2)
    reads, read = [], Cache.chunk
    monkeypatch.setattr(Cache, "chunk", lambda *call: (reads.append(call[1]), read(*call))[1])

    def outcome(memory):
        reads.clear()
        spec = ProbeSpec(
            layers=2, setups=["frz"], memory=memory, precision="float32", **PROBES[probe]
        )
        (record,) = run_probes(spec, cache=pristine("zarr").path, force=True)
        record["diagnostics"].pop("training_seconds", None)
        return (record["test"], record["diagnostics"]), reads.count("frz/train/2")

    (held, few_reads), (streamed, many_reads) = outcome("1GB"), outcome("0.02MB")
    assert streamed == held
    assert many_reads > 1.5 * few_reads


@pytest.mark.parametrize("memory", [0, 15_000, 10**9])
def test_every_sentence_comes_once_and_memory_keeps_to_the_budget(memory, pristine, monkeypatch):
    monkeypatch.setattr(features, "_SHUFFLE_BLOCKS", 2)
    source = source_of(pristine("hdf5"), "train", memory=memory)
    expected = {number: rows for group in source.in_order() for number, rows in group}
    groups = list(source.shuffled(np.random.default_rng(0)))
    assert len(groups) > 1
    assert sorted(number for group in groups for number, _ in group) == list(range(24))
    assert all(rows.equal(expected[number]) for group in groups for number, rows in group)
    assert sum(rows.nbytes for rows in source._kept.blocks.values()) <= memory
