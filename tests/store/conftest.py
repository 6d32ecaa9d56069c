import multiprocessing
import shutil
from functools import cache

import pytest

from synprobe import ExtractSpec, TreebankSpec, extract_features
from synprobe.store import manifest
from synprobe.store.backends import BACKENDS
from synprobe.store.cache import Cache
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tree_files import format_trees
from tests.store.helpers import CHUNK_BYTES
from tests.support import written


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(manifest, "_CHUNK_BYTES", CHUNK_BYTES)


@pytest.fixture(scope="session")
def start_method():
    """Starts processes that have the slow imports behind them."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["synprobe.study.extraction", "transformers.models.bert.modeling_bert", "zarr", "h5py"]
    )
    return context


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def small_treebank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("treebank") / "licensed"
    for split, sentences in sample_treebank().splits.items():
        kept = sentences[: 24 if split == "train" else 6]
        written(folder, f"{split}.trees", format_trees(kept, [s.constituents for s in kept]))
    return folder


@pytest.fixture(scope="session")
def spec_for(tiny_model, small_treebank):
    def spec(backend, **fields):
        fields = {"layers": "1-2", "precision": "float32", "batch_tokens": 100} | fields
        treebank = TreebankSpec(path=small_treebank)
        return ExtractSpec(model=tiny_model("bert"), treebank=treebank, backend=backend, **fields)

    return spec


@pytest.fixture(scope="session")
def pristine(spec_for, tmp_path_factory):
    return cache(lambda b: extract_features(spec_for(b), cache=tmp_path_factory.mktemp("c") / "c"))


@pytest.fixture
def own_cache(pristine, backend, tmp_path):
    """A copy that the test may damage."""
    return Cache(shutil.copytree(pristine(backend).path, tmp_path / "cache"))
