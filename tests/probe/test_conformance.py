"""What every family must do. A new one needs a line in `QUICK`, and its golden score.

`RECORD_GOLDEN=1 pytest tests/probe/test_conformance.py` records the scores of the families whose
version has changed. It never changes the score of one whose version has not.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

import synprobe
from synprobe.probe.families import FAMILIES
from synprobe.probe.features.splits import Splits
from synprobe.probe.keeping import Kept
from synprobe.probe.training.resources import Resources
from tests import tiny_models
from tests.probe.test_linear import CPU

GOLDEN = Path(__file__).with_name("golden_scores.json")
QUICK = {
    "linear": {"encodings": ["2-planar"]},
    "linear constituents": {"encodings": ["levels"]},
    "linear paper": {"encodings": ["relative"], "recipe": "paper"},
    "linear lookup": {"encodings": ["4-bit"], "setups": ["lookup"]},
    "linear hidden": {"encodings": ["4-bit"], "hidden": 16, "epochs": 3},
    "linear given": {"encodings": ["arc-hybrid"], "given": 0, "train_sentences": [100]},
    "tags": {"tags": ["xpos"]},
    "tags lookup": {"tags": ["xpos"], "setups": ["lookup"]},
    "bilinear": {"epochs": 3, "rank": 16},
    "polar": {"epochs": 3, "rank": 16},
    "polar lookup": {"setups": ["lookup"]},
    "structural": {"epochs": 3, "rank": 16},
    "depprobe": {"epochs": 3, "rank": 16},
    "nap": {
        "strategies": ["left-corner"],
        "epochs": 2,
        "beams": [3],
        "scores": ["joint"],
        "batch_sentences": 16,
    },
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    def fixed_weights(model):
        """From numpy, so that no release of torch or transformers draws others."""
        for name, weights in model.named_parameters():
            drawn = np.random.RandomState(sum(name.encode())).normal(0, 0.1, weights.shape)
            weights.copy_(torch.from_numpy(drawn) + ("LayerNorm.weight" in name))

    folder = tmp_path_factory.mktemp("conformance")
    model = str(tiny_models.build("bert", folder / "model", edit=fixed_weights))
    spec = synprobe.ExtractSpec(model=model, layers="0,2", setups=["frz"], precision="float32")
    return synprobe.extract_features(spec, workspace=folder)


@pytest.fixture(scope="module", params=QUICK)
def case(request, cache, tmp_path_factory):
    options = {"probes": request.param.split()[:1], "setups": ["frz"]} | QUICK[request.param]
    spec = synprobe.ProbeSpec(layers=2, precision="float32", device="cpu", **options)
    workspace = tmp_path_factory.mktemp("workspace")
    return request.param, synprobe.run_probes(spec, cache=cache, workspace=workspace)[-1]


def test_every_family_is_here():
    assert {name.split()[0] for name in QUICK} == FAMILIES.keys() - {"toy"}


def test_a_kept_probe_predicts_without_gold_what_was_scored(case, cache, tmp_path):
    _, record = case
    resources = Resources(hardware=CPU, memory=10**8)
    first = Kept.load(Path(record["kept"]), resources)
    first.save(tmp_path / "again.safetensors")
    kept = Kept.load(tmp_path / "again.safetensors", resources)
    torch.testing.assert_close(kept.probe.weights, first.probe.weights, rtol=0, atol=0)
    assert (kept.probe.labels, kept.origin) == (first.probe.labels, first.origin)
    assert kept.origin.model.revision == record["revision"]

    test = Splits(cache, cache, CPU, memory=None, live=None).open(kept.origin.features)["test"]
    words = test.text.without_gold
    assert not any(s.dependencies or s.constituents or s.conllu for s in words.sentences)
    probe = kept.probe.decoding_as(record | record["settings"])
    trees = probe.predict(test.vectors, words).trees
    gold = [*kept.family.gold(probe.settings, test.text).values()]
    measure = kept.family.measure(probe.settings, "evalb")
    assert measure.format(gold, trees) == Path(record["predictions"]).read_text()
    assert measure.evaluate(gold, trees).headline.f1 == record["test"]


def test_results_change_only_with_the_algorithms_version(case):
    name, record = case
    golden, now = json.loads(GOLDEN.read_text()), record["settings"]["algorithm"]
    now = now | dict(record["settings"].get("lookup", ()))
    if os.environ.get("RECORD_GOLDEN") and golden.get(name, {}).get("algorithm") != now:
        golden[name] = {"algorithm": now, "test": round(record["test"], 2)}
        GOLDEN.write_text(json.dumps(golden, indent=1, sort_keys=True) + "\n")
    assert golden[name]["algorithm"] == now, "record the new version's score"
    # Another processor rounds differently, which can move a word or two; in NAP, whole parses.
    expected = pytest.approx(golden[name]["test"], abs=1 if name == "nap" else 0.3)
    assert record["test"] == expected, "raise the version"
