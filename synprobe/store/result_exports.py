"""Results in one file for a colleague, with their predictions, gold trees and probes.

The file is a zip archive. `export.json` says whether it is sealed; member `0` lists the names of
the files; member n holds the nth. So no name in the archive is ever used as a path.
"""

import atexit
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.files import digest, write_whole
from synprobe.store.outputs import replacing_output
from synprobe.store.result_seals import Seal, closing_key, opening_key
from synprobe.store.result_selection import EXPORT_SUFFIX, Given, require_results
from synprobe.store.results import (
    DamagedResultError,
    Record,
    Result,
    ResultStore,
    as_record,
    read_result,
    require_whole_trees,
    tree_files,
)
from synprobe.store.workspace import Workspace

_HEADER = "export.json"
_VERSION = 1
_MOST_EXPANSION = 200
_Name = Annotated[
    str, Meta(pattern=r"\A\w[\w.-]*\.(json|conllu|trees|safetensors)\Z", max_length=200)
]
_Treebank = TreebankSpec | str | Path | None
# What the zipfile module raises for a file that is cut off, altered or of a strange kind
_FAULTS = (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError, RuntimeError)


class _Header(Struct, kw_only=True):
    format: Literal["synprobe-results"]
    version: int
    seal: Seal | None


def export_results(
    file: str | Path,
    *results: Given,
    without_treebank: bool = False,
    workspace: str | Path | None = None,
    force: bool = False,
    **selection: Any,
) -> list[Record]:
    """Write these results, or all that are selected, to a .zip. Returns those that it holds.

    Predictions hold the test sentences, and a probe can hold words. `without_treebank` seals the
    file, so that it opens only for those who have the treebank.
    """
    file, space = Path(file), Workspace(workspace)
    if file.suffix.lower() != EXPORT_SUFFIX:
        raise SynprobeError(f"an export's name must end in {EXPORT_SUFFIX}, and {file} does not")
    if file.exists() and not force:
        raise SynprobeError(f"{file} exists; name another file, or add --force")
    chosen = {
        record["name"]: record
        for given in results or [None]
        for record in require_results(given, selection, workspace=workspace)
    }
    records, files = _gathered([*chosen.values()])
    seal, key = None, None
    if without_treebank:
        seal, key = closing_key(records, selection.get("treebank"), space)
    header = _Header(format="synprobe-results", version=_VERSION, seal=seal)
    members: list[Path | bytes] = [msgspec.json.encode([*files]), *files.values()]
    # Sealed bytes do not compress.
    method = zipfile.ZIP_STORED if key else zipfile.ZIP_DEFLATED
    with replacing_output(file) as scratch, zipfile.ZipFile(scratch, "w", method) as archive:
        archive.writestr(_HEADER, msgspec.json.encode(header))
        for number, member in enumerate(members):
            content = member.read_bytes() if isinstance(member, Path) else member
            archive.writestr(str(number), key.seal_bytes(content, str(number)) if key else content)
    if not key and not all(record["synthetic"] for record in records):
        notice(
            f"{file} holds the treebank's test sentences and trees. Where its licence forbids "
            "sharing them, export with --without-treebank."
        )
    return records


def _gathered(records: Sequence[Record]) -> tuple[list[Record], dict[str, Path | bytes]]:
    whole, files = [], dict[str, Path | bytes]()
    for record in records:
        path = Path(record["result"])
        result = read_result(path)  # completed, so format 1 takes along what its cache knew
        try:
            require_whole_trees(result, path.parent)
        except DamagedResultError as error:
            notice(f"{error}; {record['name']} is left out.")
            continue
        if result.kept and Path(record["kept"]).is_file():
            files[result.kept] = Path(record["kept"])
        elif result.kept:
            notice(f"{record['kept']} is missing; {record['name']} goes without its probe.")
            result = msgspec.structs.replace(result, kept=None)
        files |= {name: path.with_name(name) for name in tree_files(result)}
        name = path.name if _is_name(path.name) else f"{result.run.name}.json"
        files[name] = msgspec.json.encode(result) + b"\n"
        whole.append(record)
    if not whole:
        raise SynprobeError("none of these results is whole, so there is nothing to export")
    return whole, files


def _is_name(name: str) -> bool:
    try:
        return bool(msgspec.convert(name, _Name))
    except msgspec.ValidationError:
        return False


def import_results(
    file: str | Path,
    *,
    treebank: _Treebank = None,
    workspace: str | Path | None = None,
    force: bool = False,
) -> list[Record]:
    """Copy an export's results into the workspace, and return the new ones.

    A sealed export needs your copy of its `treebank`. Results that are there already stay,
    unless `force` is given.
    """
    space, added, present = Workspace(workspace), [], 0
    with tempfile.TemporaryDirectory(prefix="synprobe-") as scratch:
        source = _unpack(Path(file), treebank, Path(scratch))
        for record in ResultStore(source).records():
            path = space.results_folder / Path(record["result"]).name
            if _is_whole(path) and not force:
                present += 1
                continue
            try:
                result = _copied(read_result(Path(record["result"])), source, space)
            except DamagedResultError as error:
                notice(f"{record['name']} is left out: {str(error).replace(f'{source}/', '')}.")
                continue
            write_whole(path, msgspec.json.encode(result) + b"\n")
            added.append(as_record(result, path))
    if present:
        notice(f"Kept {present:,} results that were here already; --force replaces them.")
    return added


def _is_whole(path: Path) -> bool:
    try:
        require_whole_trees(read_result(path), path.parent)
    except DamagedResultError:
        return False
    return True


def _copied(result: Result, source: Path, space: Workspace) -> Result:
    """Its files are copied in. None replaces a file here, which other results may be using."""

    def placed(name: str, folder: Path) -> str:
        content, path = (source / name).read_bytes(), folder / name
        if path.exists() and path.read_bytes() != content:
            path = path.with_stem(f"{path.stem[:150]}-{digest(content)[:16]}")
        write_whole(path, content)
        return path.name

    require_whole_trees(result, source)
    if any(Path(name).suffix not in (".conllu", ".trees") for name in tree_files(result)):
        raise DamagedResultError("it names a file that holds no trees")
    kept = result.kept
    if kept and not (kept.endswith(".safetensors") and (source / kept).is_file()):
        raise DamagedResultError(f"its probe {kept} is missing")
    names = {name: placed(name, space.results_folder) for name in tree_files(result)}
    return msgspec.structs.replace(
        result,
        predictions=result.predictions and names[result.predictions],
        gold=result.gold and names[result.gold],
        kept=kept and placed(kept, space.probes_folder),
        checksums={new: digest((source / old).read_bytes()) for old, new in names.items()},
    )


def opened_export(file: Path, treebank: _Treebank) -> Path:
    """A folder of the export's results, which lasts as long as this process."""
    scratch = tempfile.mkdtemp(prefix="synprobe-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return _unpack(file, treebank, Path(scratch))


def _unpack(file: Path, treebank: _Treebank, root: Path) -> Path:
    folder = root / "results"
    folder.mkdir()
    with _members(file, treebank) as read:
        names = msgspec.json.decode(read("0"), type=list[_Name])
        for number, name in enumerate(names, start=1):
            (folder / name).write_bytes(read(str(number)))
    return folder


@contextmanager
def _members(file: Path, treebank: _Treebank) -> Iterator[Callable[[str], bytes]]:
    """Reads a member by its name, unsealed."""
    try:
        with zipfile.ZipFile(file) as archive:
            infos = archive.infolist()
            if {info.compress_type for info in infos} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise ValueError("it is packed in another way")
            if sum(info.file_size for info in infos) > _MOST_EXPANSION * file.stat().st_size:
                raise ValueError("it is far too small for the files that it lists")

            def read(name: str) -> bytes:
                with archive.open(name) as member:  # with a size, no more is ever inflated
                    return member.read(archive.getinfo(name).file_size + 1)

            header = msgspec.json.decode(read(_HEADER), type=_Header)
            if header.version > _VERSION:
                raise SynprobeError(f"{file} comes from a newer synprobe; upgrade synprobe")
            key = header.seal and opening_key(header.seal, treebank, read("0"), "0")
            yield (lambda name: key.open_bytes(read(name), name)) if key else read
    except _FAULTS as error:
        raise SynprobeError(f"{file} is damaged, or is no export of results ({error})") from None
