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


@given(
    st.lists(
        st.tuples(
            st.one_of(st.just("NONE"), st.integers(-4, 4).map(str)),
            st.sampled_from(["", "S", "NP~VP"]),
            st.sampled_from(["", "NP", "A~B"]),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_any_levels_labels_decode_to_a_tree(labels):
    sentence = sentence_of(labels)
    tree, _ = ENCODINGS["levels"].tree_from_labels(labels, sentence)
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


@given(constituent_trees())
def test_levels_holds_every_tree(tree):
    sentence = Sentence(words=tree.leaves, constituents=tree)
    assert round_trip(ENCODINGS["levels"], tree, sentence) == (tree, 0)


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
