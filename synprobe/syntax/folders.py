"""Which files of a folder are a treebank's, and which split each belongs to."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.syntax.repositories import Layout, clone_around, layout_of
from synprobe.syntax.splits import family_of, section_split, split_named_in
from synprobe.syntax.text_files import read_text
from synprobe.syntax.tree_files import KIND_OF_SUFFIX
from synprobe.syntax.trees import TREE_KINDS

_UD_FILE = re.compile(r"(\w+)-ud-(?:train|dev|test)(?:-\w{1,2})*\.conllu")
_UNRELEASED = "not-to-release"  # where Universal Dependencies keeps its working files
_OWN_PAPERS = re.compile(rf"(?i)licen[cs]e(\.\w+)?|\.git|{_UD_FILE.pattern}")
_NAME_THEM = "name the splits with --train, --dev and --test"
_NO_PART = "that are not part of the release"
_NO_SPLIT = "that belong to no split"
_MOST_LISTED = 20


@dataclass(frozen=True)
class Selection:
    """A treebank's files by split, and the tree files beside them that are not its own."""

    paths: dict[str, list[Path]]
    left_out: dict[str, list[Path]] = field(default_factory=dict)  # by reason

    def with_split(self, split: str, path: Path) -> "Selection":
        """With this file, or all the released files of this folder, as that split."""
        found = _tree_paths(path)
        working = [file for file in found if _UNRELEASED in file.relative_to(path).parts]
        released = sorted({*found} - {*working}) or found
        unreleased = [*self.left_out.get(_NO_PART, []), *sorted({*found} - {*released})]
        return Selection(self.paths | {split: released}, self.left_out | {_NO_PART: unreleased})


def _tree_paths(path: Path) -> list[Path]:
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
    if layout_of(folder):
        return [folder]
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
        or (len(inner) > 1 and _holds_strangers(inner))
    )
    return found if is_several else [folder]


def _holds_strangers(inner: Mapping[Path, Sequence[Path]]) -> bool:
    """Whether some folders are whole treebanks, which the folders beside them are no part of."""
    alone = [child for child in inner if _stands_alone(child)]
    unsplit = [child for child, held in inner.items() if not _claims(held)]
    return len(alone) > 1 or (bool(alone) and bool(unsplit))


def _claims(files: Iterable[Path]) -> set[tuple[str, str]]:
    """The kinds of tree and the splits that these files name."""
    return {
        (KIND_OF_SUFFIX[file.suffix.lower()], split)
        for file in files
        if (split := split_named_in(file))
    }


def _stands_alone(folder: Path) -> bool:
    if folder.name.startswith("UD_") or layout_of(folder):
        return True
    names = (path.name for path in folder.iterdir())
    return any(map(_OWN_PAPERS.fullmatch, names))


def _ud_names(files: Iterable[Path]) -> set[str]:
    return {match[1] for file in files if (match := _UD_FILE.fullmatch(file.name))}


def select_files(path: Path) -> Selection:
    """The files that `--treebank PATH` means. Those that name no split stand as train."""
    found = _tree_paths(path)
    if not path.is_dir():
        return Selection({"train": found})
    if (clone := clone_around(path)) and (selection := _from_clone(path, found, *clone)):
        return selection
    files = [file.relative_to(path) for file in found]
    top, *others = {file.parts[0] for file in files}
    if not others and (path / top).is_dir() and not split_named_in(Path(top)):
        return select_files(path / top)  # as an unpacked archive has it
    if len(several := _treebanks(path, files)) > 1:
        raise SynprobeError(
            f"{path} holds {len(several):,} treebanks; give one of them, or pool them with "
            f"--train alone:{_listed(several)}"
        )
    released = _released(files)
    _require_one_treebank(path, released)
    paths, unnamed = _by_split(
        {path / file: split_named_in(file) or section_split(file) for file in released}
    )
    if unnamed and len(paths) == 1:
        # One stray "test" in a name is no official split, and guessing would drop the rest.
        ((split, group),) = paths.items()
        raise SynprobeError(
            f"{group[0]} is named as {split}, but {unnamed[0]} names no split; "
            f"{_NAME_THEM}, or pool a folder with --train alone"
        )
    left_out = {
        _NO_PART: [path / file for file in sorted({*files} - {*released})],
        _NO_SPLIT: unnamed if paths else [],
    }
    return Selection(paths or {"train": unnamed}, left_out)


def _by_split(split_of: Mapping[Path, str | None]) -> tuple[dict[str, list[Path]], list[Path]]:
    """Each split's files, and those of none."""
    paths: dict[str, list[Path]] = {}
    for file, split in split_of.items():
        paths.setdefault(split or "", []).append(file)
    unnamed = paths.pop("", [])
    return paths, unnamed


def _from_clone(path: Path, found: list[Path], root: Path, layout: Layout) -> Selection | None:
    """None for a folder of other files that merely lies in the clone."""
    folder = root / layout.trees if path == root else path
    own = [file for file in found if file.parent == folder]
    if not own and path == root:
        own = found
    left_out = {f"outside {layout.trees}/": sorted({*found} - {*own})}
    if layout.splits is None:
        return Selection({"train": own}, left_out)
    try:
        split_of = layout.splits(lambda name: read_text(root / name, "utf-8-sig"))
    except ValueError as error:
        raise SynprobeError(f"cannot tell the splits of {root}: {error}; {_NAME_THEM}") from None
    paths, unlisted = _by_split({file: split_of.get(file.stem) for file in own})
    return Selection(paths, left_out | {_NO_SPLIT: unlisted}) if paths else None


def _released(files: Sequence[Path]) -> list[Path]:
    """Beside a Universal Dependencies release, drafts and copies of its splits are not."""
    release = {file for file in files if len(file.parts) == 1 and _UD_FILE.fullmatch(file.name)}
    if not release:
        return [file for file in files if _UNRELEASED not in file.parts] or list(files)
    taken = _claims(release)
    on_top = [file for file in files if len(family_of(file).parts) == 1]
    return [file for file in on_top if file in release or _claims([file]) - taken]


def _require_one_treebank(folder: Path, files: Sequence[Path]) -> None:
    """Refuse files whose names show them to be several treebanks, or several copies of one."""
    for kind in TREE_KINDS:
        splits_of: dict[Path, set[str]] = {}
        places: dict[tuple[str, str], set[Path]] = {}
        for file in (file for file in files if KIND_OF_SUFFIX[file.suffix.lower()] == kind):
            if split := split_named_in(file):
                family = family_of(file)
                splits_of.setdefault(family, set()).add(split)
                places.setdefault(("split", split), set()).add(family.parent)
            # One document in two formats, or one section of the Penn Treebank in two folders.
            name = file.stem if not split and section_split(file) else str(file.with_suffix(""))
            places.setdefault(("document", name), set()).add(file)
        doubles = [place for group in places.values() if len(group) > 1 for place in group]
        if sum(len(splits) > 1 for splits in splits_of.values()) > 1 or len(_ud_names(files)) > 1:
            doubles = list(splits_of)
        if doubles:
            raise SynprobeError(
                f"{folder} holds several treebanks, or several copies of one; which is meant? Give "
                f"it a folder of its own, or {_NAME_THEM}:{_listed({folder / d for d in doubles})}"
            )


def _listed(paths: Collection[Path]) -> str:
    lines = [str(path) for path in sorted(paths)[:_MOST_LISTED]]
    if len(paths) > len(lines):
        lines.append(f"and {len(paths) - len(lines):,} more")
    return "".join(f"\n  {line}" for line in lines)
