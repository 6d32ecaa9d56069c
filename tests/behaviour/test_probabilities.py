"""Token probabilities, against a plain forward pass of the whole model."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from synprobe import ModelObject, SynprobeError
from synprobe.behaviour.models import language_model, text_of
from synprobe.extract import heads, scoring_passes
from synprobe.extract.edited_passes import Edit
from synprobe.extract.model_inputs import ancestors, causal_inputs
from synprobe.specs.behaviour import LanguageModelSpec
from synprobe.store.manifest import ModelInfo
from tests.behaviour.reference import loaded, token_bits

SENTENCES = ["the dog sees a cat.", "the dog see a cat.", "the dog", "a", "the dog sees a cat."]


def bits_of(model, sentences=SENTENCES, edits=(), **options):
    model = language_model(LanguageModelSpec(model=model, device="cpu", **options), "float32")
    texts = [text_of(s.split(), [True] * len(s.split())) for s in sentences]
    return model.surprisals(texts, model.tokenise(texts), edits), model


def plain(folder):
    return [bits for sentence in SENTENCES for bits in token_bits(folder, sentence)]


def stretched(states):
    return 1.5 * states.roll(1, -1)


@pytest.fixture(autouse=True)
def several_slabs(monkeypatch):
    monkeypatch.setattr(heads, "_MOST_COLUMNS", 150)


@pytest.mark.parametrize(
    ("kind", "shares"),
    [
        *((kind, True) for kind in ("gpt2", "llama", "pythia")),
        # A sliding window, a recurrence, and sight of what follows
        *((kind, False) for kind in ("gemma", "mamba", "bert", "xlmr", "albert", "convbert")),
    ],
)
def test_tokens_get_the_models_own_probabilities(kind, shares, tiny_lm):
    (found,), model = bits_of(tiny_lm(kind))
    np.testing.assert_allclose(found, plain(tiny_lm(kind)), atol=1e-3)
    assert bool(model.shortcuts.tree_tokens) == shares


@pytest.mark.parametrize(
    ("kind", "blocks"), [("gpt2", "transformer.h"), ("bert", "bert.encoder.layer")]
)
def test_an_edit_is_a_hook_on_that_layer_which_spares_special_tokens(kind, blocks, tiny_lm):
    found, ours = bits_of(tiny_lm(kind), edits=[Edit(layer, stretched) for layer in (0, 2, 3)])
    model, text = loaded(tiny_lm(kind))[0], slice(1, -1 if kind == "bert" else None)

    def hook(_, args):
        states = args[0].clone()
        states[:, text] = stretched(states[:, text])
        return states, *args[1:]

    readers = [*model.get_submodule(blocks), model.cls if kind == "bert" else model.lm_head]
    np.testing.assert_allclose(found[0], plain(tiny_lm(kind)), atol=1e-3)
    for bits, layer in zip(found[1:], (0, 2, 3), strict=True):
        with readers[layer].register_forward_pre_hook(hook):
            np.testing.assert_allclose(bits, plain(tiny_lm(kind)), atol=1e-3)
    assert ours.shortcuts.skips and np.abs(found[1:] - found[0]).max(1).min() > 0.1


def test_layers_below_an_edit_run_once(tiny_lm):
    calls, (model, tokenizer) = [], loaded(tiny_lm("gpt2"))
    hooks = [
        block.mlp.register_forward_hook(lambda *_, number=number: calls.append(number))
        for number, block in enumerate(model.transformer.h)
    ]
    bits_of(ModelObject(model, tokenizer), edits=[Edit(2, stretched), Edit(1, stretched)])
    for hook in hooks:
        hook.remove()
    assert calls[-7:] == [2, 0, 1, 2, 2, 1, 2]


def test_streamed_blocks_and_a_head_that_is_not_held_change_nothing(tiny_lm, monkeypatch, capsys):
    options = {"edits": [Edit(1, stretched)], "sentences": [*SENTENCES, "a cat " * 30]}
    expected, _ = bits_of(tiny_lm("gpt2"), batch_tokens=16, **options)
    monkeypatch.setattr(scoring_passes, "_HEAD_SHARE", 0)
    found, _ = bits_of(tiny_lm("gpt2"), batch_tokens=16, device_map="cpu=0.001MB", **options)
    assert "Streaming 3 blocks" in capsys.readouterr().err
    np.testing.assert_array_equal(found, expected)


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.integers(1, 2), min_size=1, max_size=12), min_size=1, max_size=8),
    st.sampled_from([0, 5, 9]),
)
def test_each_token_is_asked_for_after_just_what_precedes_it(texts, tree_tokens):
    frame = {"prefix_ids": (7, 8), "suffix_ids": (), "window": 7}
    model = ModelInfo(name="", revision="", local=True, causal=True, layers=(), **frame)
    inputs = causal_inputs(texts, model, tree_tokens)
    assert inputs.lengths.max() <= 9
    owners, queries = np.arange(len(inputs.asked)).repeat(inputs.asked), iter(inputs.answers)
    for text in texts:
        for place, query in zip(range(len(text)), queries, strict=False):
            ids, depths = (inputs.table(x, owners[[query]], 0) for x in (inputs.ids, inputs.depths))
            seen = ids[0, ancestors(depths)[0, inputs.places[query]]].tolist()
            context = place if place <= 7 else max(len(seen) - 2, 4)
            assert seen == [7, 8, *text[place - context : place]]
            assert inputs.targets[query] == text[place]


def test_a_model_without_a_trained_head_is_refused(tiny_model, tiny_lm, tmp_path):
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_lm("gpt2"))
    tokenizer = loaded(tiny_lm("gpt2"))[1]
    for part in (classifier, tokenizer):
        part.save_pretrained(tmp_path)
    bare = ModelObject(classifier.transformer, tokenizer)
    redrawn = transformers.AutoModelForMaskedLM.from_config(loaded(tiny_lm("bert"))[0].config)
    torch.nn.init.normal_(redrawn.bert.embeddings.LayerNorm.weight)
    redrawn = ModelObject(redrawn, loaded(tiny_lm("bert"))[1])
    for model in (tiny_model("bert"), tiny_model("llama"), str(tmp_path), bare, redrawn):
        with pytest.raises(SynprobeError, match="no trained language-model head"):
            bits_of(model)
    with pytest.raises(SynprobeError, match="encoder-decoder"):
        bits_of(tiny_model("t5"))


def test_an_adapter_changes_the_head_too(tiny_lm, tmp_path):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(target_modules=["q_proj", "lm_head"], init_lora_weights=False)
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny_lm("llama"))
    torch.manual_seed(0)
    adapted = peft.get_peft_model(base, config)
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    for part in (adapted.merge_and_unload(), loaded(tiny_lm("llama"))[1]):
        part.save_pretrained(tmp_path / "merged")
    (found,), _ = bits_of(str(tmp_path / "adapter"))
    np.testing.assert_allclose(found, plain(str(tmp_path / "merged")), atol=1e-3)
