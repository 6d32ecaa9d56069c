"""`synprobe parse`, as it is typed."""

import io
import json
import re
from functools import partial
from xml.etree import ElementTree

import conllu
import pytest
from nltk import Tree

import synprobe
from synprobe.commands import parse as command
from synprobe.syntax.tree_files import format_trees
from tests.support import written

TEXT = 'The "dog" (a big one) didn\'t bark.\n\nCats sleep\n'


@pytest.fixture
def parse(cli, probed, tmp_path, monkeypatch):
    for case in ("linear", "greedy", "first layer", "rnd", "constituents"):
        probed.record(case)
    monkeypatch.chdir(tmp_path)
    written(tmp_path, "mine.txt", TEXT)
    return partial(cli, "parse", "--workspace", probed.workspace, "--device", "cpu")


def test_raw_text_comes_out_as_conllu_from_the_best_layer(parse, probed):
    done = parse("2-planar,best", "mine.txt")
    first, second = conllu.parse(done.out)
    assert first.metadata["text"] == TEXT.split("\n")[0]
    assert "".join(t["form"] + " " * (not t["misc"]) for t in first)[:-1] == TEXT.split("\n")[0]
    assert first.to_tree().token["head"] == 0 and len(second) == 2
    best = max(map(probed.record, ("first layer", "linear")), key=lambda record: record["dev"])
    assert f"frz, layer {best['layer']}" in done.notices


def test_tokenised_standard_input_comes_out_as_brackets(parse, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"New York\t(\tsleeps\n")))
    tree = Tree.fromstring(parse("--encoding", "levels", "-", "--tokenised").out)
    assert tree.leaves() == ["New_York", "-LRB-", "sleeps"]


def test_a_treebank_file_scores_as_its_result_and_leaks_no_gold(parse, probed, tmp_path):
    record, gold = probed.record("linear"), probed.cache.sentences("test")
    written(tmp_path, "gold.conllu", format_trees(gold, [s.dependencies for s in gold]))
    for _ in range(2):
        assert not parse(record["name"], "gold.conllu", "--out", "found.conllu").out
    found, scored = (
        [token for sentence in conllu.parse((tmp_path / file).read_text()) for token in sentence]
        for file in ("found.conllu", record["predictions"])
    )
    assert [(t["head"], t["deprel"]) for t in found] == [(t["head"], t["deprel"]) for t in scored]
    assert {(t["upos"], t["xpos"], t["lemma"]) for t in found} == {("_", None, "_")}
    refused = parse(record["name"], "gold.conllu", "--out", "gold.conllu", fails=True)
    assert "is an input" in refused.error


def test_several_results_stand_side_by_side(parse):
    chosen = ("2-planar,best", "--layer", "all", "mine.txt")
    records = json.loads(parse(*chosen, "--json").out)
    assert [(r["sentence"], r["layer"]) for r in records] == [(0, 0), (0, 2), (1, 0), (1, 2)]
    _, heading, cats, _ = parse(*chosen).out.strip().split("\n\n")[1].split("\n")
    assert heading.split() == ["layer", "0", "layer", "2"]
    arcs = [str(r[column][0]) for r in records[2:] for column in ("heads", "relations")]
    assert cats.split() == ["1", "Cats", *arcs]
    both = json.loads(parse("2-planar,best", "--setup", "frz,rnd", "mine.txt", "--json").out)
    assert [record["setup"] for record in both[:2]] == ["frz", "rnd"]


def test_a_page_draws_every_tree_and_text_stays_text(parse, probed, tmp_path, monkeypatch):
    words = ["<script>alert(1)</script>", "&amp;", '"', "\x1b[2J"]
    written(tmp_path, "odd.txt", " ".join(words))
    names = [probed.record(c)["name"] for c in ("linear", "constituents", "tags", "structural")]
    done = parse(
        *names, probed.record("nap")["result"], "odd.txt", "--tokenised", "--out", "t.html"
    )
    page = (tmp_path / "t.html").read_text()
    assert "<script" not in page and "\x1b" not in page + done.out
    drawings = [*map(ElementTree.fromstring, re.findall("<svg.*?</svg>", page))]
    assert len(drawings) == 5
    for svg in drawings[:4]:
        assert [text.text for text in svg if text.get("class") == "word"][:3] == words[:3]
    monkeypatch.setattr(command, "MOST_DRAWINGS", 1)
    assert "at most 1 trees" in parse(names[0], "mine.txt", "--out", "t.html", fails=True).error


def test_a_colleague_parses_with_an_export(parse, cli, probed):
    name = probed.record("linear")["name"]
    cli("results", "export", name, "x.zip", "--workspace", probed.workspace)
    assert "--model" in cli("parse", "x.zip", "mine.txt", fails=True).error
    theirs = cli("parse", "x.zip", "mine.txt", "--model", probed.model, "--device", "cpu")
    assert theirs.out == parse(name, "mine.txt").out


def test_a_notebook_draws_a_list_of_parses(probed):
    parses = synprobe.load_probe(probed.record("lookup")).parse([["a", "<b>"]] * 52)
    html = parses._repr_html_()
    assert html.count("<svg") == 50 and "2 more" in html and "<b>" not in html


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["2-planar", "mine.txt"], "decoder= "),
        (["levels", "--layer", "1", "mine.txt"], "no result fits"),
        (["levels", "--model", "gpt2", "mine.txt"], "cannot read the vectors of gpt2"),
        (["--model", "gpt2", "mine.txt"], "no result fits"),
        (["mine.txt", "mine.txt"], "is no result"),
        (["mine.txt", "x.safetensors"], "give that last"),
        (["levels", "absent.txt"], "cannot read absent.txt"),
    ],
)
def test_slips_are_named(parse, arguments, message):
    assert message in parse(*arguments, fails=True).error
