import json
from dataclasses import replace
from functools import cache

import pytest

import synprobe
from synprobe.probe.nap.settings import NAP_RECIPES, NapSize, NapTraining

SMALL = NapSize(embedding=8, lstm=24, attention=8, mlp=(32, 16))


@pytest.fixture(scope="session")
def small_cache(tiny_model, tmp_path_factory):
    """Of 100 training sentences, 15 of dev and 25 of test."""

    def extracted(kind, path=None):
        spec = synprobe.ExtractSpec(
            model=tiny_model(kind),
            treebank=synprobe.TreebankSpec(path=path, max_sentences=140),
            precision="float32",
            device="cpu",
        )
        return synprobe.extract_features(spec, workspace=tmp_path_factory.mktemp("small"))

    return cache(extracted)


@pytest.fixture
def nap(cli, small_cache, monkeypatch):
    """`synprobe probe`, with a small network that learns quickly."""
    for name, recipe in NAP_RECIPES.items():
        classes, training = min(recipe.token_classes, 3), NapTraining(rate=2e-2)
        small = replace(recipe, size=SMALL, token_classes=classes, training=training)
        monkeypatch.setitem(NAP_RECIPES, name, small)

    def run(*arguments, model="gpt2", cache=None, as_json=True, **options):
        fixed = ("probe", "--cache", (cache or small_cache(model)).path, "--precision", "float32")
        finished = cli(*fixed, *arguments, *["--json"] * as_json, **options)
        return json.loads(finished.out) if as_json else finished

    return run
