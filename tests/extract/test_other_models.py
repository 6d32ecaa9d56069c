"""Character models, encoder-decoders, byte-fallback tokenizers and unusual checkpoints."""

import json

import numpy as np
import pytest
import torch
import transformers

from synprobe.syntax.trees import Sentence
from tests import tiny_models
from tests.extract.test_states import SENTENCES, extract, plain_model, plain_states, worst_error
from tests.extract.test_tokens import pieces_by_word, tokenise
from tests.support import relative_error, sentence_rows


@pytest.mark.parametrize(
    ("name", "layers"), [("canine", 8), pytest.param("google/canine-c", 17, marks=pytest.mark.hub)]
)
@torch.no_grad()
def test_canine_whatever_the_batch(name, layers, tiny_model, tmp_path):
    name = name if "/" in name else tiny_model(name)
    sentences = [["I"], *SENTENCES]  # one character crashes the bare model
    model = plain_model(name)
    expected = []
    for words in sentences:
        ids = [0xE000, *map(ord, " ".join(words)), 0xE001]
        padded = torch.tensor([ids + [0] * (120 - len(ids))])
        states = model(padded, attention_mask=padded != 0, output_hidden_states=True).hidden_states
        starts = np.cumsum([1] + [len(word) + 1 for word in words[:-1]])
        expected.append([s[0, starts if s.shape[1] == 120 else 1 + starts // 4] for s in states])
    for batch_tokens in (1, 1000):
        cache = extract(name, tmp_path, sentences, batch_tokens=batch_tokens)
        assert (cache.manifest.pool, len(cache.manifest.model.layers)) == ("first", layers)
        assert worst_error(cache, expected) < 1e-3


def test_canine_keeps_character_rows_on_request_and_its_special_characters_as_text(
    tiny_model, tmp_path
):
    cache = extract(tiny_model("canine"), tmp_path, [["a\ue001", "b" * 600]], pool="none")
    assert cache.token_ids("test")[:4].tolist() == [ord("a"), 0xFFFD, ord(" "), ord("b")]
    assert cache.alignment("test").words.tolist() == [[0, 0, 2], [3, 3, 603]]
    assert cache.array("frz/test/3").shape == (603, 32)


@pytest.mark.parametrize("name", ["t5", pytest.param("google-t5/t5-small", marks=pytest.mark.hub)])
@torch.no_grad()
def test_the_encoder_of_t5(name, tiny_model, tmp_path):
    name = name if "/" in name else tiny_model(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    encoder = transformers.T5EncoderModel.from_pretrained(name)
    inputs = [tokenizer(" ".join(words), return_tensors="pt").input_ids for words in SENTENCES]
    expected = [
        [state[0, :-1] for state in encoder(ids, output_hidden_states=True).hidden_states]
        for ids in inputs
    ]
    cache = extract(name, tmp_path, setups=["frz", "rnd"])
    assert not cache.manifest.model.causal
    assert worst_error(cache, expected) < 1e-3
    encoder.save_pretrained(tmp_path / "encoder")
    tokenizer.save_pretrained(tmp_path / "encoder")
    assert worst_error(extract(tmp_path / "encoder", tmp_path), expected) < 1e-3


@pytest.mark.parametrize("make", [tiny_models.llm_jp_like, tiny_models.gemma_like])
@pytest.mark.parametrize("natural", [False, True])
def test_byte_fallback_tokenizers_align(make, natural):
    words = ["鳴く", "the", "<s>", "4 500", "猫", "\u3000", "the"]
    spelled = [
        b"".join(
            bytes([int(piece[3:5], 16)]) if piece.startswith("<0x") else piece.encode()
            for piece in pieces
        ).decode()
        for pieces in pieces_by_word(make(), words, natural)
    ]
    assert [word.replace("▁", " ").strip(" ") for word in spelled] == words


def test_the_llm_jp_stand_in_has_the_empty_leading_span():
    encoded = tiny_models.llm_jp_like()("鳴", return_offsets_mapping=True, add_special_tokens=False)
    assert encoded["offset_mapping"] == [(0, 0), (0, 1), (0, 1), (0, 1)]


def test_a_maltese_g_is_no_space_marker():
    split = tokenise(tiny_models.word_piece(), [Sentence(words=("Ġan", "Ġ"))])
    assert (split.alignment.words.tolist(), split.tokenless_words) == ([[0, 0, 3], [3, 3, 4]], 0)


@pytest.mark.parametrize("kind", ["llm-jp", "gemma"])
@torch.no_grad()
def test_a_tokenizer_that_adds_bos_gets_no_second_one(kind, tiny_model, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model(kind))
    ids = tokenizer(" ".join(SENTENCES[1]), return_tensors="pt").input_ids
    expected = plain_model(tiny_model(kind))(ids).last_hidden_state[0, 1:]
    cache = extract(tiny_model(kind), tmp_path)
    assert (cache.manifest.model.causal, cache.manifest.model.prefix_ids) == (True, (1,))
    assert relative_error(sentence_rows(cache, "frz/test/3", 1), expected) < 1e-3


def test_a_sharded_checkpoint(tmp_path):
    model = tiny_models.build("llama", tmp_path / "model", max_shard_size="30KB")
    assert len(list(model.glob("*.safetensors"))) > 2
    assert worst_error(extract(model, tmp_path), plain_states(model, True)) < 1e-3


def test_remote_code_runs_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    model = tiny_models.build("bert", tmp_path / "model")
    expected = plain_states(model, False)
    config = json.loads((model / "config.json").read_text())
    config |= {"model_type": "mine", "auto_map": {"AutoConfig": "mine.C", "AutoModel": "mine.M"}}
    (model / "config.json").write_text(json.dumps(config))
    (model / "mine.py").write_text(
        "from transformers import BertConfig, BertModel\n"
        "class C(BertConfig):\n    model_type = 'mine'\n"
        "class M(BertModel):\n    config_class = C\n"
    )
    assert worst_error(extract(model, tmp_path, trust_remote_code=True), expected) < 1e-3
