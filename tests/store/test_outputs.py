"""An output never replaces an input, or a file that synprobe did not write, unless told to."""

import os
import stat

import pytest

from synprobe.errors import SynprobeError
from synprobe.store.outputs import write_output
from tests.support import written


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def test_only_our_own_unchanged_file_is_replaced_unasked(tmp_path):
    path = tmp_path / "new/out.txt"
    write_output(path, b"first")
    path.chmod(0o600)
    write_output(path, b"second")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"second", 0o600)
    path.write_bytes(b"edited")
    with pytest.raises(SynprobeError, match="--force"):
        write_output(path, b"third")
    assert path.read_bytes() == b"edited"
    write_output(path, b"third", is_ours=lambda content: content.startswith(b"edit"))
    write_output(written(tmp_path, "new/mine", "mine"), b"told to", force=True)
    assert {p.read_bytes() for p in path.parent.iterdir()} == {b"third", b"told to"}


@pytest.mark.parametrize("name", ["tb/a", "tb/../tb/a", "link", "hard link"])
def test_an_input_is_known_under_any_name(name, tmp_path):
    source = tmp_path / "tb/a"
    write_output(source, b"trees")
    (tmp_path / "link").symlink_to(source)
    (tmp_path / "hard link").hardlink_to(source)
    for inputs in ([None, source], [source.parent])[: 1 if name == "hard link" else 2]:
        with pytest.raises(SynprobeError, match="is an input"):
            write_output(tmp_path / name, b"labels", inputs=inputs)
    assert source.read_bytes() == b"trees"


def test_links_pipes_and_folders_stay_what_they_are(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("target")
    write_output(link, b"text")
    assert link.is_symlink() and (tmp_path / "target").read_bytes() == b"text"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(pipe, b"text")
        assert reader.read() == b"text" and pipe.is_fifo()
    with written(tmp_path, "log", "so far, ").open("ab") as log:
        write_output(f"/dev/fd/{log.fileno()}", b"text")
    assert (tmp_path / "log").read_text() == "so far, text"
    with pytest.raises(SynprobeError, match="is a folder"):
        write_output(tmp_path, b"text", force=True)
