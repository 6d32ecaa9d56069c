"""A family of one's own needs no edit to the package."""

import json
import re
from collections import Counter
from pathlib import Path

import conllu
import pytest
import torch

import synprobe
from synprobe.probe.families import FAMILIES
from synprobe.syntax.tree_files import format_trees
from tests.support import written


@pytest.fixture(autouse=True)
def forgotten_afterwards():
    before = dict(FAMILIES)
    yield
    FAMILIES.clear()
    FAMILIES.update(before)


def test_a_toy_family_is_probed_swept_parsed_and_reported(cli, tiny_model, tmp_path, workspace):
    class ToySettings(synprobe.Settings, frozen=True, kw_only=True):
        step: int = 1

    class ToyProbe(synprobe.TrainedProbe):
        """The word farthest from the mean is the root, and all others depend on it."""

        def predict(self, vectors, words):
            trees = {}
            for number, rows in (member for group in vectors.in_order() for member in group):
                root = int((rows - self.weights["mean"]).norm(dim=1).argmax()) + 1
                heads = tuple(0 if word == root else root for word in range(1, len(rows) + 1))
                relations = tuple(self.labels["commonest"] if head else "root" for head in heads)
                trees[number] = synprobe.DependencyTree(heads, relations)
            return synprobe.Prediction([trees[number] for number in sorted(trees)])

    class Toy(synprobe.Family):
        name = "toy"
        settings_type = ToySettings

        def settings(self, request):
            return [ToySettings()]

        def probe_type(self, settings):
            return ToyProbe

        def fit(self, settings, train, dev, resources):
            names = Counter(r for s in train.text.sentences for r in s.dependencies.relations)
            weights = {"mean": torch.cat([rows for _, rows in train.vectors.blocks()]).mean(0)}
            labels = {"commonest": names.most_common(1)[0][0]}
            return [
                ToyProbe(settings=one, weights=weights, labels=labels, resources=resources)
                for one in settings
            ]

    synprobe.register_family(Toy())
    model, few = tiny_model("bert"), synprobe.load_treebank().splits["train"][:60]
    treebank = written(tmp_path, "few.conllu", format_trees(few, [s.dependencies for s in few]))
    spec = synprobe.ExtractSpec(
        model=model, treebank=treebank, layers="1,2", setups=["frz"], precision="float32"
    )
    cache = synprobe.extract_features(spec)
    spec = synprobe.ProbeSpec(probes=["toy"], layers=1, precision="float32")
    (record,) = synprobe.run_probes(spec, cache=cache)
    assert record["probe"] == "toy" and record["settings"]["step"] == 1 and record["test"] > 0

    study = {"models": [model], "probes": ["toy"], "setups": ["frz"], "layers": "1,2"}
    study |= {"precision": "float32", "treebanks": [str(treebank)]}
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in study.items())
    sweep = synprobe.run_sweep(written(tmp_path, "study.toml", text), jobs=1)
    assert not sweep.failures and sorted(r["layer"] for r in sweep.records) == [1, 2]

    words = written(
        tmp_path, "a.txt", "\n".join("\t".join(s.words) for s in cache.sentences("test"))
    )
    found, scored = (
        [[(word["head"], word["deprel"]) for word in tree] for tree in conllu.parse(trees)]
        for trees in (
            cli("parse", "toy,layer=1", words, "--tokenised").out,
            Path(record["predictions"]).read_text(),
        )
    )
    assert found == scored
    assert "toy" in synprobe.write_report(examples=True).read_text()


def test_the_example_in_contributing_runs(tiny_model, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text()
    (tmp_path / "distilgpt2").symlink_to(tiny_model("gpt2"))
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    exec(re.search(r"## A family.*?```python\n(.*?)```", page, re.S)[1], names)
    assert (names["frozen"]["setup"], names["random"]["setup"]) == ("frz", "rnd")
    (tree,) = conllu.parse(capsys.readouterr().out)
    assert [word["head"] for word in tree] == [0, 1, 2, 3]
