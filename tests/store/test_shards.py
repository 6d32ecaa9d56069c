from dataclasses import replace

import pytest

from synprobe import extract_features, extract_shard, list_caches
from synprobe.extract.encoder import Encoder
from synprobe.store import manifest
from tests import tiny_models
from tests.store.helpers import CHUNK_BYTES, files_of


@pytest.fixture
def computed(monkeypatch):
    """The lengths of the sentences that the model has run on."""
    lengths, token_states = [], Encoder.token_states

    def watched(encoder, sentences, *rest):
        lengths.extend(map(len, sentences))
        return token_states(encoder, sentences, *rest)

    monkeypatch.setattr(Encoder, "token_states", watched)
    return lengths


@pytest.fixture
def spec(spec_for, backend):
    return replace(spec_for(backend), treebank=None, layers=1, batch_tokens=300)


def test_shards_share_the_work_and_give_the_same_cache(spec, computed, tmp_path, workspace):
    whole = extract_features(spec, cache=tmp_path / "whole")
    everything = sum(computed)
    for shard in ("3/3", "1/3", "2/3"):
        computed.clear()
        cache = extract_shard(spec, shard)
        assert (cache is not None) == (shard == "2/3")
        assert 0.25 * everything < sum(computed) < 0.45 * everything
    assert files_of(cache.path) == files_of(whole.path)
    assert [entry["state"] for entry in list_caches()] == ["finished"]
    computed.clear()
    assert extract_shard(spec, "1/2").path == cache.path and not computed


def shard_in_child(spec, shard, path):
    manifest._CHUNK_BYTES = CHUNK_BYTES
    extract_shard(spec, shard, cache=path)


def test_two_workers_at_once_give_the_same_cache_as_one(spec, start_method, tmp_path):
    workers = [
        start_method.Process(target=shard_in_child, args=(spec, shard, tmp_path / "halves"))
        for shard in ("1/2", "2/2")
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(120)
    assert [worker.exitcode for worker in workers] == [0, 0]
    whole = extract_features(spec, cache=tmp_path / "whole")
    assert files_of(tmp_path / "halves") == files_of(whole.path)
    assert not list(tmp_path.glob("*.unfinished"))


def test_a_plain_extract_finishes_what_shards_left_even_if_damaged(spec, computed, tmp_path):
    whole = extract_features(spec, cache=tmp_path / "whole")
    everything = sum(computed)
    extract_shard(spec, "1/2", cache=tmp_path / "parts")
    next(tmp_path.glob("parts.shard*/arrays.zarr/frz/train/1/c/0/0")).write_bytes(b"x")
    computed.clear()
    assert files_of(extract_features(spec, cache=tmp_path / "parts").path) == files_of(whole.path)
    assert sum(computed) < 0.7 * everything


def test_a_layer_that_overflows_in_one_shard_alone(spec_for, tmp_path):
    def edit(model):
        model.wpe.weight[24:, 0] = 1e5  # only long sentences get this far

    model = tiny_models.build("gpt2", tmp_path / "model", edit=edit)
    spec = replace(spec_for("zarr"), model=str(model), treebank=None, layers=1, setups=["frz"])
    whole = extract_features(spec, cache=tmp_path / "whole")
    assert whole.info("frz/train/1").dtype == "float32"
    extract_shard(spec, "1/2", cache=tmp_path / "parts")
    assert files_of(extract_shard(spec, "2/2", cache=tmp_path / "parts").path) == files_of(
        whole.path
    )


def test_an_impossible_shard_is_refused(cli):
    assert "write 1/4" in cli("extract", "--model", "x", "--shard", "0/2", fails=True).error
