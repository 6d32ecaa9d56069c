"""Crashes and damage. Each case gives the right result or a clear error, never a wrong score."""

import random
import shutil
import signal
from dataclasses import replace

import pytest

from synprobe import extract_features
from synprobe.errors import CacheError
from synprobe.extract.encoder import Encoder
from synprobe.store.cache import Cache
from synprobe.store.writer import CacheWriter
from tests.store.helpers import chunk_place, extract_in_child, files_of, scores

ARRAY = "frz/train/2"


@pytest.fixture(scope="module")
def start(start_method):
    def started(*arguments, **options):
        process = start_method.Process(target=extract_in_child, args=arguments, kwargs=options)
        process.start()
        return process

    return started


def finished(process):
    process.join(120)
    return process.exitcode


@pytest.fixture
def written_chunks(monkeypatch):
    seen = []
    write = CacheWriter.write_chunk

    def watched(writer, name, chunk, *rest):
        write(writer, name, chunk, *rest)
        seen.append((name, chunk))

    monkeypatch.setattr(CacheWriter, "write_chunk", watched)
    return seen


def test_killed_at_any_point_the_same_command_ends_with_the_same_cache(
    backend, spec_for, pristine, start, tmp_path, written_chunks
):
    spec, path, unbroken = spec_for(backend), tmp_path / "cache", pristine(backend)
    assert finished(start(spec, path)) == 0
    changes = int((tmp_path / "changes").read_text())
    chunks = sum(len(info.hashes) for info in unbroken.manifest.arrays.values())
    for point in [
        1,
        *random.Random(0).sample(range(2, changes - 3), 8),
        *range(changes - 3, changes + 1),
    ]:
        shutil.rmtree(path)
        assert finished(start(spec, path, kill_at=point)) == -signal.SIGKILL
        if path.exists():
            assert Cache(path).manifest.arrays.items() <= unbroken.manifest.arrays.items()
            assert not Cache(path).verify()
        else:
            with pytest.raises(CacheError, match=r"unfinished|not a cache"):
                Cache(path)
        written_chunks.clear()
        assert not extract_features(spec, cache=path).verify()
        assert files_of(path) == files_of(unbroken.path)
        assert len(written_chunks) <= chunks * (1.25 - point / changes)


@pytest.mark.parametrize("force", [False, True])
def test_a_crash_while_adding_leaves_the_cache_valid(force, backend, spec_for, own_cache, start):
    more = spec_for(backend, layers="all", seeds=[0, 1])
    for point in (3, 20, 45):
        assert finished(start(more, own_cache.path, kill_at=point, force=force)) == -signal.SIGKILL
        assert not Cache(own_cache.path).verify()
        assert force or Cache(own_cache.path).manifest.arrays == own_cache.manifest.arrays
    grown = extract_features(more, cache=own_cache.path)
    assert grown.manifest.layers_by_feature_set() == {
        name: [0, 1, 2, 3] for name in ("frz", "rnd-0", "rnd-1")
    }
    assert not grown.verify()
    assert grown.info(ARRAY) == own_cache.info(ARRAY)


@pytest.mark.parametrize("limit", [3_000, 7_000, 100_000])
def test_a_write_that_the_disk_refuses(limit, backend, spec_for, pristine, start, tmp_path):
    path = tmp_path / "cache"
    status = finished(start(spec_for(backend), path, file_limit=limit))
    assert status == 28 or (status, limit) == (0, 100_000)
    assert not path.exists() or not Cache(path).verify()
    extract_features(spec_for(backend), cache=path)
    assert files_of(path) == files_of(pristine(backend).path)


def test_ctrl_c_loses_no_finished_chunk(
    backend, spec_for, pristine, written_chunks, monkeypatch, cli
):
    expected = pristine(backend).manifest
    written_chunks.clear()
    compute = Encoder.token_states

    def interrupted(*arguments):
        if sum(name.startswith("frz") for name, _ in written_chunks) > 3:
            raise KeyboardInterrupt
        return compute(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Encoder, "token_states", interrupted)
        extract_features(spec_for(backend))
    assert "unfinished" in cli("cache", "ls").out
    assert "no finished cache" in cli("probe", fails=True).error
    assert extract_features(spec_for(None)).manifest == expected
    assert len(written_chunks) == len(set(written_chunks))


def test_two_writers_with_a_reader_beside_them(backend, spec_for, own_cache, start):
    expected = scores(own_cache)
    writers = [start(spec_for(backend, layers=layer), own_cache.path) for layer in (0, 3)]
    while any(writer.is_alive() for writer in writers):
        assert not Cache(own_cache.path).verify()
    assert [finished(writer) for writer in writers] == [0, 0]
    grown = Cache(own_cache.path)
    assert not grown.verify()
    assert [score for i, score in enumerate(scores(grown)) if i % 4 in (1, 2)] == expected


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def chunk_bytes(cache, chunk):
    path, offset = chunk_place(cache, ARRAY, chunk)
    return path.read_bytes()[offset : offset + cache.info(ARRAY).chunk_bytes]


def metadata_file(cache):
    is_zarr = cache.manifest.backend == "zarr"
    return cache.path / (f"arrays.zarr/{ARRAY}/zarr.json" if is_zarr else f"arrays/{ARRAY}.h5")


ONE_CHUNK = {
    "flipped bit": lambda c, path, at: overwrite(path, at + 9, bytes([chunk_bytes(c, 2)[9] ^ 1])),
    "zeros": lambda c, path, at: overwrite(path, at, bytes(c.info(ARRAY).chunk_bytes)),
    "another chunk": lambda c, path, at: overwrite(path, at, chunk_bytes(c, 1)),
}
ONE_FILE = {
    "missing": lambda c, path, at: path.unlink(),
    "empty": lambda c, path, at: path.write_bytes(b""),
    "truncated": lambda c, path, at: path.write_bytes(path.read_bytes()[: at + 100]),
    "another layer": lambda c, path, at: shutil.copy(chunk_place(c, "frz/train/1", 2)[0], path),
    "metadata": lambda c, path, at: overwrite(metadata_file(c), 20, b"\xff" * 40),
}


@pytest.mark.parametrize("damage", ONE_CHUNK | ONE_FILE)
def test_damage_is_named_refused_and_mended(
    damage, backend, own_cache, pristine, spec_for, cli, written_chunks
):
    (ONE_CHUNK | ONE_FILE)[damage](own_cache, *chunk_place(own_cache, ARRAY, 2))
    named = cli("cache", "verify", own_cache.path, fails=True).out.splitlines()
    assert any(f"chunk 2 of {ARRAY} " in line for line in named)
    assert len(named) == 1 or (damage not in ONE_CHUNK and all(ARRAY in line for line in named))
    assert ARRAY in cli("probe", "--cache", own_cache.path, "--layer", 2, fails=True).error
    written_chunks.clear()
    extract_features(spec_for(backend), cache=own_cache.path)
    assert len(written_chunks) == len(named)
    assert files_of(own_cache.path) == files_of(pristine(backend).path)
    assert "is sound" in cli("cache", "verify", own_cache.path).out


def test_a_flipped_bit_anywhere_never_changes_a_score(own_cache):
    expected = scores(own_cache)
    generator = random.Random(1)
    paths = sorted(path for path in own_cache.path.rglob("*") if path.is_file())
    refused = 0
    for path in [*generator.sample(paths, 25), *[own_cache.path / "manifest.json"] * 15]:
        content = path.read_bytes()
        place = generator.randrange(min(len(content), 1_500))
        overwrite(path, place, bytes([content[place] ^ 1 << generator.randrange(8)]))
        try:
            assert scores(own_cache.path) == expected
        except CacheError:
            refused += 1
        path.write_bytes(content)
    assert refused > 20


def test_another_random_twin_is_never_mixed_in(backend, spec_for, own_cache, monkeypatch):
    monkeypatch.setattr(Encoder, "weight_sample", lambda self: [1.0] * 8)
    with pytest.raises(CacheError, match="another random model"):
        extract_features(replace(spec_for(backend), layers=3), cache=own_cache.path)
    after = Cache(own_cache.path).manifest
    assert after.twins == own_cache.manifest.twins
    assert after.layers_by_feature_set()["rnd-0"] == [1, 2]
