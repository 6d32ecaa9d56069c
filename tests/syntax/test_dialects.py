import pytest

from synprobe.syntax.tree_files import format_trees
from tests.support import read, written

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
