"""Open treebanks by name, downloaded once from their makers' repositories."""

import os
import re
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from synprobe.errors import SynprobeError
from synprobe.progress import notice

HOST_VARIABLE = "SYNPROBE_TREEBANK_HOST"
FOLDER_VARIABLE = "SYNPROBE_TREEBANKS"
_HOST = "https://github.com"
_LICENCE = "LICENSE.txt"
_NOTE = "SOURCE.txt"
_LICENCE_LINES = 25
_MAX_BYTES = 8 * 10**9
_NAME = re.compile(r"(UD_[\w-]+|gum|keyaki)(?:@(\w[\w.-]*))?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class _Release:
    name: str
    repository: str
    tag: str
    files: str  # a pattern for the trees' paths in the repository


def is_published_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def published_folder(given: str | Path) -> Path:
    """The folder of the treebank with this name. A path comes first, and is left as it is."""
    match = _NAME.fullmatch(str(given))
    if match is None or Path(given).exists():
        return Path(given)
    import filelock
    import pooch

    release = _release(match[1], match[2])
    root = Path(os.environ.get(FOLDER_VARIABLE) or pooch.os_cache("synprobe") / "treebanks")
    folder = root.absolute() / release.name
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / f".{release.name}.lock"):
            if not folder.exists():
                _download(release, folder)
    notice(f"{release.name} is its makers' work, under the licence in {folder / _LICENCE}")
    return folder


def _release(name: str, version: str | None) -> _Release:
    if name == "gum":
        version = version or "11.1.0"
        # The words of the Reddit documents are blanked out.
        repository, tag, files = "amir-zeldes/gum", f"V{version}", r"const/GUM_(?!reddit)\w+\.ptb"
    elif name == "keyaki":
        version = version or "master"
        repository, tag, files = "ajb129/KeyakiTreebank", version, r"treebank/[^/]+\.psd"
    elif version:
        repository, tag, files = f"UniversalDependencies/{name}", f"r{version}", r"[^/]+\.conllu"
    else:
        raise SynprobeError(
            f"no such treebank file or folder: {name}; to download it, name a release, "
            f"as in {name}@2.9"
        )
    return _Release(name=f"{name}@{version}", repository=repository, tag=tag, files=files)


def _download(release: _Release, folder: Path) -> None:
    import pooch

    host = os.environ.get(HOST_VARIABLE, _HOST).rstrip("/")
    address = f"{host}/{release.repository}/archive/{release.tag}.zip"
    notice(f"Downloading {address}")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        archive, unpacked = Path(scratch, "archive.zip"), Path(scratch, "treebank")
        try:
            pooch.HTTPDownloader(progressbar=True)(address, str(archive), None)
            with zipfile.ZipFile(archive) as opened:
                left_out = _unpack(opened, release, unpacked)
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            raise SynprobeError(
                f"cannot get {release.name} from {address} ({error}); check its name, its "
                "release and the network, or give a folder of your own"
            ) from None
        note = f"From {address}; {left_out:,} other tree file(s) there were left out."
        (unpacked / _NOTE).write_text(f"{note}\n")
        unpacked.rename(folder)
    licence = (folder / _LICENCE).read_text("utf-8", "replace").splitlines()[:_LICENCE_LINES]
    notice("\n    ".join([f"{note} Its licence begins:", *filter(str.isprintable, licence)]))


def _unpack(archive: zipfile.ZipFile, release: _Release, folder: Path) -> int:
    """The trees and the licence. Returns how many files with their ending were left out."""
    members = {name.partition("/")[2]: name for name in archive.namelist()}
    trees = {
        path: PurePosixPath(path).name for path in members if re.fullmatch(release.files, path)
    }
    licences = [path for path in members if re.fullmatch(r"(?i)licen[cs]e(\.\w+)?", path)]
    if not trees:
        raise ValueError("it holds no trees")
    if sum(archive.getinfo(members[path]).file_size for path in (*trees, *licences)) > _MAX_BYTES:
        raise ValueError(f"it unpacks to more than {_MAX_BYTES // 10**9} GB")
    if release.name.startswith("gum@"):
        split_of = _gum_splits(
            archive.read(members["splits.md"]) if "splits.md" in members else b""
        )
        trees = {p: f"{split_of[n[:-4]]}/{n}" for p, n in trees.items() if n[:-4] in split_of}
    for path, name in trees.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(archive.read(members[path]))
    absent = f"{release.repository} has no licence file; see its README.".encode()
    (folder / _LICENCE).write_bytes(archive.read(members[licences[0]]) if licences else absent)
    ending = PurePosixPath(next(iter(trees))).suffix
    return sum(path.endswith(ending) for path in members) - len(trees)


def _gum_splits(page: bytes) -> dict[str, str]:
    """Each document's split, from the lists in splits.md."""
    sections = re.findall(r"(?ms)^## (train|dev|test)\s*$(.*?)(?=^#|\Z)", page.decode())
    if len(sections) != 3:
        raise ValueError("it has no splits.md with train, dev and test")
    return {name: split for split, text in sections for name in re.findall(r"GUM_\w+", text)}
