"""Tokenizers without spans, and those that come as a SentencePiece file alone."""

import json

import pytest
import sentencepiece
import transformers

from synprobe.errors import ModelError
from synprobe.extract.slow_tokens import WordByWordAligner
from synprobe.extract.text import build_text
from synprobe.syntax.trees import Sentence
from tests import tiny_models
from tests.extract.test_states import extract, plain_states, worst_error


def aligned(tokenizer, sentences, natural=False):
    """The first sentence's pieces by word."""
    texts = [build_text(Sentence(words=s), natural=natural, unspaced=natural) for s in sentences]
    split = WordByWordAligner(tokenizer, "model").tokenise(texts, word_rows=False)
    pieces = tokenizer.convert_ids_to_tokens(split.ids.tolist())
    return [pieces[start:stop] for _, start, stop in split.alignment.words[: len(sentences[0])]]


@pytest.mark.parametrize("natural", [False, True])
def test_bytes_belong_to_their_word(natural):
    words = ("tŷ", "4 500", "</s>", "猫")
    pieces = aligned(transformers.ByT5Tokenizer(), [words], natural)
    assert tuple(bytes(map(ord, word)).decode() for word in pieces) == words


@pytest.mark.parametrize("make", [tiny_models.phobert_like, tiny_models.slow_word_piece])
def test_a_model_with_a_slow_tokenizer(make, tmp_path):
    model = tiny_models.build("bert", tmp_path / "model", tokenizer=make(tmp_path))
    assert not transformers.AutoTokenizer.from_pretrained(model).is_fast
    cache = extract(model, tmp_path, test_only=True)
    assert worst_error(cache, plain_states(model, False)) < 1e-3
    words = ("the", "then", "[SEP]", "<s>")
    spelt = [
        "".join(word).replace("@@", "").replace("##", "")
        for word in aligned(make(tmp_path), [words])
    ]
    assert tuple(spelt) == words


def test_unspaced_text_keeps_the_tokens_of_the_whole_sentence(tmp_path):
    tokenizer = tiny_models.slow_word_piece(tmp_path)
    found = aligned(tokenizer, [("我们", "喜", "欢猫")], natural=True)
    assert found == [["我", "##们"], ["##喜欢"], ["##喜欢", "##猫"]]


class Backwards(transformers.ByT5Tokenizer):
    def _tokenize(self, text):
        return super()._tokenize(text)[::-1]


def test_tokens_that_cannot_be_placed_are_counted_or_refused(capsys):
    assert aligned(Backwards(), [("ab", "c")])[0] == ["b", "a"]
    assert "1 of 1 sentences could not be placed" in capsys.readouterr().err
    with pytest.raises(ModelError, match="cannot align"):
        aligned(Backwards(), [("ab", "c")] * 20)


@pytest.mark.parametrize(
    ("kind", "name", "file"), [("deberta", "DebertaV2", "spm"), ("t5", "T5", "spiece")]
)
def test_a_sentencepiece_file_alone(kind, name, file, tmp_path):
    model = tiny_models.build(kind, tmp_path / "model", config={"vocab_size": 400})
    (model / "tokenizer.json").unlink()
    (model / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": f"{name}Tokenizer"})
    )
    with (model / f"{file}.model").open("wb") as written:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(tiny_models.CORPUS),
            model_writer=written,
            vocab_size=80,
            minloglevel=2,
        )
    words = ["the", "guard", "will", "watch", "."]
    cache = extract(model, tmp_path, [words], test_only=True)
    pieces = [cache.pieces("test")[id_] for id_ in cache.token_ids("test").tolist()]
    spans = cache.alignment("test").words
    assert ["".join(pieces[start:stop]).strip("▁") for start, _, stop in spans] == words
