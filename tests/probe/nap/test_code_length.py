"""The code is complete, and its length is what the network's probabilities say."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from synprobe.probe.nap.code_length import action_spelling_bits, token_spelling_bits
from synprobe.probe.nap.training import Teaching, losses
from synprobe.syntax.transitions import REDUCE, SHIFT, Action
from tests.probe.nap import reference
from tests.probe.nap.test_search import CPU, probe, sentence

KNOWN = (SHIFT, REDUCE, Action("NT", "A", 1), Action("NT", "B", 2))


def test_known_and_unseen_actions_share_no_more_than_all_the_probability():
    labels = ["A", "B", *map("".join, product("CDE", ["", "C", "DD"]))]
    unseen = {Action("NT", label, n) for label in labels for n in range(200)} - {*KNOWN}
    spelled = sum(2 ** -action_spelling_bits([action], KNOWN) for action in unseen)
    assert spelled > 0
    assert 0.999 < spelled + 2 ** -action_spelling_bits([SHIFT], KNOWN) <= 1


def test_every_token_id_has_a_code():
    assert 0.98 < sum(2 ** -token_spelling_bits(token, 100) for token in range(20_000)) <= 1
    assert token_spelling_bits(50_256, 50_000) == 17


class Source:
    def __init__(self, members):
        self.members = members

    def in_order(self):
        return [self.members]


@torch.no_grad()
def test_each_sentence_gets_its_own_bits_and_pays_for_what_was_never_seen():
    network, searcher = probe("left-corner")
    vocabulary = replace(searcher.vocabulary, tokens=(-1, -2, *range(18)))
    known, strange = Action("NT", "A", 1), Action("NT", "Z", 1)
    cases = [
        ([SHIFT, known, SHIFT, SHIFT, REDUCE, SHIFT], [3, 4, 5]),
        ([SHIFT, known, REDUCE, SHIFT], [7]),
        ([SHIFT, known, REDUCE, SHIFT], [999]),
        ([SHIFT, strange, REDUCE, SHIFT], [7]),
    ]
    examples = {n: vocabulary.example(a, np.array(ids)) for n, (a, ids) in enumerate(cases)}
    members = [(n, sentence(len(cases[n][1]))[0]) for n in (2, 0, 3, 1)]
    found = losses(network, Teaching(Source(members), examples), CPU, 3)
    assert found.tokens.tolist() == [3, 1, 1, 1]
    for number, rows in members:
        example = examples[number]
        of_action, of_token = reference.padded_losses(network, [rows], [example])
        nats = of_action * (len(example.actions) - (number == 3)) + of_token * len(example.tokens)
        spelled = [0, 0, 16, 12 + math.log2(3) + 16 + 3][number]
        assert found.bits[number] == pytest.approx(float(nats) / math.log(2) + spelled, abs=0.01)
