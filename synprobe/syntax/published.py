"""Open treebanks and minimal pairs by name, downloaded once from their makers' repositories."""

import os
import re
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.syntax.repositories import CRAFT, GUM, Layout

HOST_VARIABLE = "SYNPROBE_TREEBANK_HOST"
FOLDER_VARIABLE = "SYNPROBE_TREEBANKS"
_HOST = "https://github.com"
_LICENCE = "LICENSE.txt"
_NOTE = "SOURCE.txt"
_LICENCE_LINES = 25
_MAX_BYTES = 8 * 10**9
_FIRST_WITH_SPLITS = {"gum": 9, "craft": 4}
_NAME = re.compile(r"(UD_[\w-]+|gum|keyaki|craft)(?:@(\w[\w.-]*))?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class _Release:
    name: str
    repository: str
    tag: str
    files: str  # a pattern for the trees' paths in the repository
    layout: Layout | None = None  # if it lists its splits


_PAIR_SETS = {
    "blimp": _Release(
        name="blimp@master", repository="alexwarstadt/blimp", tag="master", files=r"data/\w+\.jsonl"
    ),
    "syntaxgym": _Release(
        name="syntaxgym@HEAD",
        repository="cpllab/syntactic-generalization",
        tag="HEAD",
        files=r"test_suites/json/[\w-]+\.json",
    ),
}


def is_published_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def published_folder(given: str | Path) -> Path:
    """The folder of the treebank with this name. A path comes first, and is left as it is."""
    match = _NAME.fullmatch(str(given))
    if match is None or Path(given).exists():
        return Path(given)
    return _fetched(_release(match[1], match[2]))


def published_pairs(given: str | Path, path: Path | None = None) -> Path:
    """Likewise, the folder of `blimp` or `syntaxgym`. `path` is where `given` would be."""
    release, path = _PAIR_SETS.get(str(given)), path or Path(given)
    return path if release is None or path.exists() else _fetched(release)


def _fetched(release: _Release) -> Path:
    import filelock
    import pooch

    root = Path(os.environ.get(FOLDER_VARIABLE) or pooch.os_cache("synprobe") / "treebanks")
    folder = root.absolute() / release.name
    if not folder.exists():
        _require_listed_splits(*release.name.split("@"))
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / f".{release.name}.lock"):
            if not folder.exists():
                _download(release, folder)
    notice(f"{release.name} is its makers' work, under the licence in {folder / _LICENCE}")
    return folder


def _require_listed_splits(name: str, version: str) -> None:
    major = re.match(r"\d+", version)
    if major and int(major[0]) < (first := _FIRST_WITH_SPLITS.get(name, 0)):
        raise SynprobeError(
            f"{name}@{version} does not list its splits; name release {first} or a later one, or "
            "give files of your own with --train, --dev and --test"
        )


def _release(name: str, version: str | None) -> _Release:
    layout = {"gum": GUM, "craft": CRAFT}.get(name)
    if name == "gum":
        version = version or "11.1.0"
        # The words of the Reddit documents are blanked out.
        repository, tag, files = "amir-zeldes/gum", f"V{version}", r"const/GUM_(?!reddit)\w+\.ptb"
    elif name == "craft":
        version = version or "5.0.2"
        repository, tag, files = "UCDenver-ccp/CRAFT", f"v{version}", rf"{CRAFT.trees}/\w+\.tree"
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
    return _Release(
        name=f"{name}@{version}", repository=repository, tag=tag, files=files, layout=layout
    )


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
    if release.layout and release.layout.splits:
        try:
            split_of = release.layout.splits(lambda path: archive.read(members[path]).decode())
        except KeyError as error:
            raise ValueError(f"it has no {error.args[0]} to list its splits") from None
        trees = {
            path: f"{split}/{name}"
            for path, name in trees.items()
            if (split := split_of.get(PurePosixPath(name).stem))
        }
        if not trees:
            raise ValueError("its splits list none of its trees")
    for path, name in trees.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(archive.read(members[path]))
    absent = f"{release.repository} has no licence file; see its README.".encode()
    (folder / _LICENCE).write_bytes(archive.read(members[licences[0]]) if licences else absent)
    ending = PurePosixPath(next(iter(trees))).suffix
    return sum(path.endswith(ending) for path in members) - len(trees)
