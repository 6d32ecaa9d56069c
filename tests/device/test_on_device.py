"""What a device must do like the CPU, and how seldom the host may wait for it.

These run on CUDA if there is a card, and test_standin.py runs them on the stand-in.
"""

import shutil
import sys
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import pytest
import torch

from synprobe import (
    ExtractSpec,
    PairSpec,
    ProbeSpec,
    SurprisalSpec,
    TreebankSpec,
    extract_features,
    run_probes,
    score_pairs,
    word_surprisals,
)
from synprobe.hardware import Hardware
from synprobe.probe.families import FAMILIES
from synprobe.probe.nap.search import Beam
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.logistic import fit_layers
from tests.behaviour.reference import build_language_model
from tests.probe.nap.test_search import gold_batch, probe, sentence
from tests.probe.planted import planted_problem
from tests.support import relative_error, written
from tests.tiny_models import build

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
        ("mixtral", "float32", "last"),
    ],
)
def test_a_model_and_its_twin_give_the_cpus_vectors(kind, precision, pool, extracted):
    expected = extracted(kind, "cpu", pool=pool)
    found = extracted(kind, "auto", precision, pool=pool)
    assert found.manifest.arrays.keys() == expected.manifest.arrays.keys()
    for name in expected.manifest.arrays:
        error = relative_error(found.array(name)[:], expected.array(name)[:])
        assert error < (2e-3 if precision == "float32" else 5e-2), name


def test_a_model_larger_than_the_budget_is_streamed_within_it(tmp_path):
    size = {"hidden_size": 128, "intermediate_size": 1024, "num_hidden_layers": 8}
    model, budget = build("llama", tmp_path / "model", config=size), 8_000_000
    assert (model / "model.safetensors").stat().st_size > 1.5 * budget
    spec = ExtractSpec(model=str(model), treebank=TreebankSpec(max_sentences=12), layers="4,8")
    spec = replace(spec, precision="float32", batch_tokens=64)
    expected = extract_features(replace(spec, device="cpu"), cache=tmp_path / "cpu")
    before = STANDIN.METER.reset() if STANDIN else 0
    found = extract_features(replace(spec, memory="8MB"), cache=tmp_path / "device")
    assert not STANDIN or budget / 8 < STANDIN.METER.peak - before < budget
    for name in expected.manifest.arrays:
        assert relative_error(found.array(name)[:], expected.array(name)[:]) < 2e-3, name


def briefly(family):
    options = {"epochs": 1, "beams": [3], "scores": ["joint"], "strategies": ["left-corner"]}
    options |= {"encodings": ["relative"], "tags": ["xpos"]}
    if "encodings" in family.options or "tags" in family.options:
        del options["epochs"]  # their fit is convex
    return {"probes": [family.name]} | {k: v for k, v in options.items() if k in family.options}


LINEAR = {"encodings": ["relative"]}
PROBES = {name: briefly(family) for name, family in FAMILIES.items()} | {
    "two layers, with a control": LINEAR | {"layers": "1,2", "control": True},
    "online code": LINEAR | {"mdl": True, "train_sentences": [2]},
    "paper": LINEAR | {"recipe": "paper", "epochs": 2, "pool": "mean"},
    "hidden layer": LINEAR | {"hidden": 8, "epochs": 1, "precision": "bfloat16"},
    "ftd": LINEAR | {"setups": ["ftd"], "recipe": "paper", "epochs": 2, "keep_tuned": True},
    "noise": briefly(FAMILIES["nap"]) | {"setups": ["noise"], "precision": "bfloat16"},
}
# Dropout draws other numbers on a device, so the other fits differ from the CPU's.
WITHOUT_DRAWS = ("linear", "structural", "depprobe", "two layers, with a control", "online code")


@pytest.mark.parametrize("name", PROBES)
def test_a_probe_gets_the_cpus_score(name, extracted, tiny_model, workspace):
    """The CPU fits it anew, or else reads the probe that the device has kept."""
    spec = ProbeSpec(**{"layers": 2, "setups": ["frz"], "precision": "float32", **PROBES[name]})
    given = {"cache": extracted("gpt2", "cpu"), "model": tiny_model("gpt2")}
    on_device = run_probes(spec, **given)
    shutil.rmtree(workspace if name in WITHOUT_DRAWS else workspace / "results")
    on_cpu = run_probes(replace(spec, device="cpu"), **given)
    for found, expected in zip(on_device, on_cpu, strict=True):
        assert found["diagnostics"]["device"] != expected["diagnostics"]["device"] == "cpu"
        tolerance = 25 if name == "noise" else 4  # one word is over 2
        assert found["test"] == pytest.approx(expected["test"], abs=tolerance)
        if found["probe"] == "nap":  # trained so briefly, its F1 is 0
            bits = pytest.approx(
                expected["scores"]["bits_per_token"], rel=2e-2 if name == "noise" else 1e-4
            )
            assert found["scores"]["bits_per_token"] == bits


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


@pytest.mark.parametrize(("kind", "precision"), [("gpt2", "bfloat16"), ("bert", "float32")])
def test_pairs_and_their_erasure_get_the_cpus_scores(kind, precision, tmp_path):
    model = build_language_model(kind, tmp_path / kind)
    extraction = ExtractSpec(model=model, treebank=TREEBANK, setups=["frz"], layers=1, device="cpu")
    cache = extract_features(extraction)
    pairs = written(tmp_path, "pairs.csv", "the dog sleeps,the dog sleep\na cat,a cats\n")
    spec = PairSpec(model=model, pairs=pairs, erase="xpos", precision=precision)
    found, expected = (
        [row["good_score"] for row in score_pairs(how, cache=cache, force=True).each_pair()]
        for how in (spec, replace(spec, device="cpu", precision="float32"))
    )
    assert found == pytest.approx(expected, rel=1e-4 if precision == "float32" else 2e-2)


def test_words_get_the_cpus_surprisals(tiny_model):
    specs = (SurprisalSpec(model=tiny_model("gpt2"), device=d) for d in ("auto", "cpu"))
    found, expected = (
        [word["surprisal"] for word in word_surprisals(["the dog", "a cat " * 30], spec)]
        for spec in specs
    )
    assert found == pytest.approx(expected, abs=1e-3)
