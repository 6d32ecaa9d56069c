"""Labels and scores of small trees, worked out from the definitions. They need no outside data."""

import pytest

from synprobe import score_files
from synprobe.syntax.encodings import ENCODINGS
from synprobe.syntax.trees import Bracket, ConstituentTree, Sentence
from tests.support import conllu_text, written

PROJECTIVE = (2, 3, 0, 5, 3, 3)  # The dog chased a cat today
CROSSING = (3, 4, 0, 3)
STRUCTURES = [
    ("relative", PROJECTIVE, "+1 +1 -3 +1 -2 -3"),
    ("relative", CROSSING, "+2 +2 -3 -1"),
    ("2-planar", PROJECTIVE, ".{}. <L{}. <L{}. RR{}. <L>{}. >{}."),
    ("2-planar", CROSSING, ".{}. <{}. L{}[ R>{}l"),
    ("arc-hybrid", PROJECTIVE, "SH_LA SH_LA SH SH_LA SH_RA SH_RA_RA"),
    ("4-bit", PROJECTIVE, "0100 0110 1111 0100 1010 1100"),
    ("7-bit", PROJECTIVE, "0010000 0011000 1011100 0010000 1001000 1010000"),
    ("7-bit", CROSSING, "0010000 0110000 1011100 1010010"),
    ("hexatagging", PROJECTIVE, "lL> rL> rL< lR> rL< r"),
]
# (S (NP the dog) (VP chased (NP cats)) today)
BRACKETS = (Bracket("S", 0, 5), Bracket("NP", 0, 2), Bracket("VP", 2, 4), Bracket("NP", 3, 4))
LABELS = {
    "levels": "2@NP -1@S 1@VP -1@S@NP NONE",
    "tetratagging": "lL@NP@ rL@S@ lL@VP@ rR@@NP r@@",
}


def test_every_encoding_is_here():
    assert {name for name, _, _ in STRUCTURES} | LABELS.keys() == ENCODINGS.keys()


@pytest.mark.parametrize(("name", "heads", "structures"), STRUCTURES)
def test_dependency_labels(name, heads, structures):
    encoding, roots = ENCODINGS[name], [head == 0 for head in heads]
    assert encoding.structures_from_heads(heads) == structures.split()
    assert encoding.heads_from_structures(structures.split(), roots) == (list(heads), 0)


@pytest.mark.parametrize(("name", "labels"), LABELS.items())
def test_constituent_labels(name, labels):
    encoding, tree = ENCODINGS[name], ConstituentTree(tuple("abcde"), ("XX",) * 5, BRACKETS)
    assert [*map(encoding.format_label, encoding.labels_from_tree(tree))] == labels.split()
    parsed = [*map(encoding.parse_label, labels.split())]
    assert encoding.tree_from_labels(parsed, Sentence(words=tree.leaves)) == (tree, 0)


def test_attachment_scores(tmp_path):
    """One head and two relations are wrong; a subtype does not count. Of the content words, two
    are right, among four gold and five predicted."""
    gold = conllu_text(PROJECTIVE, relations=["det", "nsubj", "root", "det", "obj", "obl"])
    relations = ["det", "obj", "root", "amod", "obj:lvc", "obl"]
    guess = conllu_text((2, 3, 0, 5, 3, 5), relations=relations)
    found = score_files(written(tmp_path, "a.conllu", gold), written(tmp_path, "b.conllu", guess))
    assert [found["UAS"], found["LAS"], found["CLAS"]] == pytest.approx([500 / 6, 50, 400 / 9])


@pytest.mark.parametrize(("convention", "f1"), [("evalb", 60), ("spmrl", 50), ("collins", 100)])
def test_bracket_scores(convention, f1, tmp_path):
    """They differ in where the full stop hangs and in PRT for ADVP, which only Collins forgives.
    Only SPMRL deletes VROOT."""
    gold = "(VROOT (S (NP (N he)) (VP (V gave) (PRT (RP up))) (. .)))"
    guess = "(VROOT (S (NP (N he)) (VP (V gave) (ADVP (RP up)) (. .))))"
    files = written(tmp_path, "a.trees", gold), written(tmp_path, "b.trees", guess)
    assert score_files(*files, convention=convention)["F1"] == f1
