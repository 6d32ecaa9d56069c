"""Every real treebank reads, and round-trips at the ceiling that docs/treebanks.md states."""

import re
from pathlib import Path

import pytest

from synprobe import TreebankSpec, load_treebank
from synprobe.syntax.encodings import ENCODINGS
from synprobe.syntax.metrics import evaluate
from tests.support import shared

PAGE = Path(__file__).parents[2] / "docs/treebanks.md"
STATED = re.findall(r"(?m)^\| `(\S+)` \| ([\d,]+) \|(.*)\|$", PAGE.read_text())


def test_the_page_lists_every_treebank():
    folders = [
        *shared("data/ud-2.9").iterdir(),
        *(shared(f"data/{name}") for name in ("gum", "craft", "keyaki")),
    ]
    assert {name for name, _, _ in STATED} == {folder.name for folder in folders}


@pytest.mark.parametrize(("name", "count", "cells"), STATED, ids=[row[0] for row in STATED])
def test_ceilings(name, count, cells):
    folder = shared(f"data/ud-2.9/{name}" if name.startswith("UD_") else f"data/{name}")
    treebank = load_treebank(TreebankSpec(path=folder))
    sentences = [sentence for split in treebank.splits.values() for sentence in split]
    assert f"{len(sentences):,}" == count
    for encoding, cell in zip(ENCODINGS.values(), cells.split("|"), strict=True):
        assert (encoding.kind in treebank.kinds) == bool(cell.strip())
        if cell.strip():
            gold = [sentence.tree(encoding.kind) for sentence in sentences]
            decoded = [
                encoding.tree_from_labels(encoding.labels_from_tree(tree), sentence)[0]
                for tree, sentence in zip(gold, sentences, strict=True)
            ]
            assert (
                f"{evaluate(encoding.kind, gold, decoded, 'evalb').headline.f1:.2f}" == cell.strip()
            )
