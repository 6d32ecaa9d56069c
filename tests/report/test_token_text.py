import pytest

from synprobe.report.token_text import readable
from tests import tiny_models


@pytest.mark.parametrize("tokenizer", [tiny_models.byte_level, tiny_models.gemma_like])
@pytest.mark.parametrize("text", ["the 宮沢 賢治", "Dvořák í à\xad", "שלום"])
def test_byte_tokens_read_as_their_text(tokenizer, text):
    pieces = tokenizer().tokenize(text)
    (shown,) = readable([pieces])
    assert len(shown) == len(pieces)
    assert "".join(shown).replace("…", "").replace("▁", " ") == text


def test_other_tokens_stay_as_they_are():
    pieces = [["Ġ", "##uż"], ["caf", "##é"]]
    assert readable(pieces) == pieces
    assert readable(pieces[1:]) == pieces[1:]
