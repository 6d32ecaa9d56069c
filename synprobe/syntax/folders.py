"""Which files of a folder are a treebank's, and which split each belongs to."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.syntax.splits import section_split, split_named_in, stem_before_split
from synprobe.syntax.tree_files import KIND_OF_SUFFIX

_UD_FILE = re.compile(r"(\w+)-ud-(?:train|dev|test)(?:-\w{1,2})*\.conllu")
_UNRELEASED = "not-to-release"  # where Universal Dependencies keeps its working files
_OWN_PAPERS = re.compile(r"(?i)licen[cs]e(\.\w+)?|\.git")
_NAME_THEM = "name the splits with --train, --dev and --test"
_MOST_LISTED = 20


@dataclass(frozen=True)
class Selection:
    """A treebank's files by split, and the tree files beside them that are not its own."""

    paths: dict[str, list[Path]]
    left_out: dict[str, list[Path]] = field(default_factory=dict)  # by reason


def tree_paths(path: Path) -> list[Path]:
    """The file itself, or every tree file under the folder."""
    if not path.exists():
        raise SynprobeError(f"no such treebank file or folder: {path}")
    if not path.is_dir():
        return [path]
    found = sorted(_tree_files_under(path))
    if not found:
        raise SynprobeError(
            f"{path} holds no treebank files ({', '.join(KIND_OF_SUFFIX)}); "
            "name others with --train, --dev and --test"
        )
    return found


def _tree_files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterable[Path]:
    """Links to folders are followed, which `rglob` does not do."""
    if (real := folder.resolve()) in above:
        return
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _tree_files_under(path, (*above, real))
        elif path.suffix.lower() in KIND_OF_SUFFIX:
            yield path


def treebanks_in(path: str | Path) -> list[Path]:
    """The treebanks in a folder of treebanks. Any other path or name gives just itself."""
    folder = Path(path)
    if not folder.is_dir():
        return [folder]
    return _treebanks(folder, [file.relative_to(folder) for file in _tree_files_under(folder)])


def _treebanks(folder: Path, files: Sequence[Path]) -> list[Path]:
    inner: dict[Path, list[Path]] = {}
    for file in sorted(files):
        top, *rest = file.parts
        if rest and top != _UNRELEASED:
            inner.setdefault(folder / top, []).append(Path(*rest))
    if any(len(file.parts) == 1 and split_named_in(file) for file in files):
        return [folder]
    if any(split_named_in(Path(child.name)) for child in inner):
        return [folder]
    found = [path for child in inner for path in _treebanks(child, inner[child])]
    claims = Counter(claim for held in inner.values() for claim in _claims(held))
    is_several = (
        len(found) > len(inner)
        or max(claims.values(), default=0) > 1
        or sum(map(_stands_alone, inner)) > 1
    )
    return found if is_several else [folder]


def _claims(files: Iterable[Path]) -> set[tuple[str, str]]:
    """The kinds of tree and the splits that these files name."""
    return {
        (KIND_OF_SUFFIX[file.suffix.lower()], split)
        for file in files
        if (split := split_named_in(file))
    }


def _stands_alone(folder: Path) -> bool:
    names = [path.name for path in folder.iterdir()]
    return any(_OWN_PAPERS.fullmatch(name) or _UD_FILE.fullmatch(name) for name in names)


def _ud_names(files: Iterable[Path]) -> set[str]:
    return {match[1] for file in files if (match := _UD_FILE.fullmatch(file.name))}


def select_files(path: Path) -> Selection:
    """The files that `--treebank PATH` means. Those that name no split stand as train."""
    found = tree_paths(path)
    if not path.is_dir():
        return Selection({"train": found})
    files = [file.relative_to(path) for file in found]
    if len(several := _treebanks(path, files)) > 1:
        raise SynprobeError(
            f"{path} holds {len(several):,} treebanks; give one of them, or pool them with "
            f"--train alone:{_listed(several)}"
        )
    released = [f for f in files if len(f.parts) == 1 and _UD_FILE.fullmatch(f.name)]
    if not released or any(len(f.parts) == 1 and split_named_in(f) for f in {*files} - {*released}):
        released = [file for file in files if _UNRELEASED not in file.parts] or files
    _require_one_treebank(path, released)
    groups: dict[str | None, list[Path]] = {}
    for file in released:
        groups.setdefault(split_named_in(file) or section_split(file), []).append(path / file)
    unnamed = groups.pop(None, [])
    paths = {split: group for split, group in groups.items() if split}
    if unnamed and len(paths) == 1:
        # One stray "test" in a name is no official split, and guessing would drop the rest.
        ((split, group),) = paths.items()
        raise SynprobeError(
            f"{group[0]} is named as {split}, but {unnamed[0]} names no split; "
            f"{_NAME_THEM}, or pool a folder with --train alone"
        )
    left_out = {
        "that are not part of the release": [path / f for f in sorted({*files} - {*released})],
        "that belong to no split": unnamed if paths else [],
    }
    return Selection(paths or {"train": unnamed}, left_out)


def _require_one_treebank(folder: Path, files: Sequence[Path]) -> None:
    """Refuse files whose names show them to be several treebanks, side by side."""
    splits_of: dict[tuple[str, Path], set[str | None]] = {}
    for file in files:
        if not split_named_in(file.parent) and (split := split_named_in(file)):
            family = file.parent / f"{stem_before_split(file.name)}*"
            splits_of.setdefault((KIND_OF_SUFFIX[file.suffix.lower()], family), set()).add(split)
    whole = [key for key, splits in splits_of.items() if len(splits) > 1]
    if len(_ud_names(files)) > 1 or len({kind for kind, _ in whole}) < len(whole):
        raise SynprobeError(
            f"{folder} seems to hold several treebanks; which is meant? Give it a folder of its "
            f"own, or {_NAME_THEM}:{_listed({folder / family for _, family in splits_of})}"
        )


def _listed(paths: Collection[Path]) -> str:
    lines = [str(path) for path in sorted(paths)[:_MOST_LISTED]]
    if len(paths) > len(lines):
        lines.append(f"and {len(paths) - len(lines):,} more")
    return "".join(f"\n  {line}" for line in lines)
