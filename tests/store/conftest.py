import multiprocessing
import shutil
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import huggingface_hub
import pytest
from huggingface_hub.errors import RemoteEntryNotFoundError

from synprobe import ExtractSpec, TreebankSpec, extract_features
from synprobe.store import manifest
from synprobe.store.backends import BACKENDS
from synprobe.store.cache import Cache
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tree_files import format_trees
from tests.store.helpers import CHUNK_BYTES, files_of
from tests.support import served, written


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


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    import boto3

    settings = {
        "ENDPOINT_URL": s3_server,
        "ENDPOINT_URL_S3": s3_server,
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return boto3.Session().client("s3", endpoint_url=s3_server)


@pytest.fixture
def http(tmp_path):
    with served(tmp_path) as server:
        yield server


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Keeps files in a folder, and rejects any call that the real HfApi's signatures would.
    `commits` holds the files after each upload, and `sent` the names of those that changed."""
    api = create_autospec(huggingface_hub.HfApi, instance=True)
    store = tmp_path / "hub"
    state = SimpleNamespace(private=None, store=store, api=api, commits=[{}], sent=[])

    def create_repo(*, private, **_):
        state.private = private if state.private is None else state.private

    def commit(files):
        for name, content in files.items():
            if state.commits[-1].get(name) != content:
                written(store, name, content)
                state.sent.append(name)
        state.commits.append(state.commits[-1] | files)

    def upload_folder(*, folder_path, allow_patterns, **_):
        files = files_of(folder_path).items()
        commit({n: c for n, c in files if any(fnmatch(n, pattern) for pattern in allow_patterns)})

    def download(*, filename, local_dir, revision, **_):
        if filename not in state.commits[int(revision)]:
            raise RemoteEntryNotFoundError.__new__(RemoteEntryNotFoundError)
        return written(Path(local_dir), filename, state.commits[int(revision)][filename])

    api.create_repo.side_effect = create_repo
    api.repo_info.side_effect = lambda revision=None, **_: SimpleNamespace(
        private=state.private, sha=revision or str(len(state.commits) - 1)
    )
    api.list_repo_files.side_effect = lambda revision, **_: list(state.commits[int(revision)])
    api.upload_folder.side_effect = upload_folder
    api.upload_file.side_effect = lambda **k: commit({k["path_in_repo"]: k["path_or_fileobj"]})
    api.hf_hub_download.side_effect = download
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda: api)
    return state
