import random
from collections import Counter
from dataclasses import replace

import pytest

from synprobe.syntax.analyses import analyse
from synprobe.syntax.metrics import evaluate
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.trees import Bracket, DependencyTree
from tests.support import read, shared


def test_displacements_and_relations_by_hand():
    gold = [DependencyTree((2, 0, 2), ("det", "root", "nmod:poss"))] * 10
    gold.append(DependencyTree((0, 1, 1), ("root", "det", "det")))  # its +2 is too rare
    guess = [DependencyTree((3, 0, 2), ("det", "root", "obj"))] * 5 + gold[5:]
    found = analyse("dependencies", gold, guess, "evalb")
    assert found["displacement"] == {
        "-1": {"matched": 5, "gold": 10, "predicted": 5, "F1": pytest.approx(200 / 3)},
        "1": {"matched": 11, "gold": 11, "predicted": 11, "F1": 100},
    }
    assert {name: row["matched"] for name, row in found["relation"].items()} == {
        "det": 7,
        "nmod": 5,
        "obj": 0,
        "root": 11,
    }


@pytest.mark.parametrize("convention", ["evalb", "collins"])
def test_span_lengths_and_categories_add_up_to_the_headline(convention):
    gold, guess = (
        [sentence.constituents for sentence in read(shared(f"golden/gum100.{name}")).sentences]
        for name in ("trees", "const.noisy.decoded.trees")
    )
    totals = evaluate("constituents", gold, guess, convention).headline.rows.sum(axis=0).tolist()
    found = analyse("constituents", gold, guess, convention)
    assert set(found) == {"span_length", "depth", "category"}
    for rows in found.values():
        columns = ("matched", "gold", "predicted")
        assert [sum(row[column] for row in rows.values()) for column in columns] == totals


def test_words_count_at_their_gold_depth():
    gold = DependencyTree((0, 1, 2, 2), ("root", "obj", "det", "amod"))
    guess = DependencyTree((0, 1, 1, 2), ("root", "iobj", "det", "amod"))
    found = analyse("dependencies", [gold], [guess], "evalb")["depth"]
    assert {depth: (row["gold"], row["F1"]) for depth, row in found.items()} == {
        "1": (1, 100),
        "2": (1, 0),
        "3": (2, 50),
    }


def test_bracket_depths_agree_with_counting_the_spans_above():
    chance = random.Random(0)
    for sentence in sample_treebank().splits["test"]:
        gold, words = sentence.constituents, len(sentence.words)
        wrong = [Bracket("X", *sorted(chance.sample(range(words + 1), 2))) for _ in range(4)]
        guess = replace(gold, brackets=(*gold.brackets[::2], *wrong))
        spans = {bracket[1:] for bracket in gold.brackets}
        found = analyse("constituents", [gold], [guess], "evalb")["depth"]
        columns = {"gold": gold.brackets, "predicted": guess.brackets}
        for column, brackets in (columns | {"matched": gold.brackets[::2]}).items():
            depths = Counter(
                str(1 + sum(s <= b.start and b.stop <= e for s, e in spans - {b[1:]}))
                for b in brackets
            )
            assert {key: row[column] for key, row in found.items() if row[column]} == depths
