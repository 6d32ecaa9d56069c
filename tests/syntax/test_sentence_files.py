"""A user's own sentences: raw, tokenised, or in a treebank file."""

import io
from itertools import islice

import conllu
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synprobe.errors import SynprobeError
from synprobe.extract.text import build_text
from synprobe.syntax.sentence_files import read_sentences
from synprobe.syntax.words import as_sentence, from_text

GOLD = """\
# sent_id = one
# constituency = (S (NP I))
# text = I don't.
1\tI\tI\tPRON\tPRP\tCase=Nom\t2\tnsubj\t2:nsubj\tEntity=(1)
2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No
2\tdo\tdo\tAUX\tVBP\t_\t0\troot\t0:root\t_
3\tn't\tnot\tPART\tRB\t_\t2\tadvmod\t2:advmod\t_
3.1\tgo\tgo\tVERB\tVB\t_\t_\t_\t2:xcomp\t_
4\t.\t.\tPUNCT\t.\t_\t_\t_\t_\t_
"""


def read(tmp_path, content, name="input.txt", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_sentences(tmp_path / name, **options))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('She said, "I can\'t go."', 'She said , " I ca n\'t go . "'),
        ("It\u2019s “fine” (really)…", "It \u2019s “ fine ” ( really ) …"),
        ("``Mr. Li'' paid $3.50.", "`` Mr. Li '' paid $ 3.50 ."),
        ("¿Qué pasa?", "¿ Qué pasa ?"),
        ("He lives in 東京 now.", "He lives in 東京 now ."),
    ],
)
def test_raw_text_keeps_its_characters_and_spaces(text, words):
    sentence = from_text(text)
    assert sentence.words == tuple(words.split())
    assert build_text(sentence, natural=True, unspaced=False).string == text
    assert conllu.parse(sentence.conllu)[0].metadata == {"text": text}


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"\"'`.,-( \t\xa0\x1c\u2019\u2028é", "n't", "cannot", "'tis"])))
def test_no_character_is_lost_or_changed(pieces):
    text = "".join(pieces) + "a"
    sentence = from_text(text)
    spelt = "".join(w + " " * s for w, s in zip(sentence.words, sentence.space_after, strict=True))
    assert spelt.split() == text.split()


def test_tokenised_words_are_parted_by_tabs_or_else_spaces(tmp_path):
    content = "\ufeffHà Nội\tđẹp \t.\r\n\r\n a  -LRB- can't\t\ra\xa0b"
    words = [sentence.words for sentence in read(tmp_path, content, tokenised=True)]
    assert words == [("Hà Nội", "đẹp", "."), ("a", "(", "can't"), ("a", "b")]


@pytest.mark.parametrize("name", ["gold.conllu", "gold.txt"])
def test_a_treebank_gives_its_words_and_no_gold(tmp_path, name):
    (sentence,) = read(tmp_path, GOLD, name)
    assert sentence.dependencies is None
    assert build_text(sentence, natural=True, unspaced=False).string == "I don't."
    (written,) = conllu.parse(sentence.conllu)
    assert written.metadata == {"sent_id": "one", "text": "I don't."}
    assert [token["form"] for token in written] == ["I", "don't", "do", "n't", "."]
    filled = {k for token in written for k, value in token.items() if value not in (None, "_")}
    assert filled == {"id", "form", "misc"} and "Entity" not in sentence.conllu


def test_brackets_are_told_from_a_sentence_in_parentheses(tmp_path):
    (tree,) = read(tmp_path, "( (S\n (NP (-NONE- *)) (VP (VB Go) (-RRB- -RRB-))))\n")
    assert tree.words == ("Go", ")") and tree.constituents is None
    (raw,) = read(tmp_path, "(See (A) below.)\n")
    assert raw.words[:2] == ("(", "See")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Fine.\ncaf\xe9\n", r"input.txt:2: not utf-8 text.*--charset"),
        ("Fine.".encode("utf-16"), "input.txt:1: not utf-8"),
        ("Fine.\n\n今日は良い天気ですね。", "input.txt:3: .*without spaces.*--tokenised"),
        ("a " * 5001, "input.txt:1: .*limit of 5,000 words"),
        ("a" * 400_000, "input.txt:1: .*a sentence a line"),
        (" \n\n", "holds no sentences"),
    ],
    ids=range(6),
)
def test_refusals_name_the_line(tmp_path, content, message):
    with pytest.raises(SynprobeError, match=message):
        read(tmp_path, content)


def test_standard_input_is_read_as_far_as_needed(monkeypatch):
    source = io.BytesIO("Un café.\n".encode("latin-1") * 100_000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(source))
    sentences = read_sentences("-", charset="latin-1")
    assert [s.words for s in islice(sentences, 2)] == [("Un", "café", ".")] * 2
    assert source.tell() < 20_000


@pytest.mark.parametrize("given", ["", [], ["a", ""], ["a\tb"], [1]])
def test_what_is_no_sentence_is_refused(given):
    with pytest.raises(SynprobeError, match="no word"):
        as_sentence(given)
