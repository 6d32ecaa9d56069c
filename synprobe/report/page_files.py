"""Writing a report's page and its folder of files, over nothing that is the user's."""

import re
from contextlib import suppress
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.store.files import digest, write_whole
from synprobe.store.outputs import check_output, replacing_output, write_output

_INDEX = ".written"  # a line for each file: its name and, from format 2 on, its digest
_SIGNED = re.compile(rb"(.*)<!-- synprobe ([0-9a-f]{32}) -->\n", re.S)


def check_report(path: Path, *, force: bool) -> Path:
    """Refuse a page that cannot be written, before anything is drawn. Returns its folder."""
    check_output(path, force=force, is_ours=_is_our_page)
    if path.suffix.lower() not in (".html", ".htm"):
        raise SynprobeError(f"the report's name must end in .html, and {path} does not")
    folder = path.with_name(f"{path.stem}-files")
    if (folder.exists() or folder.is_symlink()) and not folder.is_dir():
        raise SynprobeError(f"{folder} is no folder, and is in the way of the report's files")
    return folder


def write_report_files(path: Path, page: bytes, files: dict[str, bytes], *, force: bool) -> None:
    """An earlier report's files go, so that no stale figure reaches a paper. Others stay, and so
    do those that the user has edited."""
    folder = check_report(path, force=force)
    index = _read_index(folder)
    ours = {file.name for file in folder.glob("*") if _is_untouched(file, index)}
    for name in ours - files.keys():
        (folder / name).unlink()
    theirs = [name for name in files if name not in ours and (folder / name).exists() and not force]
    for name in theirs:
        notice(
            f"Kept your {folder / name}, which may be out of date; `report --force` replaces it."
        )
    due = {name: content for name, content in files.items() if name not in theirs}
    digests = {name: [digest(content)] for name, content in due.items()}
    # Until all are written, either content is ours, so that a killed report can be run again.
    _write_index(folder, {name: digests[name] + index.get(name, []) for name in due})
    for name, content in due.items():
        with replacing_output(folder / name) as scratch:
            scratch.write_bytes(content)
    _write_index(folder, digests)
    signature = f"<!-- synprobe {digest(page)} -->\n".encode()
    write_output(path, page + signature, force=force, is_ours=_is_our_page)


def _is_our_page(content: bytes) -> bool:
    if signed := _SIGNED.fullmatch(content):
        return digest(signed[1]) == signed[2].decode()
    # The first release did not sign its pages, nor name a generator.
    marks = (b"<title>synprobe report</title>", b"<h1>synprobe report</h1>", b"<h2>Sources</h2>")
    return all(mark in content for mark in marks) and b'name="generator"' not in content


def _read_index(folder: Path) -> dict[str, list[str]]:
    with suppress(OSError, UnicodeError):
        lines = map(str.split, (folder / _INDEX).read_text(encoding="utf-8").splitlines())
        return {line[0]: line[1:] for line in lines if line}
    return {}


def _write_index(folder: Path, index: dict[str, list[str]]) -> None:
    lines = (" ".join([name, *digests]) for name, digests in index.items())
    write_whole(folder / _INDEX, "\n".join(lines).encode())


def _is_untouched(file: Path, index: dict[str, list[str]]) -> bool:
    if file.name not in index or not file.is_file():
        return False
    return not index[file.name] or digest(file.read_bytes()) in index[file.name]
