"""Other layouts of columns, faulty sentences, and the commands' outputs."""

import json
import os

import pytest

from synprobe import (
    SynprobeError,
    TreebankSpec,
    decode_labels,
    encode_trees,
    load_treebank,
    score_files,
)
from synprobe.syntax.tags import tags_of
from synprobe.syntax.tree_files import format_trees
from tests.support import conllu_text, read, written

LAYOUTS = {
    "reordered": "# global.columns = ID LEMMA FORM XPOS UPOS FEATS DEPREL HEAD DEPS MISC\n"
    "1 cat Cats N _ _ SBJ 2 _ _\n2 nap napped V _ _ ROOT 0 _ _",
    "wider": "# global.columns = ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC A:B\n"
    "1 Cats cat _ N _ 2 SBJ _ _ *\n2 napped nap _ V _ 0 ROOT _ _ *",
    "no IDs": "# global.columns = FORM LEMMA XPOS HEAD DEPREL\n"
    "Cats cat N 2 SBJ\nnapped nap V 0 ROOT",
    "CoNLL-X of 8": "1 Cats cat _ N _ 2 SBJ\n2 napped nap _ V _ 0 ROOT",
    "CoNLL 2009": "1 Cats cat x N X _ _ 2 0 SBJ X _ _ A0\n"
    "2 napped nap x V X _ _ 0 1 ROOT X Y nap.01 _",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_of_columns_gives_the_same_conllu(layout, tmp_path):
    lines = [x if x[0] == "#" else x.replace(" ", "\t") for x in LAYOUTS[layout].split("\n")]
    rows = [line for line in lines if line[0] != "#"]
    text = "\n".join([*lines, "", *rows])
    first, second = read(written(tmp_path, "a.conll", text)).sentences
    assert first == second and tags_of(first, "xpos") == ["N", "V"]
    expected = "1 Cats cat _ N _ 2 SBJ _ _\n2 napped nap _ V _ 0 ROOT _ _\n\n"
    assert format_trees([first], [first.dependencies]) == expected.replace(" ", "\t")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.conll", "Cats\tN\t0\tROOT", "1: .*found 4.*CoNLL 2009.*global.columns"),
        ("a.conll", "1.0\ta\t_\t_\t_\t_\t0.0\troot", "1: the 'id' column holds '1.0'"),
        ("a.conll", conllu_text([2, 0]).replace("\n", "\n\n"), "1: .*blank line cut it short"),
        ("a.conll", "1 a _ _ _ _ 0 root _ _", "1: .*spaces do not part columns"),
        ("a.conllu", "# global.columns = ID FORM\n1\ta", "1: .*must name one HEAD"),
        ("a.conllu", conllu_text([0, 1], None, ["root", "nmod poss"]), "2: .*'nmod poss'.*space"),
        ("a.mrg", "(S\n (N a)\n (NNP San Jose))", r"3: \(NNP San Jose\) has several words"),
        ("a.mrg", "(S\n (N (kucing))\n (V (tidur)))", r"2: \(kucing\).*no brackets of its own"),
        ("a.mrg", "(S (N a) (-LRB- ())", "1: .*write -LRB-"),
        ("a.mrg", "(S (VP (V 0=Is) (A 2=wet)) (N 1=it))", "1: .*discbracket"),
        ("a.psd", "( (IP-MAT (N a<snowman/>-a)) (ID 1))", "1: <snowman/> names a character"),
    ],
)
def test_a_refusal_gives_the_cause_and_the_line(name, text, message, tmp_path):
    with pytest.raises(SynprobeError, match=f"{name}:{message}"):
        read(written(tmp_path, name, text))


GOOD_ARCS, GOOD_PHRASES = conllu_text([0, 1], "ab"), "( (S (N a)\n  (V b)))\n"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.conll", GOOD_ARCS, conllu_text([0, 0])),
        ("a.conll", GOOD_ARCS, conllu_text([0, 3, 2])),
        ("a.conll", GOOD_ARCS, "1\tshort\n\n"),
        ("a.mrg", GOOD_PHRASES, "( (S (N x y)))\n"),
        ("a.mrg", GOOD_PHRASES, "( (S (N x)\n  (V y))\n"),
        ("a.mrg", GOOD_PHRASES, "( (S (N x)))\n  (V y)))\n"),
    ],
)
def test_faulty_sentences_stop_the_run_or_are_skipped_and_counted(name, good, bad, tmp_path):
    path = written(tmp_path, name, good + bad + good + bad + good)
    with pytest.raises(SynprobeError, match=r"--skip-faulty .*\(2 of 5\)"):
        load_treebank(path)
    treebank = load_treebank(TreebankSpec(test=path, skip_faulty=True))
    assert [sentence.words for sentence in treebank.splits["test"]] == [("a", "b")] * 3
    assert "Left out 2 faulty sentences." in treebank.notes()


def test_phrases_at_the_margin_are_never_taken_for_trees(tmp_path):
    path = written(tmp_path, "a.mrg", "(S\n(NP (N a))\n(VP (V b))\n(PP (P c))\n(NP (N d))\n")
    with pytest.raises(SynprobeError, match="lacks 1 closing"):
        load_treebank(TreebankSpec(test=path, skip_faulty=True))


def test_a_skipped_sentence_takes_its_other_tree_with_it(tmp_path):
    written(tmp_path, "a.conll", conllu_text([0, 0], "xy") + GOOD_ARCS)
    written(tmp_path, "a.mrg", "(S (N x) (V y))\n" + GOOD_PHRASES)
    (sentence,) = load_treebank(TreebankSpec(test=tmp_path, skip_faulty=True)).splits["test"]
    assert sentence.words == sentence.constituents.leaves == ("a", "b")


def test_skipping_never_excuses_a_faulty_prediction(tmp_path):
    sound = written(tmp_path, "a.conllu", GOOD_ARCS * 2)
    faulty = written(tmp_path, "b.conllu", conllu_text([0, 0], "ab") + GOOD_ARCS)
    assert score_files(faulty, sound, skip_faulty=True)["LAS"] == 100
    with pytest.raises(SynprobeError, match="a second root"):
        score_files(sound, faulty, skip_faulty=True)
    gold = written(tmp_path, "a.mrg", GOOD_PHRASES * 2)
    guess = written(tmp_path, "b.mrg", "(S a (V b))\n" + GOOD_PHRASES)
    assert score_files(gold, guess, skip_faulty=True)["recall"] == 50


@pytest.mark.parametrize("row", ["{}\t{}", '"{}"\t"{}"', " {} \t {} ", "{}\tNOUN\t{}"])
def test_label_files_as_other_tools_save_them(row, tmp_path):
    gold = written(tmp_path, "a.conllu", GOOD_ARCS)
    rows = [line.split("\t") for line in encode_trees(gold).strip().split("\n")]
    labels = written(tmp_path, "a.tsv", "\r\n".join(row.format(*cells) for cells in rows))
    assert decode_labels(labels, "2-planar") == GOOD_ARCS


def test_info_shows_a_test_only_treebank_and_what_was_skipped(cli, tmp_path):
    path = written(tmp_path, "a.conllu", conllu_text([0, 0]) + GOOD_ARCS)
    arguments = ("treebank", "info", "--test", path, "--skip-faulty")
    assert json.loads(cli(*arguments, "--json").out)["left_out"] == {"faulty sentences": 1}
    assert "2-planar ceiling" in cli(*arguments).out


def test_encode_and_decode_replace_nothing_of_the_users(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    trees, notes = written(tmp_path, "a.conllu", GOOD_ARCS), written(tmp_path, "notes.txt", "mine")
    labels, link = tmp_path / "labels.tsv", tmp_path / "link"
    link.symlink_to(labels)
    for out in (labels, labels, link):
        cli("treebank", "encode", trees, "--out", out)
    assert link.is_symlink()
    os.link(trees, tmp_path / "same.conllu")
    decode = ("treebank", "decode", labels, "--encoding", "2-planar", "--gold", trees)
    before = {path: path.read_text() for path in (trees, notes, labels)}
    for out in (trees, tmp_path / "same.conllu", notes, tmp_path):
        cli("treebank", "encode", trees, "--out", out, fails=True)
    for out in before:
        cli(*decode, "--out", out, fails=True)
    assert {path: path.read_text() for path in before} == before
    cli(*decode, "--out", notes, "--force")
    assert notes.read_text() == GOOD_ARCS
