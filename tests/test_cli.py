"""The commands as a user types them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from udtools import udeval

from tests import tiny_models
from tests.support import conllu_text, read, shared, written

FIELDS = "probe encoding strategy setup layer recipe seed beam score metric dev test ci predictions"


def records(cli, *arguments):
    return json.loads(cli("probe", *arguments, "--json").out)


def test_help_imports_no_torch():
    code = "import sys, synprobe.cli; assert not {'torch', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    for script in ("synprobe", "cli"):
        shown = subprocess.check_output(
            [Path(sys.executable).with_name(script), "--help"], text=True
        )
        assert "extract" in shown


def test_probe_needs_neither_model_nor_treebank_and_agrees_with_udtools(cli, tmp_path):
    gold = shared("golden/welsh_dev150.conllu")
    model = tiny_models.build("xlmr", tmp_path / "model")
    copy = shutil.copy(gold, tmp_path / "welsh.conllu")
    cli("extract", "--model", model, "--train", copy, "--test", copy, "--layer", "1,last")
    shutil.rmtree(model)
    copy.unlink()
    code = (
        "import json, sys, synprobe as s; "
        "spec = s.ProbeSpec(encodings=['relative', '2-planar', 'arc-hybrid']); "
        "print(json.dumps(s.run_probes(spec))); assert 'transformers' not in sys.modules"
    )
    found = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert len(found) == 3 * (2 * 2 + 1)
    for record in found:
        official = udeval.evaluate(
            udeval.load_conllu_file(str(gold)), udeval.load_conllu_file(record["predictions"])
        )
        scored = json.loads(cli("score", gold, record["predictions"], "--json").out)
        assert record["test"] == pytest.approx(100 * official["LAS"].f1)
        for name in ("LAS", "UAS", "CLAS"):
            assert scored[name] == pytest.approx(100 * official[name].f1)


def test_json_records(cli, sample_cache):
    found = records(cli, "--cache", sample_cache("bert").path, "--layer", "2-3", "--seed", "0,1")
    runs = [("frz", 2), ("frz", 3), ("rnd", 2), ("rnd", 3), ("lookup", None)]
    assert [(r["setup"], r["layer"]) for r in found] == 2 * runs  # one twin, and convex fits
    assert {record["encoding"] for record in found} == {"2-planar", "levels"}
    for record in found:
        assert set(FIELDS.split()) <= set(record)
        assert record["synthetic"]
        assert 0 < record["ci"][0] < record["test"] < record["ci"][1] < 100
        assert len(read(Path(record["predictions"])).sentences) == 100


@pytest.mark.parametrize("recipe", ["standard", "paper"])
def test_a_result_does_not_depend_on_its_company_or_on_memory(recipe, cli, sample_cache):
    common = ("--cache", sample_cache("gpt2").path, "--layer", 2, "--setup", "frz")
    common += ("--recipe", recipe, "--precision", "float32")
    together = records(cli, *common, "--encoding", "relative,levels", "--seed", "1,0")
    (alone,) = records(cli, *common, "--encoding", "levels", "--memory", "0MB", "--force")
    assert alone["result"] == together[-1]["result"]
    assert alone["test"] == pytest.approx(together[-1]["test"], abs=0.3)
    assert len({record["test"] for record in together}) == {"standard": 2, "paper": 4}[recipe]
    assert alone["settings"]["pool"] == {"standard": "last", "paper": "first"}[recipe]


def test_the_table_chooses_the_layer_on_dev(cli, sample_cache):
    arguments = ("--cache", sample_cache("bert").path, "--encoding", "relative")
    frozen = [record for record in records(cli, *arguments) if record["setup"] == "frz"]
    best = max(frozen, key=lambda record: record["dev"])
    shown = cli("probe", *arguments)
    assert "Reusing 9 stored results" in shown.notices
    assert f"Best frz layer on dev: {best['layer']}; test {best['test']:.1f}" in shown.out
    assert all(text in shown.out for text in ("(synthetic)", "rnd", "error reduction", "95% CI"))


def test_extract_adds_only_what_is_missing(cli, tiny_model):
    model = ("--model", tiny_model("bert"))
    first = cli("extract", *model, "--layer", 1, "--setup", "frz")
    assert "bundled synthetic sample" in first.notices
    assert "not 2" in cli("probe", "--layer", 2, fails=True).error
    assert "no rnd vectors" in cli("probe", "--setup", "rnd", fails=True).error
    assert cli("extract", *model, "--layer", "1-2", "--batch-tokens", 99).out == first.out
    assert "already holds" in cli("extract", *model, "--layer", 2).notices
    assert len(records(cli, "--encoding", "relative")) == 5


def test_probe_never_picks_among_caches_silently(cli, tiny_model, tmp_path):
    assert "synprobe extract" in cli("probe", fails=True).error
    chains = "".join(conllu_text([0, 1], ["the", str(number)]) for number in range(20))
    small = ("--layer", 0, "--setup", "frz")
    cli("extract", "--model", tiny_model("bert"), *small)
    cli(
        "extract",
        "--model",
        tiny_model("gpt2"),
        *small,
        "--treebank",
        written(tmp_path, "c.conllu", chains),
    )
    error = cli("probe", fails=True).error
    assert "bert--sample" in error and "gpt2--c" in error
    assert records(cli, "--model", "gpt2")[0]["treebank"] == "c"
    assert records(cli, "--treebank", "sample")[0]["model"] == "bert"
    assert records(cli, "--encoding", "levels")[0]["model"] == "bert"
    error = cli("probe", "--model", "gpt2", "--encoding", "levels", fails=True).error
    assert "levels needs constituents" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--layer", "4"], "no layer 4: this model has layers 0-3"),
        (["--layer", "3-1"], "cannot read layer"),
        (["--model", "./no/such/model", "--layer", "middle"], "cannot read layer"),
        (["--setup", "frozen"], "choose from frz, rnd"),
        (["--seed", "a"], "--seed takes whole numbers"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--treebank", "nowhere"], "no such treebank"),
        (["--treebank", "cycle.conllu"], "cycle.conllu:2: the heads form a cycle"),
        (["--treebank", "one.conllu"], "the dev split is empty"),
        (["--model", "./no/such/model"], "cannot find the model"),
        (["--model", "."], "no config.json"),
        (["--encoding", "planar"], "choose from relative"),
        (
            ["--encoding", "levels", *(f"--{s}=one.conllu" for s in ("train", "dev", "test"))],
            "needs",
        ),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(
    arguments, message, cli, tiny_model, tmp_path, workspace, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    written(tmp_path, "cycle.conllu", conllu_text([0, 3, 2]))
    written(tmp_path, "one.conllu", conllu_text([0]))
    finished = cli("run", "--model", tiny_model("bert"), *arguments, fails=True)
    assert message in finished.error
    assert not finished.out and not workspace.exists()


def test_treebank_commands(cli, tmp_path):
    summary = json.loads(cli("treebank", "info", "--json").out)
    assert summary["splits"]["test"]["ceilings"]["levels"] == 100
    gold = written(tmp_path, "gold.conllu", conllu_text([2, 3, 0, 5, 3]))
    assert "2-planar ceiling" in cli("treebank", "info", gold).out
    cli("treebank", "encode", gold, "--encoding", "arc-hybrid", "--out", tmp_path / "labels.tsv")
    assert (tmp_path / "labels.tsv").read_text().endswith("w4\tSH_RA_RA{}dep\n\n")
    decode = ("treebank", "decode", tmp_path / "labels.tsv", "--encoding")
    assert cli(*decode, "arc-hybrid").out == gold.read_text()
    assert "labels.tsv:1: expected" in cli(*decode, "levels", fails=True).error


@pytest.mark.hub
def test_the_demo_separates_frozen_from_random(cli):
    found = json.loads(cli("run", "--model", "distilgpt2", "--layer", 2, "--json").out)
    for frozen, random in (found[:2], found[3:5]):
        assert (frozen["setup"], random["setup"]) == ("frz", "rnd")
        assert frozen["ci"][0] > random["ci"][1]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "probe",
    [
        "--encoding relative --setup frz",
        "--encoding relative --setup frz --recipe paper",
        "--encoding relative --setup frz --control --mdl",
        "--probe structural --setup frz --epochs 2",
        "--probe depprobe --setup frz --epochs 2",
        "--encoding relative --setup ftd --epochs 1",
        "--strategy top-down --setup frz --epochs 3 --beam 2 --score joint",
    ],
)
def test_bfloat16_stays_close_to_float32(probe, device, cli, sample_cache, tiny_model, small_nap):
    common = ("--cache", sample_cache("bert").path, "--model", tiny_model("bert"), "--layer", 1)
    (full,) = records(cli, *common, *probe.split(), "--precision", "float32", "--device", "cpu")
    (reduced,) = records(
        cli, *common, *probe.split(), "--precision", "bfloat16", "--device", device
    )
    assert reduced["diagnostics"]["precision"] == "bfloat16"
    assert full["test"] > 0 and reduced["test"] == pytest.approx(full["test"], abs=3)
