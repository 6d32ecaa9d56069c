"""What a device must do like the CPU, and how seldom the host may wait for it.

These run on CUDA if there is a card, and test_standin.py runs them on the stand-in.
"""

import sys
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import pytest
import torch

from synprobe import ExtractSpec, ProbeSpec, TreebankSpec, extract_features, run_probes
from synprobe.hardware import Hardware
from synprobe.probe.nap.search import Beam
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.logistic import fit_layers
from tests.probe.nap.test_search import gold_batch, probe, sentence
from tests.probe.planted import planted_problem
from tests.support import relative_error

STANDIN = sys.modules.get("tests.device.standin")
pytestmark = [] if STANDIN else pytest.mark.gpu
TREEBANK = TreebankSpec(max_sentences=24)


@contextmanager
def counted_waits():
    """By the line that waited. The counter is filled at the end."""
    waits = Counter()
    if STANDIN:
        STANDIN.METER.reset()
        yield waits
        waits.update(STANDIN.METER.waits)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits.update(f"{w.filename}:{w.lineno}" for w in caught if "called a sync" in str(w.message))


@pytest.fixture(scope="module")
def extracted(tiny_model, tmp_path_factory):
    @cache
    def extract(kind, device, precision="float32", **options):
        spec = ExtractSpec(
            model=tiny_model(kind), treebank=TREEBANK, device=device, precision=precision, **options
        )
        return extract_features(spec, workspace=tmp_path_factory.mktemp("device"))

    return extract


@pytest.mark.parametrize(
    ("kind", "precision", "pool"),
    [
        ("bert", "float32", None),
        ("bert", "bfloat16", "mean"),
        ("gpt2", "bfloat16", None),
        ("llama", "float32", "last"),
    ],
)
def test_a_model_and_its_twin_give_the_cpus_vectors(kind, precision, pool, extracted):
    expected = extracted(kind, "cpu", pool=pool)
    found = extracted(kind, "auto", precision, pool=pool)
    assert found.manifest.arrays.keys() == expected.manifest.arrays.keys()
    for name in expected.manifest.arrays:
        error = relative_error(found.array(name)[:], expected.array(name)[:])
        assert error < (2e-3 if precision == "float32" else 5e-2), name


NAP = {"strategies": ["left-corner"], "beams": [3], "scores": ["joint"], "epochs": 1}
PROBES = {
    "linear": {"encodings": ["relative"], "control": True},
    "linear, coded": {"encodings": ["tetratagging"], "mdl": True},
    "linear, paper": {"encodings": ["relative"], "recipe": "paper", "epochs": 2, "pool": "mean"},
    "linear, ftd": {"encodings": ["relative"], "setups": ["ftd"], "epochs": 1},
    "structural": {"probes": ["structural"], "epochs": 2},
    "depprobe": {"probes": ["depprobe"], "epochs": 2},
    "nap": NAP,
}
# Dropout draws other numbers on a device.
WITH_DROPOUT = ("linear, paper", "linear, ftd", "nap")


@pytest.mark.parametrize("name", PROBES)
def test_a_probe_gets_the_cpus_score(name, extracted, tiny_model, tmp_path):
    spec = ProbeSpec(**{"layers": 2, "setups": ["frz"], "precision": "float32", **PROBES[name]})
    given = {"cache": extracted("gpt2", "cpu"), "model": tiny_model("gpt2")}
    found, expected = (
        run_probes(replace(spec, device=device), **given, workspace=tmp_path / device)[0]
        for device in ("auto", "cpu")
    )
    assert found["diagnostics"]["device"] == Hardware.choose().device.type != "cpu"
    assert found["test"] == pytest.approx(expected["test"], abs=15 if name in WITH_DROPOUT else 2)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(("masked", "joint"), [(True, True), (False, False)])
def test_the_search_waits_at_most_three_times_a_round(masked, joint, precision):
    hardware, beam = Hardware.choose("auto", precision), Beam(size=40, pool=10, joint=joint)
    states, tokens = zip(*(sentence(length) for length in (5, 1, 3)), strict=True)
    searcher = probe("left-corner", masked=masked, hardware=hardware)[1]
    rounds = []
    searcher.network.action_head.register_forward_hook(lambda *_: rounds.append(1))
    sent = [rows.to(hardware.device) for rows in states]
    with counted_waits() as waits:
        found = searcher.search(sent, tokens, beam)
    assert len(rounds) > 10 and len(rounds) <= waits.total() <= 2 * len(rounds) + 2, waits
    expected = probe("left-corner", masked=masked)[1].search(states, tokens, beam)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours[0].score == pytest.approx(theirs[0].score, rel=0.05)
        assert precision == "bfloat16" or ours[0].actions == theirs[0].actions


def test_naps_network_never_waits():
    hardware = Hardware.choose()
    network = probe("top-down", hardware=hardware)[0]
    states, examples = gold_batch()
    states = [rows.to(hardware.device) for rows in states]
    with counted_waits() as waits, hardware.autocast():
        network(states, examples)
    assert not waits


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_all_heads_and_layers_wait_once_a_pass(dtype):
    hardware, settings = Hardware.choose(), Convergence(strengths=(0.1, 0.01))
    problems = [planted_problem(seed, hardware.device, dtype) for seed in range(2)]
    with counted_waits() as waits:
        fits = fit_layers(problems, settings, hardware)
    passes = max(problem.train.passes for problem in problems) + sum(p.dev.passes for p in problems)
    assert 10 < waits.total() <= passes, waits
    if STANDIN:  # targets go up once, and the list of heads whenever it changes
        blocks = sum(len(source.parts) for p in problems for source in (p.train, p.dev))
        assert STANDIN.METER.uploads.total() <= blocks + 8 * len(problems[0].heads)
    on_cpu = Hardware.choose("cpu")
    expected = fit_layers([planted_problem(1, on_cpu.device, dtype)], settings, on_cpu)[0]
    for ours, theirs in zip(fits[1], expected, strict=True):
        torch.testing.assert_close(ours.weights.cpu(), theirs.weights, atol=0.05, rtol=0)
