"""Cached vectors against a plain forward pass over one sentence at a time."""

import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from synprobe import ExtractSpec, TreebankSpec, extract_features, hardware
from synprobe.batching import batches
from synprobe.errors import ModelError
from synprobe.extract.models import ModelSource
from synprobe.extract.windows import windows
from tests import tiny_models
from tests.support import relative_error, sentence_rows, treebank_of

SENTENCES = [
    ["Hi"],
    ["The", "old", "guard", "will", "watch", "the", "film", "."],
    ["Mae", "angen", "tŷ", "4 500", "."],
    ["the", "dog", "met", "her"],
]
# As docs/extraction.md states them, for the worst token
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.1}


def extract(model, folder, sentences=SENTENCES, *, test_only=False, force=True, **fields):
    fields = {"setups": ["frz"], "precision": "float32", "device": "cpu"} | fields
    treebank = treebank_of(folder, sentences)
    treebank = TreebankSpec(test=treebank.test) if test_only else treebank
    spec = ExtractSpec(model=str(model), treebank=treebank, **fields)
    return extract_features(spec, force=force)


def plain_model(name):
    return transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()


@torch.no_grad()
def plain_states(name, causal, sentences=SENTENCES):
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), plain_model(name)
    found = []
    for words in sentences:
        ids = [tokenizer.bos_token_id] * causal + tokenizer(" ".join(words))["input_ids"]
        states = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
        found.append([state[0, 1 : None if causal else -1] for state in states])
    return found


def worst_error(cache, expected):
    return max(
        relative_error(sentence_rows(cache, f"frz/test/{layer}", sentence), states[layer])
        for sentence, states in enumerate(expected)
        for layer in cache.manifest.layers_by_feature_set()["frz"]
    )


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "causal", "layers"),
    [
        ("bert-base-multilingual-cased", False, 13),
        ("xlm-roberta-base", False, 13),
        ("gpt2", True, 13),
        ("HuggingFaceTB/SmolLM2-135M", True, 31),
    ],
)
def test_real_models_whatever_the_batch(name, causal, layers, tmp_path):
    expected = plain_states(name, causal)
    native = hardware.Hardware.choose("cpu").precision  # emulated bfloat16 is slow
    for precision, batch_tokens in sorted({("float32", 1), ("float32", 500), (native, 500)}):
        cache = extract(name, tmp_path, precision=precision, batch_tokens=batch_tokens)
        assert (cache.manifest.model.causal, len(cache.manifest.model.layers)) == (causal, layers)
        assert worst_error(cache, expected) < TOLERANCE[precision]
    assert cache.manifest.model.window == {"gpt2": 1023}.get(name, 8191 if causal else 510)


@pytest.mark.hub
def test_two_names_for_one_model_are_one_revision():
    short, full = (ModelSource.resolve(f"{owner}xlm-roberta-base") for owner in ("", "FacebookAI/"))
    assert short.revision == full.revision
    assert len(short.revision) == 40


@pytest.mark.parametrize("kind", tiny_models.KINDS)
@pytest.mark.parametrize("batch_tokens", [1, 30, 500])
def test_tiny_models_whatever_the_batch(kind, batch_tokens, tiny_model, tmp_path):
    cache = extract(tiny_model(kind), tmp_path, batch_tokens=batch_tokens)
    assert worst_error(cache, plain_states(tiny_model(kind), kind in ("gpt2", "llama"))) < 1e-3


@pytest.mark.gpu
@pytest.mark.parametrize("kind", tiny_models.KINDS)
@pytest.mark.parametrize("precision", TOLERANCE)
def test_on_cuda(kind, precision, tiny_model, tmp_path):
    cache = extract(tiny_model(kind), tmp_path, device="cuda", precision=precision)
    expected = plain_states(tiny_model(kind), kind in ("gpt2", "llama"))
    assert worst_error(cache, expected) < TOLERANCE[precision]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama"])
def test_packed_onednn_products(kind, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "prefers_onednn", lambda dtype: dtype == torch.float32)
    cache = extract(tiny_model(kind), tmp_path)
    assert worst_error(cache, plain_states(tiny_model(kind), kind != "bert")) < 1e-3


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama"])
def test_stopping_early_skips_later_blocks_and_the_final_norm(kind, tiny_model, tmp_path):
    cache = extract(tiny_model(kind), tmp_path, layers="0,2")
    assert cache.manifest.layers_by_feature_set() == {"frz": [0, 2]}
    assert worst_error(cache, plain_states(tiny_model(kind), kind != "bert")) < 1e-3


def test_a_bfloat16_checkpoint_runs_in_float32(tmp_path):
    model = tiny_models.build("llama", tmp_path / "model", dtype=torch.bfloat16)
    assert worst_error(extract(model, tmp_path), plain_states(model, True)) < 1e-3


def test_the_random_twin_is_seeded_shared_by_splits_and_not_pretrained(tiny_model, tmp_path):
    def last_layers():
        cache = extract(tiny_model("bert"), tmp_path, setups=["frz", "rnd"], seeds=[0, 1])
        names = ("frz/test", "rnd-0/test", "rnd-1/test", "rnd-0/train")
        return [cache.array(f"{name}/3") for name in names]

    frozen, twin, other_twin, twin_on_train = last_layers()
    assert np.array_equal(twin, twin_on_train)  # the same text, so dropout would show too
    assert relative_error(twin, frozen) > 0.5 < relative_error(twin, other_twin)
    assert np.array_equal(twin, last_layers()[1])


@pytest.mark.parametrize("damage", ["renamed", "reshaped"])
def test_weights_that_were_not_loaded_are_refused(damage, tmp_path, workspace):
    model = tiny_models.build("bert", tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    weights = {name: value for name, value in weights.items() if "pooler" not in name}
    save_file(weights, model / "model.safetensors")
    assert extract(model, tmp_path).manifest.model.local
    name = "encoder.layer.1.output.dense.weight"
    value = weights.pop(name)
    weights |= {"renamed": value} if damage == "renamed" else {name: value[:3].clone()}
    save_file(weights, model / "model.safetensors")
    with pytest.raises(ModelError, match=name):
        extract(model, tmp_path)


@pytest.mark.parametrize(("bias", "batch_tokens"), [(1e6, 8), (1e6, 500)])
def test_a_layer_that_overflows_float16_is_kept_in_float32(bias, batch_tokens, tmp_path):
    model = tiny_models.build(
        "gpt2", tmp_path / "model", edit=lambda m: m.h[1].mlp.c_proj.bias[0].fill_(bias)
    )
    cache = extract(model, tmp_path, batch_tokens=batch_tokens)
    dtypes = [cache.info(f"frz/test/{layer}").dtype for layer in range(4)]
    assert dtypes == ["float16", "float16", "float32", "float16"]
    assert worst_error(cache, plain_states(model, True)) < 1e-3


def test_values_that_are_not_finite_are_never_stored(tmp_path, workspace):
    model = tiny_models.build(
        "gpt2", tmp_path / "model", edit=lambda m: m.h[1].mlp.c_proj.bias[0].fill_(torch.inf)
    )
    with pytest.raises(ModelError, match="not finite"):
        extract(model, tmp_path)
    assert not list(workspace.rglob("manifest.json"))
    assert not [path for path in workspace.rglob("2") if path.parent.name == "test"]


@pytest.mark.parametrize(
    ("kind", "window"), [("bert", 46), ("xlmr", 44), ("gpt2", 47), ("llama", 47)]
)
@torch.no_grad()
def test_long_sentences_are_read_in_windows(kind, window, tiny_model, tmp_path):
    words = [tiny_models.COMMON[index % 37] for index in range(150)]
    cache = extract(tiny_model(kind), tmp_path, [words])
    info, ids = cache.manifest.model, cache.token_ids("test").tolist()
    assert (info.window, cache.manifest.treebank.splits["test"].windowed_sentences) == (window, 1)
    model = plain_model(tiny_model(kind))
    expected = []
    for start, stop, keep_start, keep_stop in windows(len(ids), window, causal=info.causal):
        framed = [*info.prefix_ids, *ids[start:stop], *info.suffix_ids]
        states = model(torch.tensor([framed])).last_hidden_state[0, 1:]
        expected.append(states[keep_start - start : keep_stop - start])
    assert len(cache.alignment("test").words) == 150
    assert relative_error(cache.array("frz/test/3"), torch.cat(expected)) < 1e-3


@given(st.integers(1, 200), st.integers(1, 40), st.booleans())
def test_windows_keep_every_token_once_with_context(tokens, size, causal):
    plan = list(windows(tokens, size, causal=causal))
    assert [t for w in plan for t in range(w.keep_start, w.keep_stop)] == list(range(tokens))
    for window in plan:
        assert window.start <= window.keep_start < window.keep_stop <= window.stop
        assert window.stop - window.start <= size
        assert window.start == 0 or window.keep_start - window.start >= size // 4


@given(st.lists(st.integers(1, 30)), st.integers(1, 80), st.booleans())
def test_batches_hold_everything_within_the_budget(lengths, budget, pad):
    groups = [lengths[span] for span in batches(lengths, budget, least_filled=not pad)]
    assert [length for group in groups for length in group] == lengths
    assert all(len(group) == 1 or max(group) * len(group) <= budget for group in groups)
    assert pad or all(len(set(group)) == 1 for group in groups)


@pytest.mark.parametrize("pool", ["first", "last", "mean"])
def test_word_rows(pool, tiny_model, tmp_path):
    tokens, words = (extract(tiny_model("xlmr"), tmp_path, pool=p) for p in (None, pool))
    rows = sentence_rows(tokens, "frz/test/2", 2).astype(np.float32)
    alignment = tokens.alignment("test")
    spans = [rows[first:stop] for _, first, stop in alignment.words[alignment.words_of([2])]]
    expected = [{"first": s[0], "last": s[-1], "mean": s.mean(0)}[pool] for s in spans]
    assert relative_error(sentence_rows(words, "frz/test/2", 2), expected) < 1e-3


@pytest.mark.parametrize(("kind", "spacing"), [("gpt2", "natural"), ("xlmr", "spaced")])
def test_default_spacing_on_an_unspaced_script(kind, spacing, tiny_model, tmp_path):
    cache = extract(tiny_model(kind), tmp_path, [["我们", "喜欢", "猫"]])
    assert cache.manifest.spacing == spacing


def test_remote_code_does_not_run(tmp_path):
    model = tiny_models.build("bert", tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (model / "config.json").write_text(json.dumps(config))
    (model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="custom code"):
        extract(model, tmp_path)
    assert not (tmp_path / "ran").exists()
