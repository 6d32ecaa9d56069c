"""The model reads the words that a treebank's makers meant, and what is left out is counted."""

import pytest

from synprobe import SynprobeError, TreebankSpec, load_treebank, score_files
from synprobe.extract.text import build_text
from synprobe.syntax.differences import split_difference
from synprobe.syntax.surface import unplaced_sentences
from synprobe.syntax.tree_files import format_trees
from tests.support import conllu_text, read, written


def chain(*words):
    return conllu_text(list(range(len(words))), words)


def loaded(folder, name, text, **options):
    return load_treebank(TreebankSpec(test=written(folder, name, text), **options))


def texts(treebank, **options):
    options = {"natural": True, "unspaced": False} | options
    return [build_text(sentence, **options).string for sentence in treebank.splits["test"]]


@pytest.mark.parametrize(
    ("name", "text", "kept", "masked"),
    [
        ("a.conllu", chain("Go") + chain("_", "_") + chain("_") + chain("_", "_"), ["Go"], 3),
        ("a.ptb", "(S (UH ___))(S (NN __) (VB ____) (. .))(S (VB Go))", ["Go"], 2),
        ("a.psd", "( (FRAG (N ⛔⛔)) (ID 1))( (FRAG (N 猫)) (ID 2))", ["猫"], 1),
        ("a.conllu", chain("Go", "on") + chain("_____"), ["Go on", "_____"], 0),
        ("a.ptb", "(X (NFP ___) (NFP __))(S (VB Go) (RB on) (. !))", ["___ __", "Go on !"], 0),
        ("a.conllu", chain("No", "way", "⛔", "⛔"), ["No way ⛔ ⛔"], 0),
    ],
)
def test_masked_sentences_are_left_out_but_real_underscores_stay(
    name, text, kept, masked, tmp_path
):
    treebank = loaded(tmp_path, name, text)
    assert texts(treebank) == kept
    assert (f"Left out {masked} masked sentences." in treebank.notes()) == bool(masked)


def test_a_wholly_masked_treebank_is_refused(tmp_path):
    with pytest.raises(SynprobeError, match="blanked out"):
        loaded(tmp_path, "a.psd", "( (IP-MAT (N ⛔) (VB ⛔⛔)) (ID 1;JP))")


def test_predictions_are_scored_against_a_gold_file_with_masked_sentences(tmp_path):
    gold = written(tmp_path, "gold.conllu", chain("_", "_") + chain("Go", "on"))
    assert score_files(gold, written(tmp_path, "b.conllu", chain("Go", "on")))["LAS"] == 100


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.psd", "( (PP (P in@) (D @em) (N $hoyz) (SYM @)) (ID 1))", "inem hoyz @"),
        ("a.psd", "( (IP-MAT (C 0) (D +te) (N w+ag) (D y=e=)) (ID 1))", "þe wæg ye"),
        (
            "a.psd",
            "( (NP (N A<dash/>lið-a<dash/>lið) (X <at/>x-<at/>x) (X 1<closeparen/>-1<closeparen/>)"
            " (X <numbersign/>-<numbersign/>) (X 5<percent/>-5) (. <ellipsis/>-<ellipsis/>))"
            " (ID 1))",
            "A-lið @x 1) # 5% …",
        ),
        ("a.conll", chain("-LRB-", "1\\/2", "-rsb-", "<percent/>"), "( 1/2 ] %"),
        ("a.conllu", "# text = \\/ (\n" + chain("\\/", "-LRB-"), "\\/ ("),
    ],
)
def test_markup_becomes_the_characters_meant(name, text, expected, tmp_path):
    assert texts(loaded(tmp_path, name, text)) == [expected]


def test_escapes_stay_in_files_and_both_kinds_of_tree_merge_over_them(tmp_path):
    written(tmp_path, "a.conll", chain("-LRB-", "a"))
    written(tmp_path, "a.mrg", "(S (-LRB- -LRB-) (N a))")
    (sentence,) = load_treebank(TreebankSpec(test=tmp_path)).splits["test"]
    assert sentence.words == ("(", "a") and sentence.constituents.leaves == ("-LRB-", "a")
    assert format_trees([sentence], [sentence.dependencies]) == chain("-LRB-", "a")


def test_words_under_a_code_node_are_counted(tmp_path):
    text = (
        "( (CODE (CODE <h>) (NP (N Sögur-saga) (N mínar-minn) (NP *)))) ( (IP-MAT (VB fer-fara)))"
    )
    assert "2 words under CODE nodes" in loaded(tmp_path, "a.psd", text).notes()[0]


LEMMAS, FORMS = "(N orð-orð) " * 20, "(N word) " * 20


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("( (IP-MAT (N a)) (ID 1))", "( (S (NP (-NONE- 0)) (N a)))"),
        (f"( (IP-MAT {LEMMAS}))", f"( (IP-MAT {FORMS}))"),
        (f"( (IP-MAT {LEMMAS} {FORMS}))", "( (IP-MAT (N a)))"),
        ("( (IP-MAT (N ねこ)) (ID 1))", "( (IP-MAT (CODE <p>) (N a)) (ID 2))"),
        ("(S (NP-SBJ *-1) (VP (VB go)))", "(S (N a))"),
    ],
    ids=["traces of two kinds", "lemmas in one file", "lemmas in half", "two corpora", "no family"],
)
def test_unclear_evidence_of_a_dialect_gets_a_question(first, second, tmp_path):
    written(tmp_path, "a.psd", first)
    written(tmp_path, "b.psd", second)
    with pytest.raises(SynprobeError, match=r"which dialect.*a\.psd.*--dialect"):
        load_treebank(tmp_path)
    assert load_treebank(TreebankSpec(path=tmp_path, dialect="keyaki")).dialect == "keyaki"


def token(span, form, misc="_"):
    return f"{span}\t{form}" + "\t_" * 7 + f"\t{misc}\n"


@pytest.mark.parametrize(
    ("head", "words", "expected", "unplaced"),
    [
        (token("1-2", "won't", "SpaceAfter=No"), ["wo", "n't", "!"], "won't!", 0),
        ("# text = Yes,  we can.\n", ["Yes", ",", "we", "can", "."], "Yes, we can.", 0),
        ("# text = del mar\n" + token("1-2", "del"), ["de", "el", "mar"], "de el mar", 1),
        (token("1-2", "du") + token("3-4", "it's"), ["de", "le", "it", "'s"], "de le it's", 1),
        ("# text = Something else\n", ["Go", "on"], "Go on", 1),
    ],
)
def test_natural_spacing_gives_the_surface_text(head, words, expected, unplaced, tmp_path):
    treebank = loaded(tmp_path, "a.conllu", head + chain(*words))
    (sentence,) = treebank.splits["test"]
    text = build_text(sentence, natural=True, unspaced=False)
    assert text.string == expected
    assert [text.string[a:b] for a, b in zip(text.starts, text.stops, strict=True)] == words
    assert unplaced_sentences([sentence]) == unplaced


def test_the_spacing_of_older_caches_can_be_made_again(tmp_path):
    head = token("1-2", "won't", "SpaceAfter=No")
    treebank = loaded(tmp_path, "a.conllu", head + chain("wo", "n't", "!"))
    assert texts(treebank, surface=False) == ["wo n't!"]


def test_a_file_that_marks_no_spaces_follows_its_script(tmp_path):
    assert texts(loaded(tmp_path, "a.conll", chain("开发", "浦东")), unspaced=True) == ["开发浦东"]


def test_a_difference_is_located(tmp_path):
    def sentences(text):
        return read(written(tmp_path, "a.conllu", chain("Go") + text)).sentences

    ours = sentences(chain("Snow", "melts"))
    for other, expected in (
        (chain("Snow", "melted"), "in sentence 2, word 2 is 'melts', not 'melted'"),
        (conllu_text([2, 0], ["Snow", "melts"]), "sentence 2 ('Snow melts') differs in its heads"),
        ("", "it has 2 sentences, not 1"),
    ):
        assert split_difference(ours, sentences(other)).startswith(expected)
    assert split_difference(ours, ours) is None
    gold = written(tmp_path, "gold.conllu", chain("Snow", "melts"))
    with pytest.raises(SynprobeError, match="word 2 is 'melted', not 'melts'"):
        score_files(gold, written(tmp_path, "b.conllu", chain("Snow", "melted")))
