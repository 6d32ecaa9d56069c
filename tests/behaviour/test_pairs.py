"""`pairs`, intact and erased, and its results among the others."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

import synprobe
from synprobe import ExtractSpec, PairSpec, ProbeSpec, TreebankSpec, Vectors
from synprobe.behaviour import pairs
from synprobe.behaviour.erasure import Property
from synprobe.hardware import Hardware
from synprobe.store.pair_results import Erasure
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tags import format_tags, tags_of
from tests.behaviour.reference import build_language_model, loaded, log2_rows, token_bits
from tests.support import written

WORDS = [s.words[:4] for s in sample_treebank().splits["test"][:23]]
PAIRS = [(" ".join(w), " ".join([*w[:2], *w[:1:-1]]) + "s") for w in WORDS] + [("Zebra", "Zebra")]
FLOAT32 = ("--precision", "float32")


@pytest.fixture
def path(tmp_path):
    groups = ["<b>many"] * 21 + ["few"] * 3
    rows = ["good\tbad\tgroup", *("\t".join([*p, g]) for p, g in zip(PAIRS, groups, strict=True))]
    return written(tmp_path, "mine.tsv", "\n".join(rows))


def extracted(model, workspace):
    files = {}
    for split, sentences in sample_treebank().splits.items():
        tagged = (format_tags(s, {"upos": tags_of(s, "xpos")}) for s in sentences[:90])
        files[split] = written(workspace, f"trees/{split}.conllu", "".join(tagged))
    treebank = TreebankSpec(**files)
    spec = ExtractSpec(model=model, treebank=treebank, setups=["frz"], layers="1,2")
    return synprobe.extract_features(spec, workspace=workspace)


@pytest.fixture(scope="module")
def cache(tiny_lm, tmp_path_factory):
    return extracted(tiny_lm("gpt2"), tmp_path_factory.mktemp("erasing"))


@pytest.mark.parametrize("kind", ["gpt2", "bert"])
def test_a_pair_is_right_if_the_good_sentence_is_likelier(kind, path, tiny_lm, cli, tmp_path):
    model, out = tiny_lm(kind), tmp_path / "each.csv"
    many, few = json.loads(
        cli("pairs", path, "--model", model, *FLOAT32, "--json", "--out", out).out
    )
    rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
    scores = np.array([[float(row["good_score"]), float(row["bad_score"])] for row in rows])
    expected = [[-sum(token_bits(model, sentence)) for sentence in pair] for pair in PAIRS[-5:]]
    np.testing.assert_allclose(scores[-5:], expected, atol=1e-3)
    right = scores[:, 0] > scores[:, 1]
    assert [row["right"] == "True" for row in rows] == right.tolist() and not right[-1]
    interval = binomtest(int(right[:21].sum()), 21).proportion_ci(method="wilson")
    assert many["accuracy"] == pytest.approx(100 * right[:21].mean())
    assert many["ci"] == pytest.approx([100 * bound for bound in interval])
    fields = ("group", "pairs", "ci", "condition", "layer", "ties")
    assert [few[field] for field in fields] == ["few", 3, None, "intact", None, 1]
    bits = [b for good, _ in PAIRS[-3:] for b in token_bits(model, good)]
    assert few["loss"] == pytest.approx(np.mean(bits), abs=1e-3)


def test_without_the_start_token_the_first_one_is_given(path, tiny_lm):
    spec = PairSpec(model=tiny_lm("gpt2"), pairs=path, precision="float32")
    model, tokenizer = loaded(spec.model)
    synprobe.score_pairs(spec)
    for row in [*synprobe.score_pairs(replace(spec, start_token=False)).each_pair()][::6]:
        ids = tokenizer(row["good"])["input_ids"]
        expected = log2_rows(model, ids)[range(len(ids) - 1), ids[1:]].sum().item()
        assert row["good_score"] == pytest.approx(expected, abs=1e-3)


def test_a_suite_compares_the_regions_that_it_names(tiny_lm, tmp_path):
    model = tiny_lm("gpt2")
    variants = {"a": ["the dog", "", "barks", ","], "b": [" the cats", "here", "bark ", "."]}
    gap = sum(token_bits(model, "the dog barks")) - sum(token_bits(model, "the dog"))
    gap -= sum(token_bits(model, "the cats here bark.")) - sum(token_bits(model, "the cats here"))
    conditions = [
        {
            "condition_name": name,
            "regions": [{"region_number": n, "content": c} for n, c in enumerate(regions, 1)],
        }
        for name, regions in variants.items()
    ]
    formulas = [f"(2;%a%) + (3;%a%) - [(3;%b%) + (4;%b%)] = {gap:f}", "(2;%a%) > 0"]
    suite = {
        "predictions": [{"type": "formula", "formula": formula} for formula in formulas],
        "items": [{"item_number": 1, "conditions": conditions}],
    }
    path = written(tmp_path, "suite.json", json.dumps(suite))
    scores = synprobe.score_pairs(PairSpec(model=model, pairs=path, precision="float32"))
    assert (scores.groups[0]["accuracy"], scores.groups[0]["further"]) == (100, [0])
    assert [row["sentence"] for row in scores.each_pair()][1] == "the cats here bark."
    path.write_text(json.dumps(suite).replace("(4;", "(5;"))
    with pytest.raises(synprobe.SynprobeError, match="item 1: 'b' has no region 5"):
        synprobe.score_pairs(PairSpec(model=model, pairs=path))


def erasers_of(cache, layer, among=()):
    erasure = Erasure(cache="", erase="upos", among=among, layer=layer, pool="last", seed=0)
    return Property(cache, "upos", among).erasers(erasure, Hardware.choose("cpu", "float32"), 0)


def labelled_rows(cache, among):
    rows = torch.from_numpy(np.concatenate([*Vectors(cache, 2, pool="last")]))
    tags = np.array(
        [tag for sentence in cache.sentences("train") for tag in tags_of(sentence, "upos")]
    )
    kept = np.isin(tags, among)
    return rows[kept], torch.from_numpy(tags[kept, None] == np.array(among)).double()


def test_an_eraser_gives_all_classes_one_mean_and_its_control_does_not(cache):
    among = ("DT", "NN", "VBD")
    (rows, classes), (eraser, control, readable) = (
        labelled_rows(cache, among),
        erasers_of(cache, 2, among),
    )

    def spread(vectors):
        return (classes.T @ vectors.double() / classes.sum(0)[:, None]).std(0).norm()

    assert spread(eraser(rows)) < 1e-4 * spread(rows) and spread(control(rows)) > spread(rows) / 2
    assert (readable.directions, readable.fitted_words) == (2, len(rows))
    assert readable.after < readable.before > readable.majority + 15


def test_an_eraser_is_that_of_concept_erasure(cache):
    theirs, among = pytest.importorskip("concept_erasure"), ("DT", "NN", "VBD")
    rows, classes = labelled_rows(cache, among)
    expected = theirs.LeaceEraser.fit(rows.double(), classes)(rows.double())
    found = erasers_of(cache, 2, among).eraser(rows)
    assert (found - expected).norm() < 1e-2 * (rows - expected).norm()


def test_erasing_is_a_hook_on_each_layer_in_turn(path, cache, tiny_lm):
    folder = tiny_lm("gpt2")
    spec = PairSpec(model=folder, pairs=path, erase="upos", precision="float32", device="cpu")
    scores = synprobe.score_pairs(spec, cache=cache)
    many = [record for record in scores.groups if record["pairs"] == 21]
    conditions = [("intact", None), *((c, n) for n in (1, 2) for c in ("erased", "control"))]
    assert [(record["condition"], record["layer"]) for record in many] == conditions
    for record in many[1:]:
        assert record["change"] == pytest.approx(record["accuracy"] - many[0]["accuracy"])
        assert record["loss_change"] == pytest.approx(record["loss"] - many[0]["loss"])
        low, high = record["loss_change_ci"]
        assert low < record["loss_change"] < high
    assert many[3]["gap"] == pytest.approx(many[3]["accuracy"] - many[4]["accuracy"])
    block = loaded(folder)[0].transformer.h[2]
    for condition, erase in zip(("erased", "control"), erasers_of(cache, 2), strict=False):
        with block.register_forward_pre_hook(
            lambda _, a, erase=erase: (torch.cat([a[0][:, :1], erase(a[0][:, 1:])], 1), *a[1:])
        ):
            expected = [-sum(token_bits(folder, sentence)) for sentence in PAIRS[0]]
        assert scores.runs[2].outcomes[condition].scores[0] == pytest.approx(expected, abs=1e-3)


def test_a_wrong_cache_layer_or_property_is_refused(path, cache, tiny_lm, cli):
    def error(*options, kind="gpt2"):
        command = ["pairs", path, "--model", tiny_lm(kind), "--cache", cache.path]
        return cli(*command, *options, fails=True).error

    assert "is not of this model" in error("--erase", "upos", kind="llama")
    assert "lacks layer 3" in error("--erase", "upos", "--layer", "last")
    assert "fewer than two values" in error("--erase", "feats:Nothing")
    assert "2-planar:relation" in error("--erase", "2-planar")
    assert "cannot erase" in error("--erase", "Number")
    assert "with --erase" in error("--layer", "1")


def test_results_are_reused_by_content_and_by_nothing_else(
    path, cache, tiny_lm, cli, monkeypatch, tmp_path
):
    runs, outcomes = [], pairs.outcomes
    monkeypatch.setattr(pairs, "outcomes", lambda *a: runs.append(len(a[2])) or outcomes(*a))
    model, erase = tiny_lm("gpt2"), ["--cache", cache.path, "--erase", "relative:relation"]

    def run(file, *options, model=model):
        return json.loads(cli("pairs", file, "--model", model, "--json", *options).out)

    first = run(path, *erase, "--layer", "1")
    copy = written(tmp_path, "copy.txt", path.read_text().replace("\n", "\r\n"))
    assert run(copy, model=shutil.copytree(model, tmp_path / "copy")) == first[:2] and runs == [2]
    assert run(path, *erase)[:6] == first and runs == [2, 2]
    run(path, *erase, "--seed", "1")
    run(written(tmp_path, "other.tsv", path.read_text().replace("Zebra", "Zebras")))
    Path(first[0]["result"]).write_text("{")
    assert run(path) == first[:2] and runs == [2, 2, 4, 0, 0]


def test_results_are_listed_reported_and_removed_with_the_others(
    path, cache, tiny_lm, cli, workspace, tmp_path
):
    models = tiny_lm("gpt2"), build_language_model("gpt2", tmp_path / "gpt2", seed=5)
    command = ["pairs", path, "--erase", "upos", "--cache", cache.path, "--model", models[0]]
    assert "upos erased" in cli(*command).out
    assert cli("report").out.strip().endswith("report.html")
    cli("pairs", path, "--model", models[1])
    probe = ProbeSpec(tags=["upos"], layers=1, setups=["frz"])
    for one in (cache, extracted(models[1], workspace)):
        synprobe.run_probes(probe, cache=one)
    page = synprobe.write_report().read_text()
    assert "Readable, and used" in page and "Probes and behaviour" in page
    assert "&lt;b&gt;many" in page and "<b>many" not in page
    kept = [*workspace.glob("results/pairs/*"), *workspace.glob("report*/*.csv")]
    assert not any("Zebra" in text for text in (page, *(file.read_text() for file in kept)))

    def listed(*options):
        return [
            record["name"][:-17] for record in json.loads(cli("results", "--json", *options).out)
        ]

    assert listed("--model", models[0], "--layer", "1") == [
        "upos-frz-layer1",
        "pairs-erased-layer1",
    ]
    assert len(listed("--where", "erase=upos")) == 2 and "pairs-intact" in cli("results").out
    assert "several models" in cli("results", "rm", "--model", "gpt2", fails=True).error
    cli("results", "rm", "pairs-erased-layer2")
    cli("results", "rm", "--model", models[1])
    assert listed() == ["upos-frz-layer1", "pairs-intact", "pairs-erased-layer1"]
    cli("results", "rm", "--all")
    assert listed() == []
