"""Words and tokens, with the real tokenizers that show each trap."""

from functools import cache

import numpy as np
import pytest

from synprobe.errors import ModelError
from synprobe.extract.models import ModelSource
from synprobe.extract.text import build_text, is_unspaced
from synprobe.extract.tokens import Aligner
from synprobe.syntax.trees import Sentence
from tests import tiny_models
from tests.support import read, shared

MBERT, XLMR, GPT2 = "bert-base-multilingual-cased", "xlm-roberta-base", "gpt2"
hub = pytest.mark.hub


@cache
def tokenizer_of(model):
    return ModelSource.resolve(model).tokenizer()


def tokenise(tokenizer, sentences, natural=False):
    texts = [build_text(sentence, natural=natural, unspaced=natural) for sentence in sentences]
    return Aligner(tokenizer, "model").tokenise(texts, word_rows=False)


def pieces_by_word(tokenizer, words, natural=False):
    split = tokenise(tokenizer, [Sentence(words=tuple(words))], natural)
    pieces = tokenizer.convert_ids_to_tokens(split.ids.tolist())
    return [pieces[first:stop] for first, _, stop in split.alignment.words]


@hub
def test_gpt2_keeps_the_spaces_between_words():
    assert pieces_by_word(tokenizer_of(GPT2), ["the", "cat"]) == [["the"], ["Ġcat"]]


@hub
def test_first_skips_a_bare_space_marker_unless_told_to_keep_it():
    tokenizer = tokenizer_of(XLMR)
    split = tokenise(tokenizer, [Sentence(words=("a", "猫"))])
    pieces = np.array(tokenizer.convert_ids_to_tokens(split.ids.tolist()))
    for skip, expected in ((True, "猫"), (False, "▁")):
        starts, _ = split.alignment.pooled_tokens(np.array([0]), "first", skip_space_marker=skip)
        assert pieces[starts].tolist() == ["▁a", expected]


@hub
@pytest.mark.parametrize(
    ("model", "word"),
    [(MBERT, w) for w in ("\u200b", "\xad", "\xa0", "\ufffd")] + [(XLMR, "\u200b"), (XLMR, "\xa0")],
)
@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_word_with_no_token_gets_the_unknown_one_and_is_counted(model, word, position):
    tokenizer = tokenizer_of(model)
    words = ["a", "b"]
    words.insert(position, word)
    found = [pieces[-1].lstrip("▁") for pieces in pieces_by_word(tokenizer, words)]
    assert found == [tokenizer.unk_token if w == word else w for w in words]
    assert tokenise(tokenizer, [Sentence(words=tuple(words))]).tokenless_words == 1


@hub
@pytest.mark.parametrize("model", [MBERT, XLMR, GPT2])
def test_a_word_may_hold_spaces(model):
    number, noun = pieces_by_word(tokenizer_of(model), ["4 500", "men"])
    assert ([piece.strip("▁Ġ") for piece in number], len(noun)) == (["4", "500"], 1)


@hub
@pytest.mark.parametrize("model", [MBERT, XLMR, GPT2])
def test_literal_special_tokens_stay_text(model):
    tokenizer = tokenizer_of(model)
    words = ["[SEP]", "<s>", "<pad>", "<unk>", "[UNK]", "<mask>", "x</s>y", "<|endoftext|>"]
    found = pieces_by_word(tokenizer, words)
    assert not {piece for pieces in found for piece in pieces} & set(tokenizer.all_special_tokens)
    assert ["".join(pieces).replace("##", "").strip("▁Ġ") for pieces in found] == words


@hub
@pytest.mark.parametrize("natural", [False, True])
def test_byte_tokens_all_belong_to_their_character(natural):
    tokenizer = tokenizer_of(GPT2)
    words = ["猫", "が", "鳴く"]
    found = pieces_by_word(tokenizer, words, natural)
    assert len(found[0]) > 1
    assert [tokenizer.convert_tokens_to_string(pieces).strip() for pieces in found] == words


def test_a_token_across_a_word_boundary_serves_both_words():
    found = pieces_by_word(tiny_models.sentence_piece(), ["我们", "喜欢"], natural=True)
    assert found == [["▁", "我", "们喜"], ["们喜", "欢"]]


class WithSpans:
    """A tokenizer whose spans are rewritten."""

    def __init__(self, rewrite):
        self._tokenizer, self._rewrite = tiny_models.sentence_piece(), rewrite

    def __getattr__(self, name):
        return getattr(self._tokenizer, name)

    def __len__(self):
        return len(self._tokenizer)

    def __call__(self, texts, **options):
        encoded = self._tokenizer(texts, **options)
        encoded["offset_mapping"] = [self._rewrite(spans) for spans in encoded["offset_mapping"]]
        return encoded


def test_a_leading_marker_may_have_an_empty_span():
    tokenizer = WithSpans(lambda spans: [(0, 0), *spans[1:]])
    assert pieces_by_word(tokenizer, ["猫", "the"]) == [["▁", "猫"], ["▁the"]]


@pytest.mark.parametrize(
    "rewrite",
    [lambda spans: [(0, 0)] * len(spans), lambda spans: [(0, 1)] * len(spans), lambda s: s[::-1]],
    ids=["empty", "stuck", "backwards"],
)
def test_wrong_spans_are_refused(rewrite):
    with pytest.raises(ModelError, match="cannot align"):
        pieces_by_word(WithSpans(rewrite), ["the", "will", "the"])


@hub
def test_the_unknown_rate_on_skolt_sami():
    path = shared("data/ud-2.9/UD_Skolt_Sami-Giellagas/sms_giellagas-ud-test.conllu")
    split = tokenise(tokenizer_of(MBERT), read(path).sentences)
    assert split.unknown_words / len(split.alignment.words) == pytest.approx(0.30, abs=0.02)


def test_natural_spacing():
    def natural(unspaced, *words, **fields):
        return build_text(Sentence(words=words, **fields), natural=True, unspaced=unspaced).string

    assert natural(False, "a", "b", ".", space_after=(True, False, True)) == "a b."
    assert natural(False, "a", ".") == "a ."
    assert natural(True, "The", "Who", "は", "1964", "年") == "The Whoは1964年"
    assert is_unspaced([Sentence(words=("猫", "が", "A"))])
    assert not is_unspaced([Sentence(words=("고양이", "가"))])
