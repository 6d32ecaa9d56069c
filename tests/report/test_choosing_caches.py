"""A cache is chosen by the content of its model and treebank."""

import json
import os
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from synprobe import ExtractSpec, SynprobeError, TreebankSpec, extract_features
from synprobe.store.given_names import GivenName, labels
from synprobe.store.matching import KnownModel, matching_revisions, matching_treebanks
from synprobe.store.workspace import Workspace, treebank_of
from tests.support import conllu_text, written


@pytest.fixture(scope="module")
def runs(tiny_model, tmp_path_factory):
    """Two models and two treebanks whose names clash. Only runA on en is extracted."""
    folder = tmp_path_factory.mktemp("runs")
    for run in ("runA", "runB"):
        shutil.copytree(tiny_model("bert"), folder / run / "checkpoint-500")
    with (folder / "runB/checkpoint-500/config.json").open("a") as file:
        file.write("\n")
    for language in ("en", "cy"):
        text = "".join(conllu_text([0, 1], [language, str(number)]) for number in range(30))
        written(folder, f"{language}/data/all.conllu", text)
    model, treebank = str(folder / "runA/checkpoint-500"), folder / "en/data"
    spec = ExtractSpec(model=model, treebank=treebank, layers=0, setups=["frz"])
    cache = extract_features(spec, workspace=folder / "work")
    space = Workspace(folder / "work")
    return SimpleNamespace(folder=folder, space=space, cache=cache, model=model, treebank=treebank)


@pytest.mark.parametrize(
    "asked",
    [
        {"model": "runB/checkpoint-500"},
        {"model": "otherorg/checkpoint-500"},
        {"model": "/nowhere/checkpoint-500"},
        {"treebank": "cy/data"},
        {"treebank": "nowhere/data"},
        {"treebank": TreebankSpec(train="cy/data/all.conllu")},
    ],
)
def test_a_namesake_is_no_match(asked, runs, monkeypatch):
    monkeypatch.chdir(runs.folder)
    with pytest.raises(SynprobeError, match="no cache is of"):
        runs.space.only_cache(**asked)
    with pytest.raises(SynprobeError, match="is not of"):
        runs.space.require_match(runs.cache, **asked)


def test_a_copy_matches_until_its_files_change(runs, tmp_path):
    model = shutil.copytree(runs.model, tmp_path / "copy")
    text = (runs.treebank / "all.conllu").read_text()
    treebank = written(tmp_path, "mine.conllu", text.replace("\n", "\r\n"))
    assert runs.space.only_cache(model=model, treebank=treebank).path == runs.cache.path
    runs.space.require_match(runs.cache, model=model, treebank=treebank)
    assert runs.space.only_cache(model="checkpoint-500", treebank="data").path == runs.cache.path
    written(model, "config.json", "{}")
    treebank.write_text(text.replace("\t7\t", "\tseven\t"))
    for asked in ({"model": model}, {"treebank": treebank}):
        with pytest.raises(SynprobeError, match="as its files are now"):
            runs.space.only_cache(**asked)


def test_a_cache_that_recorded_no_source_is_known_by_its_trees(runs):
    cache = runs.space.only_cache()
    cache.manifest.treebank = msgspec.structs.replace(cache.manifest.treebank, source=None)
    match = partial(matching_treebanks, known=[treebank_of(cache)], entries=[])
    assert match(TreebankSpec(path=runs.treebank, split_seed=5)) == {cache.manifest.identity}
    assert not match(TreebankSpec(path=runs.folder / "cy/data"))


def test_hub_names_count_in_full():
    gpt2, xlmr, early, late, folder = "1" * 40, "2" * 40, "3" * 40, "4" * 40, "5" * 32
    known = [
        KnownModel("gpt2", gpt2, None),
        KnownModel("gpt2", folder, None),
        KnownModel("FacebookAI/xlm-roberta-base", xlmr, None),
        KnownModel("org/pythia", early, "step1"),
        KnownModel("org/pythia", late, "step10"),
    ]
    renamed = GivenName(kind="model", content=late, name="org/pythia", given="new-org/pythia")
    for given, expected in {
        "gpt2": {gpt2},
        "openai-community/gpt2": {gpt2},
        "xlm-roberta-base": {xlmr},
        "org/pythia": {early, late},
        "org/pythia@step1": {early},
        "new-org/pythia": {late},
        "gpt2@555555": {folder},
        f"@{folder}": {folder},
        "someone/gpt2": set(),
        "google-bert/xlm-roberta-base": set(),
        "pythia": set(),
        "gpt2@step1": set(),
    }.items():
        assert matching_revisions(given, known, [renamed]) == expected, given


def test_labels_show_only_as_much_of_a_path_as_it_takes():
    paths = {"1": "/home/me/a/out/m", "2": "/home/me/b/out/m", "3": "/home/me/n", "4": "/o"}
    entries = [
        GivenName(kind="model", content=content, name=path[-1], given=path)
        for content, path in (paths | {"5": "/o"}).items()
    ]
    found = labels([("m", "6")], entries, {"4": "first", "5": "second"})
    assert {content: label for (_, content), label in found.items()} == {
        "1": "a/out/m",
        "2": "b/out/m",
        "3": "n",
        "4": "o (first)@4",
        "5": "o (second)@5",
        "6": "m@6",
    }


def test_another_caches_damage_costs_that_cache_alone(runs, workspace, capsys):
    good = shutil.copytree(runs.cache.path, workspace / "caches/good")
    written(workspace, "caches/cut-off/manifest.json", '{"format": "synpr')
    assert Workspace(workspace).only_cache().path == good
    assert "cut-off" in capsys.readouterr().err


def test_a_cache_for_testing_is_chosen_only_when_nothing_else_fits(runs, monkeypatch):
    whole, tested, nonce = (runs.space.only_cache() for _ in range(3))
    info = whole.manifest.treebank
    only_test = {"name": "other", "splits": {"test": info.splits["test"]}}
    tested.manifest.treebank = msgspec.structs.replace(info, **only_test)
    tested.manifest.identity = "f" * 32
    nonce.manifest.treebank = msgspec.structs.replace(info, nonce_of="e" * 32)
    monkeypatch.setattr(Workspace, "caches", lambda self: [tested, nonce, whole])
    assert runs.space.only_cache() is runs.space.only_cache(treebank="data") is whole
    assert runs.space.only_cache(treebank="other") is tested


def test_from_the_command_line(runs, cli, monkeypatch):
    monkeypatch.chdir(runs.folder)
    other, small = "runB/checkpoint-500", ("--layer", 0, "--setup", "frz")
    shutil.copytree(runs.space.root, os.environ["SYNPROBE_WORKSPACE"])
    assert "no cache is of" in cli("probe", "--model", other, fails=True).error
    for option in (("--model", other), ("--treebank", "cy/data")):
        assert "is not of" in cli("probe", "--cache", runs.cache.path, *option, fails=True).error
    cli("extract", "--model", other, "--treebank", "en/data", *small)
    assert f"({other} on data)" in cli("probe", fails=True).error
    probe = ("probe", *small, "--encoding", "relative", "--decoder", "greedy", "--model")
    cli(*probe, runs.model)
    shown = cli(*probe, other).out
    assert shown.startswith(f"{other} on data") and "drawn with seed 0" in shown
    (record,) = json.loads(cli("results", "--model", other, "--treebank", "en/data", "--json").out)
    assert record["last_layer"] == len(runs.cache.manifest.model.layers) - 1
    Path(record["predictions"]).write_text("")
    assert "counts as not done" in cli(*probe, other).notices
    assert "Reusing 1" in cli(*probe, other).notices
