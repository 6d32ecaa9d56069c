"""Selecting, listing and deleting results."""

import json
import shutil
from pathlib import Path

import pytest

from synprobe import SynprobeError, load_results
from synprobe.store.given_names import GivenName
from synprobe.store.model_folders import folder_digest
from synprobe.store.result_descriptions import labelled
from synprobe.store.result_selection import find_result
from synprobe.store.workspace import Workspace
from synprobe.syntax.loading import source_digest
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tree_files import format_trees
from tests.report.built import store_result
from tests.support import written


def treebank_text(sentences):
    return format_trees(sentences, [sentence.dependencies for sentence in sentences])


@pytest.fixture
def namesakes(workspace, tmp_path, monkeypatch):
    """A result for runA/checkpoint-500 on en/data, and one for runB/checkpoint-500 on cy/data."""
    monkeypatch.chdir(tmp_path)
    records = []
    for number, (run, language) in enumerate([("runA", "en"), ("runB", "cy")]):
        model = written(tmp_path, f"{run}/checkpoint-500/config.json", run).parent
        text = treebank_text(sample_treebank().splits["dev"][number:])
        treebank = written(tmp_path, f"{language}/data/all.conllu", text).parent
        known = {"model": folder_digest(model), "treebank": source_digest(treebank)}
        for kind, path in (("model", model), ("treebank", treebank)):
            entry = GivenName(kind=kind, content=known[kind], name=path.name, given=str(path))
            Workspace(workspace).names.add(entry)
        fields = {"revision": known["model"], "treebank_source": known["treebank"]}
        records.append(
            store_result(workspace, cache=run, model=model.name, treebank="data", **fields)
        )
    return records


def listed(cli, *options):
    return [record["name"] for record in json.loads(cli("results", "--json", *options).out)]


def test_a_path_selects_by_content(namesakes, cli):
    first, second = ([record["name"]] for record in namesakes)
    shutil.copytree("runB/checkpoint-500", "copy")
    assert listed(cli, "--model", "runA/checkpoint-500") == first
    assert listed(cli, "--model", "copy") == listed(cli, "--treebank", "cy/data") == second
    shutil.rmtree("runA")
    assert listed(cli, "--model", "runA/checkpoint-500") == first
    Path("cy/data/all.conllu").write_text(treebank_text(sample_treebank().splits["test"]))
    for command in ("results", "report"):
        for option in (("--model", "otherorg/checkpoint-500"), ("--treebank", "cy/data")):
            assert "no result fits" in cli(command, *option, fails=True).error


def test_names_that_clash_are_told_apart_in_words(namesakes, cli, tmp_path):
    shown = cli("results").out
    assert "runA/checkpoint-500  en/data" in shown and "runB/checkpoint-500  cy/data" in shown
    assert str(tmp_path) not in shown
    error = cli("results", "rm", "--model", "checkpoint-500", fails=True).error
    assert "model= runB/checkpoint-500 | runA/checkpoint-500" in error


def test_a_result_without_a_source_is_known_by_its_gold_trees(workspace, tmp_path):
    store_result(workspace, treebank_source=None)
    for split, found in (("test", 1), ("dev", 0)):
        path = written(tmp_path, "trees.conllu", treebank_text(sample_treebank().splits[split]))
        assert len(load_results(treebank=path)) == found


@pytest.fixture
def grid(workspace):
    for layer, right in ((10, 50), (2, 70), (1, 60)):
        for setup in ("rnd", "frz"):
            store_result(workspace, right, setup=setup, layer=layer, kept=f"{setup}.safetensors")
    store_result(workspace, setup="lookup")


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({}, "frz1 frz2 frz10 rnd1 rnd2 rnd10 lookupNone"),
        ({"layer": 1}, "frz1 rnd1"),
        ({"layer": "2-last", "setup": "rnd"}, "rnd2 rnd10"),
        ({"layer": [1, "last"], "setup": ["frz", "lookup"]}, "frz1 frz10"),
        ({"layer": "best"}, "frz2 rnd2"),
        ({"name": "toy-frz-layer1"}, "frz1"),
        ({"setup": "lookup", "pool": "first", "train_sentences": "none"}, "lookupNone"),
        ({"probe": "other"}, ""),
    ],
)
def test_selections(selection, expected, grid):
    assert " ".join(f"{r['setup']}{r['layer']}" for r in load_results(**selection)) == expected


def test_one_result_is_found_without_a_hash(grid):
    assert find_result(layer="best")["name"].startswith("toy-frz-layer2-")
    assert find_result("rnd,layer=10", layer=1)["name"].startswith("toy-rnd-layer10-")
    for given, message in (
        ("toy", r"layer= 1 \| 2 \| 10 \| best"),
        ("lyer=1", "no result has a field or setting named 'lyer'"),
        ("layer=top", "cannot read layer"),
        ("missing.json", "no result fits"),
        ("", "cannot read"),
    ):
        with pytest.raises(SynprobeError, match=message):
            find_result(given)


def test_the_list_shows_dates_sizes_and_natural_order(cli, workspace):
    for step in (1000, 500):
        store_result(workspace, cache=str(step), model=f"step\x1b{step}", revision=str(step))
    _, first, second = cli("results").out.splitlines()
    assert "step?500 " in first and "step?1000" in second
    assert "2026-05-04 03:02" in first and first.endswith(" kB")


def test_a_damaged_or_stray_file_costs_that_file_alone(grid, cli, workspace):
    cut = Path(find_result("lookup")["result"])
    cut.write_bytes(cut.read_bytes()[:99])
    strays = {"all.json": "[1]", "empty.json": "", "binary.json": b"\xff\xfe", "dir.json/x": ""}
    for name, content in strays.items():
        written(workspace, f"results/{name}", content)
    shown = cli("results")
    assert len(shown.out.splitlines()) == 7
    assert all(name.removesuffix("/x") in shown.notices for name in (cut.name, *strays))
    assert "Deleted 1" in cli("results", "rm", cut.stem).out
    assert not list(cut.parent.glob("*lookup*"))
    cli("results", "rm", "all", fails=True)


def test_rm_leaves_what_other_results_use(grid, cli, workspace):
    def files():
        return sorted(path.name for path in workspace.glob("*/*"))

    mine, before = written(workspace, "results/notes.txt", "mine"), files()
    assert "--all" in cli("results", "rm", fails=True).error
    assert "fits 3 results" in cli("results", "rm", "toy-frz", fails=True).error
    assert "after `results rm`" in cli("results", "--layer", 1, "rm", "--all", fails=True).error
    assert "Would delete 7" in cli("results", "rm", "--all", "--dry-run").out and files() == before
    cli("results", "rm", "toy-frz-layer1")
    assert len(files()) == len(before) - 2
    cli("results", "rm", "--setup", "frz")
    assert [name for name in files() if "safetensors" in name] == ["rnd.safetensors"]
    assert listed(cli, "--setup", "frz") == []
    cli("results", "rm", "--all")
    assert files() == [mine.name]


def test_a_result_without_trees_lists_travels_and_reports(cli, workspace, tmp_path):
    empty = dict.fromkeys(("test", "ci", "dev", "predictions", "gold"))
    store_result(workspace, layer=2, counts=[], analyses={}, kept="p.safetensors", **empty)
    assert "Mind" not in cli("results").out and Path(cli("report").out.strip()).exists()
    cli("results", "export", tmp_path / "out.zip")
    cli("results", "rm", "--all")
    assert "Imported 1" in cli("results", "import", tmp_path / "out.zip").out
    store_result(workspace, layer=1, beam=10)
    assert find_result()["layer"] == 1
    assert "with --layer 2" in cli("compare", "layer=1", "layer=2", fails=True).error


def test_a_kind_of_tag_names_and_selects_its_results(workspace):
    for tags in ("upos", "feats:Number"):
        store_result(workspace, probe="tags", settings={"tags": tags})
    assert find_result("feats:Number,frz")["name"].startswith("feats-Number-frz-layer1-")


def test_a_baseline_never_stands_in_for_a_layer_that_was_not_probed(grid, cli):
    assert "no result fits" in cli("compare", "layer=1", "layer=7", fails=True).error
    assert "lookup" in cli("compare", "frz", "lookup", "--layer", 1).out


def test_layers_are_selected_by_steps_and_by_shares_of_each_models_depth(workspace):
    for depth in (4, 8):
        for layer in range(depth + 1):
            store_result(workspace, cache=str(depth), layer=layer, last_layer=depth)

    def selected(layer):
        return sorted((r["last_layer"], r["layer"]) for r in load_results(layer=layer))

    assert selected("50%") == [(4, 2), (8, 4)]
    assert selected("2-last:3") == [(4, 2), (8, 2), (8, 5), (8, 8)]
    with pytest.raises(SynprobeError, match="cannot read layer"):
        selected("half")


def test_one_treebank_under_two_names_has_one_label(workspace):
    for name, source in (("mine", "a" * 64), ("UD_X@2.9", "a" * 64), ("other", "b" * 64)):
        store_result(workspace, cache=name, treebank=name, treebank_source=source)
    labels = {r["treebank"]: r["treebank_label"] for r in labelled(load_results())}
    assert labels["mine"] == labels["UD_X@2.9"] != labels["other"]
