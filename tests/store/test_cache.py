import json
import shutil
from collections import namedtuple

import numpy as np
import pytest

from synprobe import ExtractSpec, extract_features
from synprobe.errors import CacheError
from synprobe.extract.encoder import Encoder
from synprobe.store import manifest
from synprobe.store.cache import Cache
from synprobe.store.row_sink import RowSink
from tests.support import written


@pytest.fixture
def spec(tiny_model, monkeypatch):
    monkeypatch.setattr(manifest, "_CHUNK_BYTES", 30_000)
    return ExtractSpec(model=tiny_model("bert"), layers="1-2", setups=["frz"], precision="float32")


def test_the_cache_holds_no_path_and_its_identity_follows_content(spec, tmp_path):
    cache = extract_features(spec)
    for path in cache.path.rglob("*"):
        assert path.is_dir() or str(tmp_path.parent).encode() not in path.read_bytes()
    moved = shutil.copytree(spec.model, tmp_path / "renamed")
    same = ExtractSpec(model=str(moved), layers=0, precision="float32", batch_tokens=77)
    assert extract_features(same).path == cache.path
    other = ExtractSpec(model=spec.model, layers=0, precision="bfloat16")
    assert extract_features(other).manifest.identity != cache.manifest.identity


def test_memory_holds_about_one_chunk_of_a_layer(spec, monkeypatch):
    held = []
    add = RowSink.add

    def watched(sink, start, rows):
        add(sink, start, rows)
        held.append(sum(map(len, sink._parts)) / sink.info.chunk_rows)

    monkeypatch.setattr(RowSink, "add", watched)
    assert len(extract_features(spec).info("frz/train/1").hashes) > 5
    assert max(held) < 1


def test_an_interrupted_extraction_leaves_no_cache(spec, workspace, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Encoder, "token_states", interrupt)
    with pytest.raises(KeyboardInterrupt):
        extract_features(spec)
    assert not list(workspace.rglob("manifest.json"))


def test_free_space_is_checked_first(spec, workspace, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(CacheError, match=r"needs .* free"):
        extract_features(spec)
    assert not [path for path in (workspace / "caches").iterdir() if path.is_dir()]


def test_a_users_folder_is_never_overwritten(spec, tmp_path):
    thesis = written(tmp_path, "mine/thesis.tex", "years of work")
    with pytest.raises(CacheError, match="not a cache"):
        extract_features(spec, cache=thesis.parent, force=True)
    assert [path.name for path in thesis.parent.iterdir()] == ["thesis.tex"]


def test_a_damaged_chunk_is_named_and_then_mended(spec):
    cache = extract_features(spec)
    before = cache.array("frz/train/2")
    (cache.path / "arrays.zarr/frz/train/2/c/3/0").unlink()
    with pytest.raises(CacheError, match="chunk 3 of frz/train/2"):
        cache.array("frz/train/2")
    assert np.array_equal(extract_features(spec).array("frz/train/2"), before)


def test_a_newer_format_gets_a_clear_message(tmp_path):
    written(tmp_path, "manifest.json", json.dumps({"version": 99, "unheard": "of"}))
    with pytest.raises(CacheError, match="upgrade synprobe"):
        Cache(tmp_path)
