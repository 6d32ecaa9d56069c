import pytest

from synprobe import TreebankSpec, load_treebank, score_files
from synprobe.syntax.tree_files import format_trees
from tests.support import read, written

ICEPAHC = (
    "( (IP-MAT (CODE VS:1) (NP-SBJ (N-N mað$-maður) (D-N $urinn-hinn)) (WNP-1 0)\n"
    "  (NPR Suður-Afríku-suður-afríka) (, ---)) (ID 1150.FIRST,.1))"
)
CASES = {
    "ptb": (
        "ptb",
        "( (S (NP-SBJ-1 (-NONE- *)) (VP=2 (VB go) (ADVP|PRT (RB up)) (-LRB- -LRB-))) )",
        "(S (VP (VB go) (ADVP (RB up)) (-LRB- -LRB-)))",
    ),
    "ptb, two tops": (
        "ptb",
        "( (NP (NN a)) (NP (-NONE- 0)) (. .) )",
        "(TOP (NP (NN a)) (. .))",
    ),
    "keyaki": (
        "keyaki",
        "( (multi-sentence (IP-MAT;{A} (NP-SBJ *pro*) (PP=1 (N 猫) (P *が*)) (VB 鳴く)))"
        "\n (ID 1;JP))"
        "( (IP-MAT (NP-SBJ *)) (ID 2;JP))( (FRAG (N 猫)) (FRAG{B} (N 犬)) (ID 3;JP))",
        "(multi-sentence (IP (PP (N 猫)) (VB 鳴く)))\n(TOP (FRAG (N 猫)) (FRAG (N 犬)))",
    ),
    "a top node that looks like a wrapper": (
        "gum",
        "(TOP (TOP (N a)))",
        "(TOP (TOP (N a)))",
    ),
    "ctb": (
        "ctb",
        "<DOC>\n<HEADLINE> 新闻 (一) </HEADLINE>\n<S ID=1>\n( (IP-HLN (NP-SBJ (-NONE- *pro*))\n"
        "  (VP (VV 开发)) (PU 。)) )\n</S>\n</DOC>\n",
        "(IP (VP (VV 开发)) (PU 。))",
    ),
    "spmrl": (
        "spmrl",
        "( (S (NP-SB##case=nom|x=-## (NN-NK##lem=e-mail|case=nom## E-Mail)) ($.##lem=.|_## .)))",
        "(S (NP (NN-NK E-Mail)) ($. .))",
    ),
    "penn-historical": (
        "penn-historical",
        "( (CODE <P_1>))\n( (IP-MAT (CP-THT=1 (C 0) (IP-SUB (NP-SBJ *con*) (VBD sit-in))) (. .))"
        " (ID CMKEMPE,1.1))",
        "(IP (CP (IP (VBD sit-in))) (. .))",
    ),
    "icepahc": (
        "icepahc",
        ICEPAHC,
        "(IP (NP (N-N mað$-maður) (D-N $urinn-hinn)) (NPR Suður-Afríku-suður-afríka) (, ---))",
    ),
    "icepahc without IDs": (
        "icepahc",
        "( (IP-MAT (NP-SBJ *exp*) (VBDI snjóaði-snjóa) (CODE <P>) (. .-.)))",
        "(IP (VBDI snjóaði-snjóa) (. .-.))",
    ),
    "penn-historical without IDs": (
        "penn-historical",
        "( (VERSION (FORMAT old)))\n( (CP-THT (C 0) (IP-SUB (NP-SBJ *T*-1) (VBD came))))",
        "(CP (IP (VBD came)))",
    ),
    "keyaki without IDs": (
        "keyaki",
        "( (IP-MAT (NP-SBJ *pro*) (NUM 0) (VB 鳴く)))",
        "(IP (NUM 0) (VB 鳴く))",
    ),
    "switchboard": (
        "switchboard",
        "*x*x*x*\n*x*  Copyright (C) 1995  *x*\n( (CODE (SYM SpeakerB2) (. .) ))\n"
        "( (S (EDITED (RM (-DFL- \\[)) (PRP I) (IP (-DFL- \\+))) (VP (VBP see)) (-DFL- E_S) ))",
        "(S (EDITED (PRP I)) (VP (VBP see)))",
    ),
    "gum": (
        "gum",
        "(ROOT (NP-SBJ (SYM *) (CD 0)))\n(ROOT (VB Go))",
        "(NP (SYM *) (CD 0))\n(VB Go)",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_dialect_is_found_and_normalised(case, tmp_path):
    dialect, raw, expected = CASES[case]
    file = read(written(tmp_path, "a.mrg", raw))
    text = format_trees(file.sentences, [sentence.constituents for sentence in file.sentences])
    assert (file.dialect, text) == (dialect, expected + "\n")


def test_removals_are_counted_and_the_dialect_can_be_overridden(tmp_path):
    path = written(tmp_path, "a.mrg", "(S (NP (-NONE- *)) (VB go))\n(S (-NONE- *))")
    assert read(path).removed == {
        "-NONE- nodes": 2,
        "phrases left empty": 2,
        "trees with no word": 1,
    }
    assert read(path, dialect="gum").sentences[0].words == ("*", "go")


def test_the_model_reads_forms_without_lemmas_or_split_marks(tmp_path):
    (sentence,) = read(written(tmp_path, "a.psd", ICEPAHC)).sentences
    assert sentence.words == ("mað", "urinn", "Suður-Afríku", "-")
    assert sentence.space_after == (False, True, True, True)


@pytest.mark.parametrize("case", CASES)
def test_a_raw_file_scores_100_against_its_normal_form(case, tmp_path):
    _, raw, normal = CASES[case]
    scores = score_files(written(tmp_path, "a.mrg", raw), written(tmp_path, "b.trees", normal))
    assert scores["F1"] == 100


def words_by_split(folder, **fields):
    splits = load_treebank(TreebankSpec(path=folder, **fields)).splits
    return {name: [sentence.words[0] for sentence in split] for name, split in splits.items()}


def test_ptb_has_its_standard_sections(tmp_path):
    for section in ("00", "01", "02", "21", "22", "23", "24"):
        written(tmp_path, f"wsj/{section}/wsj_{section}01.mrg", f"( (S (CD {section})) )")
    assert words_by_split(tmp_path) == {"train": ["02", "21"], "dev": ["22"], "test": ["23"]}
    assert "Left out 3 file" in load_treebank(tmp_path).notes()[-1]


def test_spmrl_folders_without_the_repeated_train5k(tmp_path):
    for split in ("train", "train5k", "dev", "test"):
        written(tmp_path, f"{split}/{split}.German.gold.ptb", f"(VROOT (NN##lem=a## {split}))")
    assert words_by_split(tmp_path) == {"train": ["train"], "dev": ["dev"], "test": ["test"]}


def test_ctb_files_in_gb18030(tmp_path):
    for split in ("train", "dev", "test"):
        written(tmp_path, f"{split}/chtb_001.fid", CASES["ctb"][1].encode("gb18030"))
    assert words_by_split(tmp_path, charset="gb18030")["dev"] == ["开发"]


@pytest.mark.parametrize(
    ("convention", "recall"), [("evalb", 25), ("spmrl", 100 / 3), ("collins", 100)]
)
def test_conventions(convention, recall, tmp_path):
    gold = "(TOP (X (A a)) (PRT (B b) (PU ,)) (VP (C c) (. .)))"
    guess = "(TOP (X (A a)) (ADVP (B b)) (PU ,) (VP (C c)) (. .))"
    guess = guess if convention != "evalb" else guess.replace("TOP", "S")
    paths = written(tmp_path, "a.trees", gold), written(tmp_path, "b.trees", guess)
    assert score_files(*paths, convention=convention)["recall"] == pytest.approx(recall)
