"""From the paths that a user gives to a treebank."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from synprobe.errors import FileError, SynprobeError
from synprobe.progress import notice
from synprobe.specs.treebank import SPLITS, TreebankSpec, as_treebank_spec
from synprobe.syntax.published import published_folder
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.splits import complete_splits, split_named_in, thinned
from synprobe.syntax.tree_files import SUFFIXES, TreeFile, read_tree_files
from synprobe.syntax.treebank import Treebank
from synprobe.syntax.trees import TREE_KINDS, Sentence

_KNOWN_SUFFIXES = [suffix for suffixes in SUFFIXES.values() for suffix in suffixes]


def load_treebank(spec: TreebankSpec | str | Path | None = None) -> Treebank:
    spec = as_treebank_spec(spec)
    treebank = _read(replace(spec, path=published_folder(spec.path) if spec.path else None))
    words = [word for split in treebank.splits.values() for s in split for word in s.words]
    if 2 * sum(not word.strip("_") for word in words) > len(words):
        raise SynprobeError(
            f"most words of {treebank.name} are blanked out with _; "
            "its makers say how to restore them"
        )
    return (
        thinned(treebank, spec.max_sentences, spec.split_seed) if spec.max_sentences else treebank
    )


def whole_treebank(spec: TreebankSpec | str | Path | None) -> Treebank:
    """One with all three splits. What was done to it is announced."""
    treebank = load_treebank(spec)
    for split, sentences in treebank.splits.items():
        if not sentences:
            raise SynprobeError(
                f"the {split} split is empty: {treebank.name} has too few distinct sentences "
                "to draw it from"
            )
    for note in treebank.notes():
        notice(note)
    return treebank


def _read(spec: TreebankSpec) -> Treebank:
    named = {split: Path(path) for split in SPLITS if (path := getattr(spec, split)) is not None}
    if spec.path is None and not named:
        notice("No treebank given: using the bundled synthetic sample.")
        return sample_treebank()
    paths = {} if spec.path is None else _paths_by_split(Path(spec.path))
    paths |= {split: _tree_paths(path) for split, path in named.items()}
    every_path = [path for group in paths.values() for path in group]
    read = read_tree_files(every_path, dialect=spec.dialect, charset=spec.charset)
    files = {file.path: file for file in read}
    given = {
        split: _sentences(split, [files[path] for path in group]) for split, group in paths.items()
    }
    if len({frozenset(files[path].kind for path in group) for group in paths.values()}) > 1:
        raise SynprobeError("the splits hold different kinds of tree: give files of one kind")
    splits, origins = complete_splits(given, seed=spec.split_seed)
    source = Path(spec.path or next(iter(named.values()))).resolve()
    return Treebank(
        name=source.name if source.is_dir() else source.stem,
        splits=splits,
        origins=origins,
        dialect=next((file.dialect for file in read if file.dialect), None),
        removed=dict(sum((file.removed for file in read), Counter[str]())),
    )


def _tree_paths(path: Path) -> list[Path]:
    if not path.exists():
        raise SynprobeError(f"no such treebank file or folder: {path}")
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _KNOWN_SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
    )
    if not found:
        raise SynprobeError(
            f"{path} holds no treebank files ({', '.join(_KNOWN_SUFFIXES)}); "
            "name others with --train, --dev and --test"
        )
    return found


def _paths_by_split(path: Path) -> dict[str, list[Path]]:
    found = _tree_paths(path)
    if not path.is_dir():
        return {"train": found}
    groups: dict[str, list[Path]] = {}
    unnamed = []
    for file in found:
        if split := split_named_in(file.relative_to(path)):
            groups.setdefault(split, []).append(file)
        else:
            unnamed.append(file)
    if unnamed and len(groups) == 1:
        # One stray "test" in a name is no official split, and guessing would drop the rest.
        ((split, group),) = groups.items()
        raise SynprobeError(
            f"{group[0]} is named as {split}, but {unnamed[0]} names no split; "
            "name the splits with --train, --dev and --test, or pool a folder with --train alone"
        )
    if unnamed and groups:
        notice(f"Left out {len(unnamed):,} file(s) that belong to no split, such as {unnamed[0]}.")
    return groups or {"train": found}


def _sentences(split: str, files: Sequence[TreeFile]) -> list[Sentence]:
    """A split's sentences. Files of both kinds give each sentence both its trees."""
    arcs, phrases = (
        [(f.path, line, s) for f in files if f.kind == kind for line, s in f.entries if s]
        for kind in TREE_KINDS
    )
    if not arcs and not phrases:
        raise SynprobeError(f"the {split} split is empty: {files[0].path} holds no sentences")
    if not arcs or not phrases:
        return [sentence for _, _, sentence in arcs or phrases]
    advice = "to use one kind of tree, name its files with --train, --dev and --test"
    if len(arcs) != len(phrases):
        raise SynprobeError(
            f"the {split} split has {len(arcs):,} dependency trees ({arcs[0][0]}) but "
            f"{len(phrases):,} constituent trees ({phrases[0][0]}); {advice}"
        )
    merged = []
    for (path, line, sentence), (other_path, other_line, other) in zip(arcs, phrases, strict=True):
        if sentence.words != other.words:
            raise FileError(
                path, line, f"the words differ from {other_path}:{other_line}; {advice}"
            )
        merged.append(replace(sentence, constituents=other.constituents))
    return merged
