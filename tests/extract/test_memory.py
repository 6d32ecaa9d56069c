"""Budgets, streaming, and running out of memory."""

from collections import Counter

import numpy as np
import pytest
import torch
import transformers

from synprobe import open_cache
from synprobe.errors import ModelError, SynprobeError
from synprobe.extract import placement
from synprobe.extract.encoder import Encoder
from synprobe.extract.forward import Forward
from synprobe.extract.frozen import FrozenModel
from synprobe.extract.twins import TwinWeights
from synprobe.hardware import Hardware
from synprobe.store import manifest
from tests import tiny_models
from tests.extract.test_architectures import STREAMED, loaded
from tests.extract.test_states import extract, plain_states, worst_error

SENTENCES = [tiny_models.COMMON[start : start + 3 + start % 9] for start in range(40)]


@pytest.fixture
def reads(monkeypatch):
    """How often each weight was read."""
    counts, read = Counter(), Encoder.read

    def counted(encoder, name, rows=None):
        counts[name] += 1
        return read(encoder, name, rows)

    monkeypatch.setattr(Encoder, "read", counted)
    return counts


@pytest.fixture
def bare_process(monkeypatch):
    """A budget is then for the model and its activations alone."""
    monkeypatch.setattr(placement, "held_bytes", lambda: 0)
    monkeypatch.setattr(placement, "_LIBRARY_BYTES", 0)
    monkeypatch.setattr(placement, "_CHUNK_BYTES", 0)


def short_of_memory(monkeypatch, when):
    """Makes the model's real passes fail while `when(inputs)` holds."""
    run = Forward.run

    def cramped(forward, inputs, *rest, **options):
        if torch.is_inference_mode_enabled() and when(inputs):
            raise RuntimeError("MPS backend out of memory")
        return run(forward, inputs, *rest, **options)

    monkeypatch.setattr(Forward, "run", cramped)


def test_a_block_is_read_once_for_as_many_sentences_as_the_budget_holds(
    bare_process, reads, tmp_path, capsys
):
    model = tiny_models.build("llama", tmp_path / "model", config={"num_hidden_layers": 24})
    options = {"batch_tokens": 40, "setups": ["frz", "rnd"], "layers": "0,12,24"}
    whole = extract(model, tmp_path, SENTENCES, **options).manifest.arrays
    passes = []
    for memory in ("1MB", "0.5MB"):
        reads.clear()
        assert (
            extract(model, tmp_path, SENTENCES, memory=memory, **options).manifest.arrays == whole
        )
        assert "Streaming 24 blocks" in capsys.readouterr().err
        passes.append(reads["layers.3.mlp.up_proj.weight"] // 2)
    assert passes[0] == 1 < passes[1] < 10


def test_streaming_with_windows_pooling_and_bfloat16(tiny_model, tmp_path):
    sentences = [*SENTENCES[:5], tiny_models.COMMON * 3]
    options = {"test_only": True, "pool": "mean", "precision": "bfloat16", "batch_tokens": 100}
    whole, streamed = (
        extract(tiny_model("bert"), tmp_path, sentences, device_map=limit, **options).manifest
        for limit in (None, STREAMED)
    )
    assert whole.treebank.splits["test"].windowed_sentences == 1
    assert streamed.arrays == whole.arrays


@pytest.mark.parametrize("device_map", [None, STREAMED])
def test_blocks_after_the_last_wanted_layer_are_never_read(device_map, reads, tiny_model, tmp_path):
    cache = extract(tiny_model("llama"), tmp_path, layers="0-1", device_map=device_map)
    assert {name.split(".")[1] for name in reads if name.startswith("layers")} == {"0"}
    assert worst_error(cache, plain_states(tiny_model("llama"), True)) < 1e-3


def test_a_layer_leaves_the_device_before_the_next_block_runs(tiny_model):
    encoder, events = loaded(tiny_model("llama")).encoder(), []
    for block in encoder.model.layers:
        block.register_forward_hook(lambda *_: events.append("block"))
    hardware = Hardware.choose("cpu", "float32")
    kept = encoder.token_states(
        [np.arange(4)], range(4), hardware, 9, lambda n, _: events.append(n)
    )
    assert (events, kept) == ([0, "block", 1, "block", 2, "block", 3], [])


def test_a_budget_that_nothing_fits_is_refused_with_the_least_that_would(tiny_model, tmp_path):
    with pytest.raises(ModelError, match=r"needs at least .*B in this process"):
        extract(tiny_model("llama"), tmp_path, memory="50MB")
    with pytest.raises(SynprobeError, match="cannot read the size"):
        extract(tiny_model("llama"), tmp_path, memory="lots")
    with pytest.raises(SynprobeError, match="--device-map names '9'"):
        extract(tiny_model("llama"), tmp_path, device_map="9=1GB")


@pytest.fixture(scope="module")
def eight_billion(tmp_path_factory):
    """Llama 3's config and a tokenizer, with no weights."""
    folder = tmp_path_factory.mktemp("8b")
    sizes = {"hidden_size": 4096, "intermediate_size": 14_336, "num_key_value_heads": 8}
    transformers.LlamaConfig(vocab_size=128_256, **sizes).save_pretrained(folder)
    tiny_models.byte_level().save_pretrained(folder)
    return loaded(folder)


def planned_on_cards(model, monkeypatch, free, device_map=None):
    """From the second card."""
    monkeypatch.setattr(Hardware, "free_memory", lambda hardware: free[hardware.device.index])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(free))
    hardware = Hardware(torch.device("cuda", 1), "bfloat16")
    frozen = FrozenModel(model.unloaded(random_seed=0), hardware, np.arange(20_000), 32)
    tokens = placement.usual_batch_tokens(model.info, hardware)
    limits = placement.Limits(device_map=device_map)
    return placement.plan_placement(frozen, hardware, limits, tokens=tokens, longest=100, layers=33)


def test_an_8b_model_is_planned_without_its_weights(eight_billion, monkeypatch):
    assert (eight_billion.info.causal, len(eight_billion.info.layers)) == (True, 33)
    whole = planned_on_cards(eight_billion, monkeypatch, [80e9, 23e9])
    assert (whole.pass_tokens, whole.fits, len(whole.devices)) == (None, True, 32)
    streamed = planned_on_cards(eight_billion, monkeypatch, [80e9, 8e9])
    assert streamed.fits and not streamed.devices and streamed.pass_tokens > 50_000
    spread = planned_on_cards(eight_billion, monkeypatch, [23e9, 11e9], "auto")
    cards = [device.index for device in spread.devices.values()]
    assert (
        spread.pass_tokens is None and cards == sorted(cards, reverse=True) and {*cards} == {0, 1}
    )


def test_running_out_of_memory_first_costs_weights_and_no_vector(tiny_model, tmp_path, monkeypatch):
    expected = extract(tiny_model("bert"), tmp_path, precision="bfloat16").manifest
    failures = iter([True, False, True])
    short_of_memory(monkeypatch, lambda _: next(failures, False))
    assert extract(tiny_model("bert"), tmp_path, precision="bfloat16").manifest == expected
    assert not torch.is_autocast_enabled("cpu")  # paused passes were unwound in order


def test_a_run_whose_batches_were_cut_resumes_with_the_same(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "_CHUNK_BYTES", 2_000)
    seen = []

    def run(workspace):
        monkeypatch.setenv("SYNPROBE_WORKSPACE", str(tmp_path / workspace))
        return extract(tiny_model("bert"), tmp_path, SENTENCES, test_only=True, force=False)

    def is_large(inputs, interrupt_at=None):
        seen.append(inputs)
        if inputs == interrupt_at:
            raise KeyboardInterrupt
        return len(inputs) * len(inputs[0]) > 60

    with monkeypatch.context() as patch:
        short_of_memory(patch, is_large)
        unbroken = run("unbroken")
    assert worst_error(unbroken, plain_states(tiny_model("bert"), False, SENTENCES)) < 1e-3
    last = seen[-2:]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        short_of_memory(patch, lambda inputs: is_large(inputs, last[0]))
        run("broken")
    seen.clear()
    short_of_memory(monkeypatch, seen.append)  # memory is back
    assert run("broken").manifest == unbroken.manifest
    assert seen[-2:] == last and len(seen) < 6


def test_no_memory_for_one_sentence_is_one_message(tiny_model, tmp_path, monkeypatch):
    short_of_memory(monkeypatch, lambda _: True)
    with pytest.raises(ModelError, match="no memory for one sentence"):
        extract(tiny_model("bert"), tmp_path)


def test_a_twin_that_fails_leaves_the_frozen_vectors_usable(tiny_model, tmp_path, monkeypatch):
    def no_memory(*_):
        raise MemoryError

    monkeypatch.setattr(TwinWeights, "read", no_memory)
    with pytest.raises(MemoryError):
        extract(tiny_model("bert"), tmp_path, setups=["frz", "rnd"])
    assert worst_error(open_cache(), plain_states(tiny_model("bert"), False)) < 1e-3
