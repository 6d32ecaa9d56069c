"""Nothing of the user's is destroyed: not by a later failure, a sweep or a killed export."""

import os
import shutil
import signal
import sys
from dataclasses import replace

import pytest

from synprobe import (
    Part,
    TreebankSpec,
    Vectors,
    export_cache,
    extract_features,
    import_cache,
    remove_cache,
)
from synprobe.cli import main
from synprobe.errors import CacheError, ModelError
from synprobe.store.cache import Cache
from synprobe.store.claims import claiming, join_claim
from synprobe.store.parts import Outgoing
from synprobe.store.removal import remove_claimed
from synprobe.store.usage import in_use
from synprobe.store.writer import CacheWriter
from tests.store.helpers import files_of
from tests.support import written

SMALL = Part(layers=1, setups=["frz"])


@pytest.fixture
def source(pristine):
    return pristine("hdf5")


def failing_at(patch, prefix, error):
    """Notes the arrays that are written, until one has this prefix."""
    write, seen = CacheWriter.write_chunk, set()

    def watched(writer, name, *rest):
        if name.startswith(prefix):
            raise error
        seen.add(name)
        write(writer, name, *rest)

    patch.setattr(CacheWriter, "write_chunk", watched)
    return seen


def test_finished_vectors_survive_a_failing_twin(spec_for, source, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ModelError):
        failing_at(patch, "rnd", ModelError("no memory for the twin"))
        extract_features(spec_for("hdf5"))
    failing_at(monkeypatch, "frz", AssertionError("computed again"))
    assert files_of(extract_features(spec_for("hdf5")).path) == files_of(source.path)


@pytest.mark.parametrize("damage", ["cut off", "deleted", "with its spare"])
def test_a_damaged_manifest_costs_that_file_alone(damage, source, monkeypatch):
    path = import_cache(source).path
    manifest = path / "manifest.json"
    manifest.unlink() if damage == "deleted" else os.truncate(manifest, 50)
    if damage == "with its spare":
        (path / "manifest.spare").write_text("")
    else:
        failing_at(monkeypatch, "", AssertionError("copied again"))
    assert files_of(import_cache(source).path) == files_of(source.path)


def test_a_damaged_cache_of_unknown_content_is_not_written_over(source, tmp_path):
    path = import_cache(source, SMALL, cache=tmp_path / "other").path
    for name in ("manifest.json", "manifest.spare"):
        written(path, name, "{")
    before = files_of(path)
    with pytest.raises(CacheError, match="damaged"):
        import_cache(source, cache=path)
    assert files_of(path) == before


def made_by(sweep, source):
    with claiming(sweep):
        return import_cache(source, SMALL).path


def interrupted_sweep(source, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        failing_at(patch, "frz/train", KeyboardInterrupt)
        made_by("sweep", source)


def test_a_sweep_deletes_what_it_made_even_in_two_goes(source, monkeypatch):
    interrupted_sweep(source, monkeypatch)
    path = made_by("sweep", source)
    assert not remove_claimed(path, "another sweep")
    assert remove_claimed(path, "sweep") and not path.exists()


@pytest.mark.parametrize("before", ["nothing", "finished", "interrupted", "removed"])
def test_a_cache_that_the_user_asked_for_is_no_sweeps(before, source, monkeypatch):
    if before == "interrupted":
        interrupted_sweep(source, monkeypatch)
    elif before != "nothing":
        path = made_by("sweep", source)
        if before == "removed":
            remove_cache(path)
    import_cache(source, SMALL)
    path = made_by("sweep", source)
    assert not remove_claimed(path, "sweep") and not Cache(path).verify()


def test_a_copy_does_not_inherit_the_claim(source, tmp_path):
    assert not remove_claimed(shutil.copytree(made_by("sweep", source), tmp_path / "c"), "sweep")


def test_the_last_of_two_sweeps_deletes(source):
    path = made_by("first", source)
    join_claim(path, "second")
    assert not remove_claimed(path, "first") and path.exists()
    assert remove_claimed(path, "second")


def use(path, ready):
    with in_use(path):
        ready.set()
        signal.pause()


def test_a_cache_in_use_stays_until_its_user_ends(source, start_method, cli):
    path, ready = made_by("sweep", source), start_method.Event()
    user = start_method.Process(target=use, args=(path, ready), daemon=True)
    user.start()
    assert ready.wait(120)
    assert "another process is using" in cli("cache", "rm", path, fails=True).error
    assert not remove_cache(path, skip_in_use=True) and not remove_claimed(path, "sweep")
    user.kill()
    user.join()
    vectors = Vectors(Cache(path), 1)
    assert not remove_claimed(path, "sweep") and len(vectors[0])
    del vectors
    assert remove_claimed(path, "sweep")
    assert not list(path.parent.glob(".*user*"))


def test_a_reader_leaves_nothing_beside_a_cache(tmp_path):
    with in_use(tmp_path / "cache"), in_use(tmp_path / "cache"):
        assert len(list(tmp_path.glob(".cache.*"))) == 2
    assert not list(tmp_path.glob(".cache.*"))


def export_in_child(cache, file, log, stop_by=None, file_limit=None):
    import resource

    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    sys.stderr = sys.__stderr__
    write = Outgoing.write

    def stopped(*arguments):
        write(*arguments)
        os.kill(os.getpid(), stop_by)

    if stop_by:
        Outgoing.write = stopped
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    sys.argv = ["synprobe", "cache", "export", str(cache), str(file), "--force"]
    main()


@pytest.mark.parametrize("suffix", [".zip", ".h5"])
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({"stop_by": signal.SIGTERM}, 143),
        ({"stop_by": signal.SIGKILL}, -9),
        ({"file_limit": 90_000}, 1),
    ],
    ids=["terminated", "killed", "full disk"],
)
def test_a_failed_export_leaves_nothing_behind(
    fault, status, suffix, source, start_method, tmp_path
):
    file, log = written(tmp_path, f"out/a{suffix}", "earlier"), tmp_path / "log"
    child = start_method.Process(
        target=export_in_child, args=(source.path, file, log), kwargs=fault
    )
    child.start()
    child.join(120)
    assert child.exitcode == status and file.read_text() == "earlier"
    assert "Traceback" not in log.read_text()
    assert ("the disk is full" in log.read_text()) == (status == 1)
    if status == -signal.SIGKILL:
        assert not list(file.parent.glob(".*"))
        export_cache(source, file, SMALL, force=True)
    assert list(file.parent.iterdir()) == [file]


def test_a_cache_of_a_test_split_alone(spec_for, small_treebank, tmp_path):
    file = small_treebank / "train.trees"
    spec = replace(spec_for("hdf5", layers=1, setups=["frz"]), treebank=TreebankSpec(test=file))
    cache = extract_features(spec)
    assert cache.manifest.holds_treebank and not cache.verify()
    assert cache.manifest.layers_by_feature_set() == {"frz": [1]}
    with pytest.raises(CacheError, match="--test-cache"):
        cache.sentences("train")
    shared = export_cache(cache, tmp_path / "a.zip", Part(without_treebank=True))
    assert len(Vectors(shared, 1, split="test", treebank=file)) == 24
