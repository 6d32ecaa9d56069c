"""`surprisal`, against the probabilities of whole prefixes."""

import csv
import json

import numpy as np
import pytest

from synprobe import SurprisalSpec, word_surprisals
from tests.behaviour.reference import prefix_bits, word_bits
from tests.support import written

LINES = ["the dog didn't bark.", "cats, = -5"]


def column(records, name="surprisal"):
    return [record[name] for record in records]


@pytest.mark.parametrize("kind", ["gpt2", "llm-jp"])
@pytest.mark.parametrize("corrected", [True, False])
def test_a_words_surprisal_is_the_fall_in_the_texts_probability(
    kind, corrected, tiny_lm, cli, tmp_path
):
    path, model = written(tmp_path, "mine.txt", "\n\n".join(LINES)), tiny_lm(kind)
    options = [] if corrected else ["--no-boundary-correction"]
    records = json.loads(cli("surprisal", path, "--model", model, "--json", *options).out)
    assert [[*record.values()][:3] for record in records] == [
        [number, position, word]
        for number, line in enumerate(LINES)
        for position, word in enumerate(line.split())
    ]
    expected = [b for line in LINES for b in word_bits(model, line.split(), corrected=corrected)]
    np.testing.assert_allclose(column(records), expected, atol=1e-3)


def test_a_treebanks_words_share_the_bits_of_the_text_as_written(tiny_lm, tmp_path):
    rows = [("the", "_"), ("dog", "SpaceAfter=No"), (",", "_"), ("too", "_")]
    text = "".join(f"{n}\t{w}\t_\t_\t_\t_\t0\tx\t_\t{m}\n" for n, (w, m) in enumerate(rows, 1))
    spec = SurprisalSpec(model=tiny_lm("gpt2"))
    first, dog, comma, last = column(word_surprisals(written(tmp_path, "a.conllu", text), spec))
    expected = word_bits(spec.model, ["the", "dog,", "too"])
    np.testing.assert_allclose([first, dog + comma, last], expected, atol=1e-3)
    assert min(dog, comma) > 0


def test_running_text_keeps_its_context_even_past_the_window(tiny_lm, capsys):
    spec = SurprisalSpec(model=tiny_lm("gpt2"), running=True)
    records = word_surprisals(LINES * 5, spec)
    assert column(records, "sentence")[3:8] == [0, 1, 1, 1, 2] and len(records) == 35
    whole = prefix_bits(spec.model, " ".join(LINES).split(), corrected=True)
    assert sum(column(records)[:7]) == pytest.approx(whole, abs=1e-3)
    assert min(column(records)) > 0 and "read in windows" in capsys.readouterr().err


def test_a_table_of_words_in_any_order_comes_back_with_its_columns(tiny_lm, cli, tmp_path):
    model, out = tiny_lm("gpt2"), tmp_path / "joined.csv"
    rows = [
        [word, str(zone), str(item), "-0.5", "=A1"]
        for item, line in enumerate(LINES)
        for zone, word in enumerate(line.split(), start=9)
    ]
    bits = [b for line in LINES for b in word_bits(model, line.split())]
    rows, bits = zip(*sorted(zip(rows, bits, strict=True)), strict=True)
    lines = ["word\tzone\titem\tRT\tsentence", *map("\t".join, rows)]
    command = ["surprisal", written(tmp_path, "times.tsv", "\n".join(lines)), "--model", model]
    assert "would have no context" in cli(*command, fails=True).error
    assert "--order" in cli(*command, "--by", "item", fails=True).error
    assert "is an input" in cli(*command, "--out", command[1], fails=True).error
    cli(*command, "--by", "item", "--order", "zone", "--out", out)
    found = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
    assert [[row[key] for key in ("word", "zone", "item", "RT")] for row in found] == [
        row[:4] for row in rows
    ]
    assert {*column(found, "table_sentence")} == {"'=A1"}
    np.testing.assert_allclose([*map(float, column(found))], bits, atol=1e-3)


def test_a_table_of_sentences_gives_a_row_a_word(tiny_lm, cli, tmp_path):
    path = written(tmp_path, "items.csv", f'id;Stimulus\n7;{LINES[0]}\n8;"{LINES[1]}"\n')
    out = cli("surprisal", path, "--model", tiny_lm("gpt2"), "--column", "stimulus").out
    rows = list(csv.DictReader(out.splitlines(), delimiter="\t"))
    assert column(rows, "word") == " ".join(LINES).split() and column(rows, "id") == [*"7777888"]


def test_an_accent_reads_the_same_however_it_is_stored(tiny_lm):
    apart, joined = word_surprisals(["Zoe\u0308", "Zoë"], SurprisalSpec(model=tiny_lm("gpt2")))
    assert apart["surprisal"] == pytest.approx(joined["surprisal"]) and len(apart["word"]) == 4


def test_a_masked_model_has_no_surprisal(tiny_lm, cli, tmp_path):
    path = written(tmp_path, "mine.txt", LINES[0])
    assert "causal" in cli("surprisal", path, "--model", tiny_lm("bert"), fails=True).error


def test_the_first_word_can_have_a_space_before_it(tiny_lm):
    spec = SurprisalSpec(model=tiny_lm("gpt2"), leading_space=True)
    expected = word_bits(spec.model, [" the", "dog"])
    np.testing.assert_allclose(column(word_surprisals(["the dog"], spec)), expected, atol=1e-3)
