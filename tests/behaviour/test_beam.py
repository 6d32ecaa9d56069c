"""`surprisal --result`, against the beam's own records."""

import json

import pytest

import synprobe
from tests.probe.nap.conftest import nap, small_cache  # noqa: F401
from tests.support import written


def test_a_written_word_gets_the_measures_of_its_parts(nap, cli, tiny_model, tmp_path):  # noqa: F811
    options = ["--layer", "1", "--setup", "frz", "--beam", "3", "--score", "joint", "--epochs", "1"]
    result, model = nap("--strategy", "left-corner", *options)[0]["result"], tiny_model("gpt2")
    path = written(tmp_path, "words.csv", "word\nthe\ndog\nbarks.\ncats\nsleep\n")
    out = cli("surprisal", path, "--running", "--model", model, "--result", result, "--json").out
    found, probe = json.loads(out), synprobe.load_probe(result, model=model)
    parts = synprobe.word_by_word(probe, ["the dog barks.", "cats sleep"])
    spans = [parts[:1], parts[1:2], parts[2:4], parts[4:5], parts[5:]]
    for record, span in zip(found, spans, strict=True):
        assert record["beam_surprisal"] == pytest.approx(sum(p["beam_surprisal"] for p in span))
        assert record["opened"] == sum(part["opened"] for part in span)
        assert record["parses"] == span[-1]["parses"] and record["surprisal"] > 0
