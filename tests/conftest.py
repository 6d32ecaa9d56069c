import sys
from dataclasses import dataclass, replace
from functools import cache

import pytest
from hypothesis import settings

import synprobe
from synprobe.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# Workers take whole files, in order. One of these at the end would leave the others idle.
SLOW_FILES = ("test_docs", "test_slurm", "test_standin", "test_faults", "test_planted", "test_cli")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOW_FILES)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs CUDA")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNPROBE_WORKSPACE", str(tmp_path / "workspace"))
    monkeypatch.setenv("SYNPROBE_TREEBANK_HOST", "nowhere:")  # no test reaches the real one
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "workspace"


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests.tiny_models import build

    return cache(lambda kind: str(build(kind, tmp_path_factory.mktemp("models") / kind)))


@pytest.fixture(scope="session")
def sample_cache(tiny_model, tmp_path_factory):
    """A tiny model's cache of the bundled sample. Tests that change it copy it first."""

    def extracted(kind):
        spec = synprobe.ExtractSpec(model=tiny_model(kind), precision="float32", device="cpu")
        return synprobe.extract_features(spec, workspace=tmp_path_factory.mktemp("sample"))

    return cache(extracted)


@pytest.fixture
def small_nap(monkeypatch):
    """A small network that learns quickly."""
    from synprobe.probe.nap.settings import NAP_RECIPES, NapSize, NapTraining

    size = NapSize(embedding=8, lstm=24, attention=8, mlp=(32, 16))
    for name, recipe in NAP_RECIPES.items():
        classes, training = min(recipe.token_classes, 3), NapTraining(rate=2e-2)
        small = replace(recipe, size=size, token_classes=classes, training=training)
        monkeypatch.setitem(NAP_RECIPES, name, small)


@dataclass
class Finished:
    error: str | None
    out: str
    notices: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["synprobe", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        captured = capsys.readouterr()
        assert bool(stop.value.code) == fails, (stop.value.code, captured.err)
        return Finished(stop.value.code or None, captured.out, captured.err)

    return run


@pytest.fixture
def ctrl_c_after_an_epoch(monkeypatch):
    """Interrupts training once, just after its first checkpoint."""
    from synprobe.probe.training.checkpoints import Checkpoint

    save = Checkpoint.save

    def interrupted(*state):
        save(*state)
        monkeypatch.setattr(Checkpoint, "save", save)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", interrupted)
