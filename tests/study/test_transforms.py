"""The lookup baseline, conditional probing, learning curves, and what travels with a score."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

import synprobe
from synprobe import ProbeSpec, Vectors
from synprobe.probe.training.checkpoints import load_tensors
from synprobe.syntax.encodings import get_encoding
from tests.support import read


def probed(cache, **options):
    usual = {"layers": 2, "setups": ["frz"], "encodings": ["4-bit"], "precision": "float32"}
    return synprobe.run_probes(ProbeSpec(**usual | options), cache=cache)


def test_lookup_gives_each_form_its_commonest_label(sample_cache):
    cache, encoding = sample_cache("bert"), get_encoding("4-bit")
    of_forms, overall = defaultdict(Counter), Counter()
    for sentence in cache.sentences("train"):
        for word, label in zip(
            sentence.words, encoding.labels_from_tree(sentence.dependencies), strict=True
        ):
            of_forms[word][label] += 1
            overall[label] += 1
    (record,) = probed(cache, setups=["lookup"], decoder="greedy")
    assert record["layer"] is None
    for sentence in read(Path(record["predictions"])).sentences:
        labels = [
            max(sorted(overall), key=lambda x, w=w: (of_forms[w][x], overall[x]))
            for w in sentence.words
        ]
        assert sentence.dependencies == encoding.tree_from_labels(labels, sentence)[0]


def test_bits_gained_are_those_of_the_kept_weights(sample_cache):
    cache, encoding = sample_cache("bert"), get_encoding("4-bit")
    alone, joined = probed(cache, given=0)
    gold = [x for s in cache.sentences("test") for x in encoding.labels_from_tree(s.dependencies)]

    def bits_a_word(record, layers):
        weights, notes = load_tensors(Path(record["kept"]))
        rows = np.hstack(
            [np.vstack(list(Vectors(cache, n, split="test", pool="first"))) for n in layers]
        )
        rows, nats = (
            (torch.from_numpy(rows) - weights["scaling.mean"]) / weights["scaling.deviation"],
            0,
        )
        for part, (head, known) in enumerate(notes["labels"]["classes"].items()):
            scores = (rows @ weights[f"{head}.weight"].T + weights[f"{head}.bias"]).log_softmax(1)
            nats -= sum(
                row[known.index([x[part]])]
                for row, x in zip(scores, gold, strict=True)
                if [x[part]] in known
            )
        return float(nats) / len(gold) / np.log(2)

    found = joined["conditional"]
    assert (alone["layer"], found["given"], found["test_alone"]) == (0, 0, alone["test"])
    assert found["bits_gained"] == pytest.approx(
        bits_a_word(alone, [0]) - bits_a_word(joined, [0, 2]), abs=1e-3
    )
    assert found["ci"][0] < found["bits_gained"] < found["ci"][1]


def test_a_learning_curve_has_nested_parts_and_ends_at_the_whole(sample_cache):
    cache = sample_cache("bert")
    curve = probed(cache, train_sentences=[10, 100, 5_000], setups=["frz", "lookup"])
    frozen, lookup = curve[:3], curve[3:]
    assert [record["sample"]["sentences"] for record in frozen] == [
        {"train": size, "dev": 60, "test": 100} for size in (10, 100, 400)
    ]
    assert frozen[0]["test"] < frozen[1]["test"] < frozen[2]["test"] == probed(cache)[0]["test"]
    small, large, _ = ({*load_tensors(Path(r["kept"]))[0]["forms"].tolist()} for r in lookup)
    assert small < large


def test_a_hidden_layer_learns_what_a_linear_map_cannot():
    from synprobe.probe.features.source import HeldFeatures
    from synprobe.probe.linear.classifier import best_classes
    from synprobe.probe.linear.descent import descend
    from synprobe.probe.linear.settings import Descent
    from synprobe.probe.training.logistic import Head
    from synprobe.store.alignment import Alignment
    from tests.probe.test_linear import CPU

    rows, counts = torch.randn(400, 2, generator=torch.Generator().manual_seed(0)), np.full(40, 10)
    source = HeldFeatures(
        rows, Alignment.lay_out(counts, counts, np.zeros((400, 3)), word_rows=True), counts
    )
    source.shuffled = lambda generator: source.in_order()
    parity = (rows.prod(1) > 0).long().numpy()
    head, settings = (
        Head(classes=2, train=parity, dev=parity),
        Descent(rate=0.05, dropout=0, batch_sentences=4),
    )
    linear, deep = (
        (
            best_classes(
                descend([head], source, source, settings, CPU, seed=0, hidden=width), source
            )
            == parity
        ).mean()
        for width in (None, 16)
    )
    assert linear < 0.7 < 0.95 < deep


def test_what_weakens_a_score_is_in_its_record(cli, tiny_model, tmp_path, sample_cache):
    from synprobe.syntax.tree_files import format_trees

    sentences = sample_cache("bert").sentences("train")[:50]
    path = tmp_path / "seen.conllu"
    path.write_text(format_trees(sentences, [s.dependencies for s in sentences]))
    extract = (
        "extract",
        "--model",
        tiny_model("bert"),
        "--layer",
        1,
        "--setup",
        "frz",
        "--precision",
        "float32",
    )
    cli(*extract, "--treebank", path, "--cache", tmp_path / "drawn")
    cli(*extract, "--test", path, "--cache", tmp_path / "whole")
    probe = ("probe", "--layer", 1, "--setup", "frz", "--encoding", "relative", "--json")
    (own,) = json.loads(cli(*probe, "--cache", tmp_path / "drawn").out)
    assert own["sample"]["sentences"]["test"] == 5 and own["ci"] is None
    assert "drawn" in own["sample"]["origins"]["test"]
    assert "--test-cache" in cli(*probe, "--cache", tmp_path / "whole", fails=True).error
    drawn, whole = (
        json.loads(
            cli(*probe, "--cache", sample_cache("bert").path, "--test-cache", tmp_path / name).out
        )[0]
        for name in ("drawn", "whole")
    )
    assert drawn["test"] == pytest.approx(whole["test"], abs=0.3)
    for sample in (drawn["sample"], whole["sample"]):
        assert sample["sentences"]["test"] == sample["also_in_train"]["test"] == 50
        assert not sample["origins"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 2}, "--epochs does not apply"),
        ({"keep_tuned": True}, "--keep-tuned does not apply"),
        ({"control": True, "setups": ["lookup"]}, "--control does not apply"),
        ({"hidden": 4, "recipe": "paper"}, "--hidden is for frozen"),
        ({"probes": ["structural"], "given": 0}, "--given is for --probe linear"),
        ({"given": 9}, "not 9"),
        ({"nonce": True}, "extract` with --nonce"),
    ],
)
def test_an_option_is_never_ignored(options, message, sample_cache):
    with pytest.raises(synprobe.SynprobeError, match=message):
        probed(sample_cache("bert"), **options)
