"""Phrases from dependency trees, and the head-corner strategy on them."""

from hypothesis import given
from hypothesis import strategies as st

from synprobe.syntax.bracket_files import format_brackets
from synprobe.syntax.conversion import phrases_from_arcs
from synprobe.syntax.token_trees import tree_over_tokens
from synprobe.syntax.transitions import (
    HEAD_CORNER,
    REDUCE,
    SHIFT,
    Action,
    actions_from_tree,
    brackets_from_actions,
)
from synprobe.syntax.trees import Sentence, dependents_of, is_projective
from tests.strategies import dependency_trees
from tests.support import read, written


def converted(folder, *rows):
    lines = (
        f"{number}\t{word}\t_\t{upos}\t{xpos}\t_\t{head}\t{'dep' if head else 'root'}\t_\t_\n"
        for number, (word, upos, xpos, head) in enumerate(rows, start=1)
    )
    return phrases_from_arcs(read(written(folder, "a.conllu", "".join(lines) + "\n")).sentences[0])


def sentence_of(tree):
    return Sentence(words=tuple(f"w{n}" for n in range(len(tree.heads))), dependencies=tree)


def test_a_crossing_arc_is_lifted_and_counted(tmp_path):
    tree, lifted = converted(
        tmp_path,
        ("A", "DET", "_", 2),
        ("hearing", "NOUN", "_", 3),
        ("began", "VERB", "_", 0),
        ("on", "ADP", "_", 5),
        ("it", "PRON", "_", 2),
    )
    assert format_brackets(tree).strip() == (
        "(VERB (NOUN (DET A) (NOUN hearing)) (VERB began) (PRON (ADP on) (PRON it)))"
    )
    assert (tree.heads, lifted) == ((2, 1, 4), 1)


def test_a_lone_word_gets_a_node_and_any_tag_is_a_safe_label(tmp_path):
    assert converted(tmp_path, ("(", "_", "(", 0))[0].brackets == (("-LRB-", 0, 1),)
    assert converted(tmp_path, ("Hi", "_", "_", 0))[0].brackets == (("X", 0, 1),)


@given(dependency_trees())
def test_only_crossing_trees_lose_arcs_and_the_others_can_be_read_back(arcs):
    tree, lifted = phrases_from_arcs(sentence_of(arcs))
    assert (lifted == 0) == is_projective(arcs.heads)
    heads = []
    for leaf in range(len(arcs.heads)):
        nodes = zip(tree.brackets, tree.heads, strict=True)
        above = [head for (_, start, stop), head in nodes if start <= leaf < stop and head != leaf]
        heads.append(above[-1] + 1 if above else 0)
    assert is_projective(heads)
    assert sum(ours != theirs for ours, theirs in zip(heads, arcs.heads, strict=True)) == lifted


@given(dependency_trees(projective=True), st.data())
def test_head_corner_opens_a_node_just_after_its_heads_last_token(arcs, data):
    sizes = [data.draw(st.integers(1, 3)) for _ in arcs.heads]
    spans = [(sum(sizes[:word]), sum(sizes[: word + 1])) for word in range(len(sizes))]
    tree = tree_over_tokens(phrases_from_arcs(sentence_of(arcs))[0], spans, ["t"] * sum(sizes))[0]
    dependents = dependents_of(arcs.heads)

    def oracle(word):
        shifts = [SHIFT] * sizes[word - 1]
        if not dependents[word] and arcs.heads[word - 1]:
            return shifts
        left = [other for other in dependents[word] if other < word]
        n = len(shifts) + sum(1 if dependents[other] else sizes[other - 1] for other in left)
        parts = [oracle(other) for other in dependents[word]]
        parts.insert(len(left), [*shifts, Action("NT", "X", n)])
        return [action for part in parts for action in part] + [REDUCE]

    actions = actions_from_tree(tree, HEAD_CORNER)
    assert actions == [*oracle(dependents[0][0]), SHIFT]
    assert brackets_from_actions(actions, sum(sizes)) == tree.brackets


@given(dependency_trees(), st.data())
def test_head_corner_survives_tokens_that_cover_two_words(arcs, data):
    spans, stop = [], 0
    for _ in arcs.heads:
        start = stop - (stop > 0 and data.draw(st.booleans()))
        stop = start + data.draw(st.integers(1, 2))
        spans.append((start, stop))
    tree = tree_over_tokens(phrases_from_arcs(sentence_of(arcs))[0], spans, ["t"] * stop)[0]
    assert brackets_from_actions(actions_from_tree(tree, HEAD_CORNER), stop) == tree.brackets
