"""Files as people really save them, and files that are wrong."""

import pytest

from synprobe.errors import SynprobeError
from synprobe.specs.treebank import MAX_SENTENCE_WORDS, MAX_TREE_DEPTH
from synprobe.syntax.tree_files import format_trees
from tests.support import conllu_text, read, written

CONLLU = conllu_text([2, 0], ["Mae", "tŷ"]) + conllu_text([0, 1, 1])
BRACKETS = "(S (NP (NN tŷ))\n   (VP (VBZ is)))\n\n(NP (DT a) (NN b))\n\n"
SAVINGS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final blank line": str.rstrip,
    "doubled blank lines": lambda text: "\n" + text.replace("\n\n", "\n\n\n\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "joined with cat": lambda text: text.replace("\n\n", "\n\n\ufeff", 1),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(("name", "text"), [("a.conllu", CONLLU), ("a.mrg", BRACKETS)])
def test_ordinary_savings_change_nothing(saving, name, text, tmp_path):
    clean = read(written(tmp_path, name, text)).sentences
    assert len(clean) == 2
    assert read(written(tmp_path, name, SAVINGS[saving](text))).sentences == clean


@pytest.mark.parametrize(("text", "kind"), [(CONLLU, "dependencies"), (BRACKETS, "constituents")])
def test_kind_comes_from_content_without_a_known_suffix(text, kind, tmp_path):
    assert read(written(tmp_path, "trees.txt", text)).kind == kind


def test_other_character_sets_are_named_and_never_guessed(tmp_path):
    path = written(tmp_path, "a.mrg", "(S (N a))\n(S (N 中))\n".encode("gb18030"))
    with pytest.raises(SynprobeError, match=r"a\.mrg:2: .*--charset"):
        read(path)
    assert read(path, charset="gb18030").sentences[1].words == ("中",)
    with pytest.raises(SynprobeError, match="--charset klingon"):
        read(path, charset="klingon")


def test_odd_forms_are_words(tmp_path):
    words = ["#", "_", '"', "ROOT", "-BOS-", "4 500", "a  b", "\xa0", "\u3000", "\u2028", "\x85"]
    path = written(tmp_path, "a.conllu", conllu_text(list(range(len(words))), words))
    assert read(path).sentences[0].words == tuple(words)


def test_a_padded_form_is_the_word_alone(tmp_path):
    path = written(tmp_path, "a.conllu", conllu_text([0, 1], [" go ", " "]))
    assert read(path).sentences[0].words == ("go", " ")


def test_ranges_and_empty_nodes_are_no_words_but_are_written_back(tmp_path):
    rows = [
        "# text = iddo.",
        "0.1\tx\t_\t_\t_\t_\t_\t_\t_\t_",
        "1-2\tiddo\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No",
        "1\ti\t_\t_\t_\t_\t2\tcase\t_\t_",
        "2\te\t_\t_\t_\t_\t0\troot\t_\t_",
        "2.1\ty\t_\t_\t_\t_\t_\t_\t_\t_",
        "3\t.\t_\t_\t_\t_\t2\tpunct\t_\t_",
    ]
    text = "\n".join(rows) + "\n\n"
    (sentence,) = read(written(tmp_path, "a.conllu", text)).sentences
    assert sentence.words == ("i", "e", ".")
    assert sentence.space_after == (True, False, True)
    assert format_trees([sentence], [sentence.dependencies]) == text


def test_conll_x(tmp_path):
    text = "1\ta\t_\tD\tD\t_\t2\tNMOD\t2\tNMOD\n2\tb\t_\tN\tN\t_\t0\tROOT\t0\tROOT\n"
    (sentence,) = read(written(tmp_path, "a.conll", text)).sentences
    assert sentence.dependencies.relations == ("NMOD", "ROOT")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (conllu_text([0, 3, 2]), "4: the heads form a cycle"),
        (conllu_text([0, 7]), "4: head 7 is outside"),
        (conllu_text([0, -1]), "4: head -1 is outside"),
        (conllu_text([0, "_"]), "4: this word has no head"),
        (conllu_text([0, "x"]), "4: .*'head'"),
        (conllu_text([0, 0]), "4: a second root"),
        (conllu_text([0, 1], ["a", ""]), "4: the FORM column is empty"),
        (conllu_text([0], ["a" * 100_001]), "3: .*characters is past the limit"),
        ("1\ta\t_\t_\n", "3: expected 10 tab-separated columns, found 4"),
        (conllu_text([0]).strip() + "\n" + conllu_text([0]), "4: .*blank line missing"),
        (conllu_text([0] + [1] * MAX_SENTENCE_WORDS), "3: .*past the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_conllu_names_file_and_line(bad, message, tmp_path):
    with pytest.raises(SynprobeError, match=rf"a\.conllu:{message}"):
        read(written(tmp_path, "a.conllu", conllu_text([0]) + bad))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("(S (N a)\n(S (N b))", "3: .*lacks 1 closing"),
        ("(S (N a)))", "3: .*closes nothing"),
        ("\nstray (S (N a))", "4: text outside any tree"),
        ("(S (N a))\n\ntrailing", "5: text outside any tree"),
        ("(S a (N b))", "3: .*mixes words and phrases"),
        ("(S (N a) (NP))", "3: .*no word or phrase"),
        ("(S (N a) ((N b)))", "3: .*no label"),
        ("(S " * MAX_TREE_DEPTH + "(N a)" + ")" * MAX_TREE_DEPTH, "3: .*nested past the limit"),
        ("(S" + " (N a)" * (MAX_SENTENCE_WORDS + 1) + ")", "3: .*words is past the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_brackets_name_file_and_line(bad, message, tmp_path):
    with pytest.raises(SynprobeError, match=rf"a\.mrg:{message}"):
        read(written(tmp_path, "a.mrg", "(S\n (N a))\n" + bad))


def test_the_deepest_allowed_tree_reads(tmp_path):
    text = "(S " * (MAX_TREE_DEPTH - 1) + "(N a)" + ")" * (MAX_TREE_DEPTH - 1)
    (sentence,) = read(written(tmp_path, "a.mrg", text)).sentences
    assert len(sentence.constituents.brackets) == MAX_TREE_DEPTH - 1


def test_unicode_spaces_are_leaves_and_brackets_are_unescaped_for_the_model(tmp_path):
    text = "(S (N 4\xa0500) (PU \u3000) (-LRB- -LRB-) (N friend-LRB-s-RRB-) (CD 1\\/2))\n"
    (sentence,) = read(written(tmp_path, "a.mrg", text)).sentences
    assert sentence.words == ("4\xa0500", "\u3000", "(", "friend(s)", "1/2")
    assert format_trees([sentence], [sentence.constituents]) == text
