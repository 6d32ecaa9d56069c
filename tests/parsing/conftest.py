import shutil
from functools import cache
from types import SimpleNamespace

import pytest

import synprobe
from synprobe.probe.families import FAMILIES

QUICK = {
    "linear": {"encodings": ["2-planar"]},
    "greedy": {"encodings": ["2-planar"], "decoder": "greedy"},
    "first layer": {"encodings": ["2-planar"], "layers": 0},
    "constituents": {"encodings": ["levels"], "pool": "mean", "decoder": "greedy"},
    "rnd": {"encodings": ["2-planar"], "setups": ["rnd"]},
    "lookup": {"encodings": ["2-planar"], "setups": ["lookup"], "layers": None},
    "given": {"encodings": ["relative"], "given": 0, "decoder": "greedy"},
    "ftd": {"encodings": ["relative"], "setups": ["ftd"], "epochs": 1, "keep_tuned": True},
    "tags": {"tags": ["xpos"]},
    "nap": {"strategies": ["left-corner"], "epochs": 1, "beams": [3], "scores": ["actions"]},
}
QUICK |= {
    name: {"probes": [name]} | ({"epochs": 2} if "epochs" in family.options else {})
    for name, family in FAMILIES.items()
    if name not in QUICK
}


@pytest.fixture(scope="session")
def probed(tiny_model, tmp_path_factory):
    """A workspace with a local model's cache, in which `record` runs one of `QUICK` once."""
    folder = tmp_path_factory.mktemp("probed")
    model = shutil.copytree(tiny_model("bert"), folder / "tiny")
    treebank = synprobe.TreebankSpec(max_sentences=30)
    spec = synprobe.ExtractSpec(
        model=str(model), treebank=treebank, layers="0,2", precision="float32", device="cpu"
    )
    extracted = synprobe.extract_features(spec, workspace=folder / "work")

    def run(cache=extracted, workspace=folder / "work", **options):
        usual = {"layers": 2, "setups": ["frz"], "precision": "float32", "device": "cpu"}
        given = str(model) if options.get("setups") == ["ftd"] else None
        spec = synprobe.ProbeSpec(**usual | options)
        return synprobe.run_probes(spec, cache=cache, workspace=workspace, model=given)[-1]

    return SimpleNamespace(
        workspace=folder / "work",
        model=model,
        spec=spec,
        cache=extracted,
        run=run,
        record=cache(lambda case: run(**QUICK[case])),
    )
