"""Push and pull, against an S3 server and an HTTP server on loopback, and a stand-in Hub."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from s3fs import S3FileSystem

from synprobe import Part, SynprobeError, export_cache, pull_cache, push_cache
from synprobe.store import remotes
from synprobe.store.files import format_size
from synprobe.store.remotes import Limits
from tests.store.helpers import chunk_place, files_of, scores
from tests.support import written

ROOT = Path(__file__).parents[2]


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


def test_a_bad_chunk_in_a_first_pull_costs_that_chunk_alone(http, own_cache):
    path = chunk_place(own_cache, "rnd-0/train/2", 0)[0]
    sound = path.read_bytes()
    path.write_bytes(sound[::-1])
    with pytest.raises(SynprobeError, match="damaged"):
        pull_cache(f"{http.url}/cache")
    path.write_bytes(sound)
    http.requests.clear()
    assert files_of(pull_cache(f"{http.url}/cache").path) == files_of(own_cache.path)
    assert not [path for path in http.requests if "frz" in path]


def test_a_pull_reads_one_commit(hub, pristine, monkeypatch):
    cache = pristine("zarr")
    push_cache(cache, "lab/cache", Part(layers=1))
    first = len(hub.commits) - 1
    push_cache(cache, "lab/cache")
    download = hub.api.hf_hub_download.side_effect

    def emptied_meanwhile(**where):
        hub.commits.append({})
        return download(**where)

    hub.api.hf_hub_download.side_effect = emptied_meanwhile
    assert pull_cache("lab/cache").manifest == cache.manifest
    earlier = pull_cache(f"hf://datasets/lab/cache@{first}", cache=hub.store.with_name("earlier"))
    assert earlier.manifest.layers_by_feature_set() == {"frz": [1], "rnd-0": [1]}


@pytest.mark.parametrize("limits", [Limits(files=60, entries=999), Limits(files=999, entries=4)])
def test_too_many_files_for_the_hub_go_as_one_for_each_array(
    limits, hub, pristine, cli, monkeypatch
):
    monkeypatch.setattr(remotes._Hub, "limits", limits._replace(entries=limits.entries + 1))
    cache = pristine("zarr")
    said = cli("cache", "push", cache.path, "lab/cache").notices
    assert f"{format_size(cache.manifest.size)} in {len(cache.manifest.arrays)} files" in said
    assert len(hub.sent) == len(cache.manifest.arrays) + 2
    assert files_of(pull_cache("lab/cache", backend="zarr").path) == files_of(cache.path)


def test_a_repository_is_not_filled_past_the_limits(hub, pristine, monkeypatch):
    push_cache(pristine("zarr"), "lab/cache", Part(layers=1))
    sent = list(hub.sent)
    monkeypatch.setattr(remotes._Hub, "limits", Limits(files=len(sent) + 5, entries=999))
    with pytest.raises(SynprobeError, match=r"would hold \d+ files"):
        push_cache(pristine("zarr"), "lab/cache")
    assert hub.sent == sent


@pytest.mark.parametrize("module", ["s3fs", "aiohttp"])
def test_a_missing_extra_is_one_message_with_its_command(module, http, s3, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    address = "s3://bucket/a" if module == "s3fs" else http.url
    command = shlex.split(cli("cache", "pull", address, fails=True).error.partition("run: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", "-e", f"{ROOT}[sharing]"]
