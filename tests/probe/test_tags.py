import json
from collections import Counter
from pathlib import Path

import conllu
import numpy as np
import pytest

import synprobe
from synprobe.probe.features.splits import text_of
from synprobe.syntax.bracket_files import format_brackets
from synprobe.syntax.tags import format_tags, tags_of
from tests.support import written

UNIVERSAL = {"NN": "NOUN", "PRP": "PRON", "VB": "VERB", "VBD": "VERB", "DT": "DET"}


def extracted(model, folder, texts, suffix):
    files = {split: written(folder, split + suffix, text) for split, text in texts.items()}
    treebank = synprobe.TreebankSpec(**files)
    spec = synprobe.ExtractSpec(model=model, treebank=treebank, layers="0,2", precision="float32")
    return synprobe.extract_features(spec, workspace=folder).path


@pytest.fixture(scope="module")
def splits(sample_cache):
    cache = sample_cache("bert")
    return {split: text_of(cache, split).sentences[:60] for split in ("train", "dev", "test")}


@pytest.fixture(scope="module")
def cache(splits, tiny_model, tmp_path_factory):
    """Only verbs have a tense, and only train's words have a mood."""

    def tagged(sentence, split):
        xpos = tags_of(sentence, "xpos")
        tags = {
            "xpos": xpos,
            "upos": [UNIVERSAL.get(tag, "X") for tag in xpos],
            "feats:Tense": [{"VB": "Pres", "VBD": "Past"}.get(tag) for tag in xpos],
            "feats:Mood": ["Ind" if split == "train" else None] * len(xpos),
        }
        return format_tags(sentence, tags)

    texts = {split: "".join(tagged(s, split) for s in of) for split, of in splits.items()}
    return extracted(tiny_model("bert"), tmp_path_factory.mktemp("tags"), texts, ".conllu")


def column(path, tags):
    words = [word for sentence in conllu.parse(Path(path).read_text()) for word in sentence]
    name, _, feature = tags.partition(":")
    return [(word[name] or {}).get(feature) if feature else word[name] for word in words]


def test_each_tag_is_a_result_of_its_own_scored_on_the_words_that_have_it(cli, cache):
    command = ("probe", "--cache", cache, "--layer", 2, "--tags", "upos,xpos,feats:Tense")
    records = json.loads(cli(*command, "--json").out)
    assert [record["setup"] for record in records] == ["frz", "rnd", "lookup"] * 3
    assert [len({r[key] for r in records}) for key in ("name", "gold", "test_digest")] == [9, 3, 3]
    for record in records:
        tags = record["settings"]["tags"]
        gold = column(cache.parents[1] / "test.conllu", tags)
        pairs = [p for p in zip(gold, column(record["predictions"], tags), strict=True) if p[0]]
        assert (len(pairs) < len(gold)) == (tags == "feats:Tense")
        assert record["test"] == pytest.approx(100 * np.mean([a == b for a, b in pairs]))
        assert record["probe"] == "tags" and column(record["gold"], tags) == gold
        by_tag = {tag: row["gold"] for tag, row in record["analyses"]["tag"].items()}
        assert Counter(by_tag) == Counter(truth for truth, _ in pairs)
        assert not {"repaired_tree_rate", "ceiling"} & record["diagnostics"].keys()
    assert "repaired" not in cli(*command).out
    assert "feats:Tense" in Path(synprobe.write_report()).read_text()


def test_a_tag_takes_every_option_of_the_linear_probe(cli, cache, tiny_model):
    common = ("probe", "--cache", cache, "--layer", 2, "--tags", "feats:Tense", "--json")

    def run(*options):
        return json.loads(cli(*common, *options).out)[-1]

    plain = run("--setup", "frz", "--control", "--mdl")
    assert plain["control"]["accuracy"] == pytest.approx(plain["test"])
    verbs = sum(map(bool, column(cache.parents[1] / "train.conllu", "feats:Tense")))
    assert sum(words for words, _ in plain["mdl"]["blocks"]) == verbs
    assert run("--setup", "frz", "--given", 0)["conditional"]["given"] == 0
    for options in (("--setup", "frz", "--hidden", 8), ("--setup", "ftd")):
        assert run(*options, "--epochs", 1, "--model", tiny_model("bert"))["test"] > 50


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ("feats:tense", "training split has feats:tense; it has upos, xpos, feats:Mood, feats:T"),
        ("upos,feats:Mood", "no word of the dev split has feats:Mood"),
        ("lemma", "unknown tags 'lemma'"),
    ],
)
def test_tags_that_the_treebank_lacks_are_refused_by_name(cli, cache, tags, message):
    assert message in cli("probe", "--cache", cache, "--tags", tags, fails=True).error
    assert json.loads(cli("results", "--json").out) == []


def test_bracketed_trees_give_their_tags(cli, splits, tiny_model, tmp_path):
    texts = {s: "".join(format_brackets(x.constituents) for x in of) for s, of in splits.items()}
    common = ("probe", "--cache", extracted(tiny_model("bert"), tmp_path, texts, ".trees"))
    (record,) = json.loads(cli(*common, "--probe", "tags", "--setup", "lookup", "--json").out)
    assert column(record["gold"], "xpos") == [
        t for s in splits["test"] for t in s.constituents.tags
    ]
    assert 50 < record["test"] < 100
    assert "has no upos" in cli(*common, "--tags", "upos", fails=True).error
