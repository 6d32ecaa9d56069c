"""Files that a user names with `--out`. Nothing of the user's is replaced unless they say so.

Most formats have no room for a mark, so the digest of each output is noted in the user's state
folder. A file counts as ours while it still has the digest that was noted for its path.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.store.files import digest, move_into_place
from synprobe.store.scratch import scratch_folder

Inputs = Iterable[str | Path | None]
Recogniser = Callable[[bytes], bool]

_LARGEST_OUTPUT = 2**30  # a larger file is not read to see whether it is ours


def check_output(
    path: str | Path, *, inputs: Inputs = (), force: bool = False, is_ours: Recogniser | None = None
) -> None:
    """Refuse now what `write_output` would refuse after the work is done.

    `inputs` are the files and folders that the command reads. `is_ours` may recognise a file of
    synprobe's by its content, wherever it was written.
    """
    path = Path(path)
    _require_no_folder(path)
    if force or _is_stream(path) or not path.exists():
        return
    for source in (Path(given) for given in inputs if given is not None):
        if source.exists() and any(map(source.samefile, (path, *path.resolve().parents))):
            raise SynprobeError(
                f"{path} is an input of this command; name another output, or add --force"
            )
    if not _is_replaceable(path, is_ours):
        raise SynprobeError(
            f"{path} exists, and is not as synprobe wrote it; name another output, or add --force"
        )


def write_output(
    path: str | Path,
    content: bytes,
    *,
    inputs: Inputs = (),
    force: bool = False,
    is_ours: Recogniser | None = None,
) -> None:
    """Write a file whole or not at all. A link stays a link, and a pipe or device is written to."""
    path = Path(path)
    check_output(path, inputs=inputs, force=force, is_ours=is_ours)
    if _is_stream(path):
        with path.open("ab") as stream:
            stream.write(content)
        return
    with replacing_output(path) as scratch:
        scratch.write_bytes(content)
    with suppress(OSError):  # without the note, the next run only asks for --force
        note = _note_of(path)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(digest(content))


@contextmanager
def replacing_output(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path`, or what it links to, if the block ends well."""
    _require_no_folder(path)
    if _is_stream(path):
        raise SynprobeError(f"{path} is a pipe or a device; name a plain file")
    path = path.resolve()
    with scratch_folder(path.parent) as folder:
        scratch = folder / path.name
        yield scratch
        mode = (path if path.exists() else scratch).stat().st_mode
        move_into_place(scratch, path)
        with suppress(PermissionError):  # some file systems have no modes
            path.chmod(stat.S_IMODE(mode))


def _require_no_folder(path: Path) -> None:
    if path.is_dir():
        raise SynprobeError(f"{path} is a folder; name a file to write")


def _is_stream(path: Path) -> bool:
    # These lead to a plain file when the shell has opened one, and must still not replace it.
    descriptor = str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"))
    return descriptor or (path.exists() and not path.is_file())


def _is_replaceable(path: Path, is_ours: Recogniser | None) -> bool:
    if path.stat().st_size > _LARGEST_OUTPUT:
        return False
    content = path.read_bytes()
    with suppress(OSError):
        if _note_of(path).read_text() == digest(content):
            return True
    return not content or (is_ours is not None and is_ours(content))


def _note_of(path: Path) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "synprobe/outputs" / digest(os.fsencode(path.resolve()))
