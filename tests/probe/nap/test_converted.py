"""NAP on dependency treebanks."""

import json
import shutil

import pytest

from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tree_files import format_trees
from tests.support import written

BRIEF = ("--epochs", 1, "--beam", 2, "--score", "joint", "--setup", "frz")
CROSSING = "".join(
    f"{number}\t{word}\t_\t{tag}\t_\t_\t{head}\t{'dep' if head else 'root'}\t_\t_\n"
    for number, (word, tag, head) in enumerate(
        [("dog", "NOUN", 2), ("left", "VERB", 0), ("that", "PRON", 4), ("slept", "VERB", 1)], 1
    )
)


@pytest.fixture(scope="module")
def caches(small_cache, tmp_path_factory):
    found = {}
    for kind, suffix, extra in (("dependencies", "conllu", CROSSING), ("constituents", "ptb", "")):
        folder = tmp_path_factory.mktemp(kind)
        for split, sentences in sample_treebank().splits.items():
            text = format_trees(sentences[:9], [s.tree(kind) for s in sentences[:9]])
            written(folder, f"{split}.{suffix}", text + extra + "\n")
        found[kind] = small_cache("gpt2", folder)
    return found


def test_trees_are_converted_and_labelled_and_lifted_arcs_counted(nap, cli, caches):
    found = nap("--probe", "nap", *BRIEF, cache=caches["dependencies"])
    assert [r["strategy"] for r in found] == ["top-down", "left-corner", "bottom-up", "head-corner"]
    assert len({record["gold"] for record in found}) == 1
    for record in found:
        assert all("converted trees" in record[key] for key in ("title", "metric"))
        rate = record["diagnostics"]["lifted_arc_rate"]
        assert rate == pytest.approx(100 / record["sample"]["words"]["test"])
        assert record["diagnostics"]["failure_rate"] == 0
    scored = json.loads(cli("score", record["gold"], record["predictions"], "--json").out)
    assert scored["F1"] == pytest.approx(record["test"])
    shown = nap("--probe", "nap", *BRIEF, cache=caches["dependencies"], as_json=False).out
    assert shown.count("converted trees") == 2 and shown.count("\nhead-corner") == 2


def test_head_corner_needs_heads_and_takes_its_rivals_along(nap, caches):
    asked = ("--strategy", "top-down,head-corner", *BRIEF)
    refusal = nap(*asked, cache=caches["constituents"], as_json=False, fails=True).error
    assert "head-corner needs heads" in refusal
    assert [record["settings"]["converted"] for record in nap(*asked)] == [True, True]


def test_a_cache_with_real_constituents_is_chosen_before_one_to_convert(
    nap, cli, caches, workspace
):
    for cache in caches.values():
        shutil.copytree(cache.path, workspace / "caches" / cache.path.name)
    for strategy, kind in (("top-down", "constituents"), ("head-corner", "dependencies")):
        (record,) = json.loads(cli("probe", "--strategy", strategy, *BRIEF, "--json").out)
        assert record["cache"] == caches[kind].manifest.identity
