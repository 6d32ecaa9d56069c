"""The beam after each word: against enumeration, on a made-up garden path, and as a command."""

import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import synprobe
from synprobe.parsing.trace_drawings import traces_html
from synprobe.parsing.word_by_word import Trace
from synprobe.probe.nap.beams import _measured, garden_path
from synprobe.probe.nap.data import Example
from synprobe.probe.nap.search import Beam, Derivation
from synprobe.syntax.transitions import REDUCE, SHIFT, Action
from tests.probe.nap.test_search import every_sequence, probe, sentence
from tests.support import written

NAMES = (SHIFT, REDUCE, *(Action("NT", label, 0) for label in ("S", "VP", "RC")))


@torch.no_grad()
def test_with_a_full_beam_surprisal_and_entropy_are_those_of_all_prefixes():
    network, searcher = probe("left-corner", masked=False)
    searcher.round_limits = lambda tokens: (1, 1)
    states, tokens = sentence(3)
    (pools,) = searcher.pools([states], [tokens], Beam(size=999, pool=999, joint=True))
    found = _measured(pools, [1, 3], np.zeros(3), searcher.vocabulary.actions)
    before = 0
    for word, stop in zip(found, (1, 3), strict=True):
        examples = [Example(np.array(s), tokens[:stop]) for s in every_sequence(4, [1] * stop)]
        joint = torch.stack([sum(map(torch.sum, network([states], [e]))) for e in examples]).exp()
        shares = joint / joint.sum()
        assert word.surprisal == pytest.approx(before - math.log2(joint.sum()), abs=1e-3)
        assert word.entropy == pytest.approx(-float(shares @ shares.log2()), abs=1e-3)
        assert word.hypotheses[0].probability == pytest.approx(float(shares.max()), abs=1e-4)
        before = math.log2(joint.sum())


def test_a_garden_path_is_taken_left_and_drawn():
    main, relative = [2, 0, 3, 0], [2, 0, 4, 0]
    pools = [
        [([], 1)],
        [([2, 0], 0.5)],
        [(main, 0.225), (relative, 0.025)],
        [([*relative, 1, 3, 0], 0.003), ([*main, 0], 0.001)],
    ]
    pools = [[Derivation(actions, math.log(p), False) for actions, p in pool] for pool in pools]
    beams = [*_measured(pools, [1, 2, 3], np.zeros(3), NAMES)]
    words = ("horses", "raced", "<fell>")
    trace = Trace(words, [*words], beams, None)
    rows = [[r[key] for key in ("revised", "opened", "closed")] for r in trace.records()]
    assert rows == [[False, 1, 0], [False, 1, 0], [True, 1, 1]]
    assert trace.records()[2]["parses"][0]["parse"] == "[S horses [RC raced] [VP <fell>"
    assert [b.surprisal for b in beams] == pytest.approx([1, 1, math.log2(0.25 / 0.004)])
    word, taken, other = garden_path(beams)
    assert (word, taken, other) == (2, pytest.approx([1, 0.9, 0.25]), pytest.approx([1, 0.1, 0.75]))
    page = ElementTree.fromstring(f"<div>{traces_html([trace])}</div>")
    marked = [text.text for text in page.iter() if text.get("class") == "label wrong"]
    assert marked == ["90%", "25%", "VP…", "RC"]


def test_a_kept_probe_reads_a_users_sentences_without_looking_ahead(nap, cli, tiny_model, tmp_path):
    (record,) = nap(
        "--strategy", "left-corner", "--epochs", 3, "--setup", "frz", "--search", "none"
    )
    text = "The dog watched the pilot .\nThe dog watched\n"
    arguments = (record["result"], written(tmp_path, "a.txt", text), "--model", tiny_model("gpt2"))
    found = json.loads(cli("trace", *arguments, "--json", "--out", tmp_path / "a.html").out)
    assert [word["word"] for word in found] == text.split()
    for whole, cut in zip(found[:3], found[6:], strict=True):
        assert whole["beam_surprisal"] == pytest.approx(cut["beam_surprisal"], abs=0.01)
        assert whole["parses"][0]["parse"] == cut["parses"][0]["parse"]
    assert "The final parse" in (tmp_path / "a.html").read_text()
    shown = cli("trace", *arguments, "--beam", 1, "--parses", 1).out
    assert shown.count("(end)") == 2 and shown.count(" 1.00 ") == 9

    kept = synprobe.load_probe(record, model=tiny_model("gpt2"))
    assert synprobe.word_by_word(kept, text) == found
    with pytest.raises(synprobe.SynprobeError, match="at most 500"):
        synprobe.word_by_word(kept, [["dog"] * 501])
