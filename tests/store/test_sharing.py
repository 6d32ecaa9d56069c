"""Push and pull, against an S3 server and an HTTP server on loopback, and a stand-in Hub."""

import json
import shutil
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import boto3
import huggingface_hub
import pytest
from huggingface_hub.errors import RemoteEntryNotFoundError
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from synprobe import Part, SynprobeError, export_cache, pull_cache, push_cache
from tests.store.helpers import chunk_place, files_of, scores
from tests.support import served, written


@pytest.fixture(scope="module")
def s3_server():
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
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


def keys(s3, bucket):
    return {entry["Key"] for entry in s3.list_objects_v2(Bucket=bucket).get("Contents", [])}


def test_s3_round_trip_in_parts(s3, backend, own_cache, cli, monkeypatch):
    address = f"s3://trip-{backend}/caches/a"
    cli("cache", "push", own_cache.path, address, "--layer", 1)
    sent = []
    put = S3FileSystem._put_file

    async def watched(system, source, *arguments, **options):
        sent.append(source)
        await put(system, source, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_put_file", watched)
    cli("cache", "push", own_cache.path, address)
    assert sent and all("/2/" in name or name.endswith("/2.h5") for name in sent)
    assert "caches/a/README.md" in keys(s3, f"trip-{backend}")
    first = cli("cache", "pull", address, "--layer", 2).out
    assert json.loads(cli("cache", "info", "--json").out)["layers"] == {"frz": [2], "rnd-0": [2]}
    assert cli("cache", "pull", address).out == first
    assert files_of(first.strip()) == files_of(own_cache.path)
    assert scores(None) == scores(own_cache)


def test_text_never_goes_to_a_public_bucket_unasked(s3, pristine, sample_cache):
    s3.create_bucket(Bucket="open")
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": "arn:aws:s3:::open/*",
    }
    s3.put_bucket_policy(
        Bucket="open", Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    )
    cache = pristine("hdf5")
    with pytest.raises(SynprobeError, match="everyone can read"):
        push_cache(cache, "s3://open/a")
    s3.create_bucket(Bucket="open-by-acl", ACL="public-read")
    with pytest.raises(SynprobeError, match="everyone can read"):
        push_cache(cache, "s3://open-by-acl")
    assert not keys(s3, "open") | keys(s3, "open-by-acl")
    push_cache(cache, "s3://open/a", Part(without_treebank=True))
    assert not any("text" in key for key in keys(s3, "open"))
    push_cache(cache, "s3://open/a", publish_treebank=True)
    assert any("text" in key for key in keys(s3, "open"))
    with pytest.raises(SynprobeError, match="holds another cache"):
        push_cache(sample_cache("gpt2"), "s3://open/a", publish_treebank=True)
    s3.put_object(Bucket="open", Key="b/README.md", Body=b"mine")
    with pytest.raises(SynprobeError, match="of its own"):
        push_cache(cache, "s3://open/b", publish_treebank=True)


@pytest.fixture
def http(tmp_path):
    with served(tmp_path) as server:
        yield server


def test_http_pulls_one_layer_and_retries(http, own_cache):
    http.fail = lambda path: "frz/dev/2" in path and http.requests.count(path) == 1 and 503
    pulled = pull_cache(f"{http.url}/cache", Part(layers=2, setups=["frz"]))
    assert not [path for path in http.requests if "rnd" in path or "/train/1" in path]
    assert scores(pulled) == scores(own_cache)[1:2]


def test_a_404_is_an_error_and_the_pull_resumes(http, own_cache, workspace):
    http.fail = lambda path: "rnd-0/test/2" in path and 404
    with pytest.raises(SynprobeError, match=r"no such file: .*rnd-0/test/2"):
        pull_cache(f"{http.url}/cache")
    assert not list(workspace.rglob("manifest.json"))
    http.fail, http.requests = lambda path: None, []
    assert files_of(pull_cache(f"{http.url}/cache").path) == files_of(own_cache.path)
    assert not [path for path in http.requests if "frz" in path]


@pytest.mark.parametrize("extra", [b"", bytes(10**6)], ids=["wrong", "too long"])
def test_a_server_that_sends_other_bytes_is_caught(extra, http, own_cache):
    path = chunk_place(own_cache, "frz/train/2", 0)[0]
    path.write_bytes(path.read_bytes()[::-1] + extra)
    with pytest.raises(SynprobeError, match=r"damaged|larger than"):
        pull_cache(f"{http.url}/cache")


def test_an_exported_file_over_http_and_no_push_there(http, pristine, tmp_path):
    export_cache(pristine("zarr"), tmp_path / "a.zip")
    assert pull_cache(f"{http.url}/a.zip").manifest == pristine("zarr").manifest
    with pytest.raises(SynprobeError, match="pulling only"):
        push_cache(pristine("zarr"), http.url)
    with pytest.raises(SynprobeError) as error:
        pull_cache(http.url.replace("//", "//me:secret@") + "/none.zip?signature=secret")
    assert "secret" not in str(error.value)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Keeps files in a folder, and rejects any call that the real HfApi's signatures would."""
    api = create_autospec(huggingface_hub.HfApi, instance=True)
    store = tmp_path / "hub"
    state = SimpleNamespace(private=None, store=store, api=api)

    def create_repo(*, private, **_):
        state.private = private if state.private is None else state.private

    def upload_folder(*, folder_path, allow_patterns, **_):
        for name, content in files_of(folder_path).items():
            if any(fnmatch(name, pattern) for pattern in allow_patterns):
                written(store, name, content)

    def download(*, filename, local_dir, **_):
        if not (store / filename).exists():
            raise RemoteEntryNotFoundError.__new__(RemoteEntryNotFoundError)
        (Path(local_dir) / filename).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(store / filename, Path(local_dir) / filename)

    api.create_repo.side_effect = create_repo
    api.repo_info.side_effect = lambda **_: state
    api.upload_folder.side_effect = upload_folder
    api.upload_file.side_effect = lambda **k: written(
        store, k["path_in_repo"], k["path_or_fileobj"]
    )
    api.hf_hub_download.side_effect = download
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda: api)
    return state


def test_a_new_hub_repository_is_private(hub, own_cache):
    written(own_cache.path, "notes.txt", "not for upload")
    push_cache(own_cache, "hf://datasets/lab/cache")
    assert hub.private is True
    assert not (hub.store / "notes.txt").exists()
    assert scores(pull_cache("lab/cache")) == scores(own_cache)


@pytest.mark.parametrize(("existing", "public"), [(False, False), (None, True)])
def test_text_never_goes_to_a_public_repository_unasked(existing, public, hub, pristine):
    hub.private = existing
    with pytest.raises(SynprobeError, match="everyone can read"):
        push_cache(pristine("zarr"), "lab/cache", public=public)
    assert not hub.store.exists() and hub.private == existing
    push_cache(pristine("zarr"), "lab/cache", Part(without_treebank=True), public=public)
    assert not any("text" in name for name in files_of(hub.store))
