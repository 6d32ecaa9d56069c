import json
from functools import cache

import pytest

import synprobe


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
def nap(cli, small_cache, small_nap):
    """`synprobe probe`, with a small network that learns quickly."""

    def run(*arguments, model="gpt2", cache=None, as_json=True, **options):
        fixed = ("probe", "--cache", (cache or small_cache(model)).path, "--precision", "float32")
        finished = cli(*fixed, *arguments, *["--json"] * as_json, **options)
        return json.loads(finished.out) if as_json else finished

    return run
