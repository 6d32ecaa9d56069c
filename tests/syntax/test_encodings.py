from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk import Tree

from synprobe.syntax.bracket_files import format_brackets
from synprobe.syntax.encodings import ENCODINGS
from synprobe.syntax.trees import DependencyTree, Sentence
from tests.strategies import constituent_trees, dependency_trees

STRUCTURES = {
    "relative": st.one_of(st.just("root"), st.integers(-14, 14).map("{:+d}".format)),
    "2-planar": st.tuples(st.text("<RL>", max_size=4), st.text("[rl]", max_size=3)).map("{}".join),
    "arc-hybrid": st.lists(st.sampled_from(["_LA", "_RA"]), max_size=4).map(
        lambda transitions: "SH" + "".join(transitions)
    ),
    "4-bit": st.text("01", min_size=4, max_size=4),
    "7-bit": st.text("01", min_size=7, max_size=7),
    "hexatagging": st.from_regex("[lr]([LR][<>])?", fullmatch=True),
}


def sentence_of(labels):
    return Sentence(words=tuple(f"w{index}" for index in range(len(labels))))


@pytest.mark.parametrize("name", STRUCTURES)
@given(data=st.data())
def test_any_dependency_labels_decode_to_a_tree(name, data):
    label = st.tuples(STRUCTURES[name], st.sampled_from(["root", "obj", "det"]))
    labels = data.draw(st.lists(label, min_size=1, max_size=12))
    tree, _ = ENCODINGS[name].tree_from_labels(labels, sentence_of(labels))
    assert len(tree.heads) == len(labels)
    assert tree.heads.count(0) == 1
    reached = {0}
    for _ in labels:
        reached |= {word for word, head in enumerate(tree.heads, start=1) if head in reached}
    assert len(reached) == len(labels) + 1


CONSTITUENT_STRUCTURES = {
    "levels": st.one_of(st.just("NONE"), st.integers(-4, 4).map(str)),
    "tetratagging": st.from_regex("[lr][LR]?", fullmatch=True),
}


@pytest.mark.parametrize("name", CONSTITUENT_STRUCTURES)
@given(data=st.data())
def test_any_constituent_labels_decode_to_a_tree(name, data):
    label = st.tuples(
        CONSTITUENT_STRUCTURES[name],
        st.sampled_from(["", "S", "NP~VP"]),
        st.sampled_from(["", "NP", "A~B"]),
    )
    labels = data.draw(st.lists(label, min_size=1, max_size=12))
    sentence = sentence_of(labels)
    tree, _ = ENCODINGS[name].tree_from_labels(labels, sentence)
    assert tuple(Tree.fromstring(format_brackets(tree)).leaves()) == sentence.words
    assert all(label for label, _, _ in tree.brackets)
    for first, second in combinations(tree.brackets, 2):
        assert second.stop <= first.stop or first.stop <= second.start


def round_trip(encoding, tree, sentence=None):
    texts = [encoding.format_label(label) for label in encoding.labels_from_tree(tree)]
    labels = [encoding.parse_label(text) for text in texts]
    return encoding.tree_from_labels(labels, sentence or sentence_of(labels))


@pytest.mark.parametrize("name", STRUCTURES)
@given(dependency_trees(projective=True), st.booleans())
def test_projective_trees_round_trip_with_no_repair(name, tree, factored):
    assert round_trip(ENCODINGS[name].adapted([tree], factored=factored), tree) == (tree, 0)


@given(dependency_trees())
def test_relative_holds_every_tree(tree):
    assert round_trip(ENCODINGS["relative"], tree) == (tree, 0)


@pytest.mark.parametrize("name", CONSTITUENT_STRUCTURES)
@given(constituent_trees())
def test_constituent_encodings_hold_every_tree(name, tree):
    sentence = Sentence(words=tree.leaves, constituents=tree)
    assert round_trip(ENCODINGS[name], tree, sentence) == (tree, 0)


def test_relative_has_one_root_label_when_factored():
    tree = DependencyTree((2, 0), ("det", "root"))
    assert ENCODINGS["relative"].labels_from_tree(tree)[1] == ("-2", "root")
    factored = ENCODINGS["relative"].adapted([tree], factored=True)
    assert factored.labels_from_tree(tree)[1] == ("root", "root")


def test_repairs_are_counted():
    labels = [("+1", "det"), ("-1", "obj"), ("+9", "obj")]
    tree, repairs = ENCODINGS["relative"].tree_from_labels(labels, sentence_of(labels))
    assert (tree, repairs) == (DependencyTree((0, 1, 1), ("root", "obj", "obj")), 2)


def test_a_prediction_deeper_than_the_call_stack_decodes():
    labels = [("1", "S", "")] * 3000 + [("NONE", "", "")]
    tree, _ = ENCODINGS["levels"].tree_from_labels(labels, sentence_of(labels))
    assert format_brackets(tree).count("(S") == 3000
