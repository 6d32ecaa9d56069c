from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk import Tree

from synprobe import TreebankSpec, load_treebank
from synprobe.extract.models import ModelSource
from synprobe.extract.text import build_text
from synprobe.extract.tokens import Aligner
from synprobe.syntax.bracket_files import format_brackets
from synprobe.syntax.token_trees import tree_over_tokens
from synprobe.syntax.transitions import (
    REDUCE,
    SHIFT,
    Action,
    Strategy,
    actions_from_tree,
    brackets_from_actions,
    complete_brackets,
    get_strategy,
)
from synprobe.syntax.trees import ConstituentTree
from tests.strategies import constituent_trees
from tests.support import read, shared, written

NAMES = ["top-down", "left-corner", "bottom-up", "left-2-corner", "uniform-0.35", "uniform-0.65"]


@cache
def corpus(name):
    splits = load_treebank(TreebankSpec(path=shared(f"data/{name}"))).splits
    return [sentence for split in splits.values() for sentence in split]


def tree_of(text, folder):
    return read(written(folder, "a.trees", text)).sentences[0].constituents


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("top-down", "S0 NP0 s s r VP0 s r s r s"),
        ("left-corner", "s NP1 s r S1 s VP1 r s r s"),
        ("bottom-up", "s s NP2 r s VP1 r s S3 r s"),
        ("left-2-corner", "s s NP2 r s VP1 r S2 s r s"),
        ("uniform-0.35", "s NP1 s r S1 VP0 s r s r s"),
    ],
)
def test_worked_example(name, expected, tmp_path):
    tree = tree_of("(S (NP (D a) (N b)) (VP (V c)) (. .))", tmp_path)
    short = {SHIFT: "s", REDUCE: "r"}
    actions = actions_from_tree(tree, get_strategy(name))
    assert " ".join(short.get(a, f"{a.label}{a.n}") for a in actions) == expected


def recursive_oracle(node, strategy, depth=0):
    if isinstance(node[0], str):
        return [SHIFT]
    parts = [recursive_oracle(child, strategy, depth + 1) for child in node]
    n = strategy.opens_after(len(node), node.height() - 2, depth)
    parts.insert(n, [Action("NT", node.label(), n)])
    return [action for part in parts for action in part] + [REDUCE]


@given(constituent_trees())
def test_the_oracle_gives_a_strategy_children_height_and_depth(tree):
    strategy = Strategy(
        "mixed", lambda children, height, depth: (height + 2 * depth) % (children + 1)
    )
    actions = actions_from_tree(tree, strategy)
    assert actions == [*recursive_oracle(Tree.fromstring(format_brackets(tree)), strategy), SHIFT]
    assert brackets_from_actions(actions, len(tree.leaves)) == tree.brackets


@pytest.mark.parametrize("treebank", ["gum", "keyaki"])
def test_every_strategy_rebuilds_every_real_tree(treebank):
    trees = [
        tree_over_tokens(s.constituents, [(i, i + 1) for i in range(len(s.words))], s.words)[0]
        for s in corpus(treebank)
    ]
    assert len(trees) > 5900
    for strategy in map(get_strategy, NAMES):
        for tree in trees:
            actions = actions_from_tree(tree, strategy)
            assert brackets_from_actions(actions, len(tree.leaves)) == tree.brackets


@given(st.lists(st.sampled_from([SHIFT, REDUCE, *(Action("NT", "X", n) for n in range(3))])))
def test_any_actions_can_be_completed_to_a_tree(actions):
    brackets = complete_brackets(actions, 3, "S")
    parsed = Tree.fromstring(
        format_brackets(ConstituentTree(("a", "b", "c"), ("T",) * 3, brackets))
    )
    assert parsed.leaves() == ["a", "b", "c"]
    assert brackets_from_actions(actions, 3) in (None, brackets)


@pytest.mark.parametrize(
    ("before", "spans", "pieces", "after", "lost"),
    [
        ("(X (Y A B) (Z C))", [(0, 1), (1, 3), (3, 4)], "A B1 B2 C", "(X (Y A B1 B2) (Z C))", 0),
        ("(X (Y A B) (Z C))", [(0, 1), (0, 1), (1, 2)], "AB C", "(X (Y AB) (Z C))", 0),
        ("(X (Y A) (Z (U B) (V C)))", [(0, 1), (0, 1), (1, 2)], "AB C", "(X AB C)", 4),
        ("(X (Y A) (Z B) (W C))", [(0, 1), (0, 1), (1, 2)], "AB C", "(X AB (W C))", 2),
    ],
    ids=["figure 3 A", "figure 3 B", "figure 3 C", "an untouched sibling stays"],
)
def test_merge_based_alignment(before, spans, pieces, after, lost, tmp_path):
    def tagged(text):
        tree = Tree.fromstring(text, read_leaf=lambda leaf: Tree("T", [leaf]))
        return tree_of(tree.pformat(), tmp_path)

    assert tree_over_tokens(tagged(before), spans, pieces.split()) == (tagged(after), lost)


@pytest.mark.hub
@pytest.mark.parametrize(
    ("model", "natural"), [("gpt2", True), ("xlm-roberta-base", True), ("xlm-roberta-base", False)]
)
def test_alignment_on_keyaki(model, natural):
    """By character spans alone: each bracket covers the text that it covered, and no token more."""
    tokenizer, sentences = ModelSource.resolve(model).tokenizer(), corpus("keyaki")
    texts = [build_text(sentence, natural=natural, unspaced=True) for sentence in sentences]
    split = Aligner(tokenizer, model).tokenise(texts, word_rows=False)
    alignment = split.alignment
    encoded = tokenizer(
        [t.string for t in texts], add_special_tokens=False, return_offsets_mapping=True
    )
    checked = lost = 0
    for number, (sentence, text) in enumerate(zip(sentences, texts, strict=True)):
        offsets = encoded["offset_mapping"][number]
        if len(offsets) != alignment.token_counts[number]:
            continue  # an invisible word was given the unknown token
        spans = alignment.words[alignment.words_of([number])][:, ::2].tolist()
        tree, missing = tree_over_tokens(sentence.constituents, spans, ["x"] * len(offsets))
        wanted = {
            (label, text.string[text.starts[start] : text.stops[stop - 1]].strip())
            for label, start, stop in sentence.constituents.brackets
        }
        for label, start, stop in tree.brackets:
            assert (label, text.string[offsets[start][0] : offsets[stop - 1][1]].strip()) in wanted
        checked, lost = checked + len(tree.brackets), lost + missing
    assert checked > 50_000
    assert (lost > 0) == natural
