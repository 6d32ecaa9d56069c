"""From the paths that a user gives to a treebank."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from synprobe.errors import FileError, SynprobeError
from synprobe.progress import notice
from synprobe.specs.treebank import SPLITS, TreebankSpec, as_treebank_spec
from synprobe.syntax.folders import Selection, select_files, tree_paths, treebanks_in
from synprobe.syntax.published import published_folder
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.splits import complete_splits, thinned
from synprobe.syntax.text_files import content_digest
from synprobe.syntax.tree_files import TreeFile, read_tree_files
from synprobe.syntax.treebank import OFFICIAL, Treebank
from synprobe.syntax.trees import TREE_KINDS, Sentence

__all__ = ["load_treebank", "source_digest", "treebanks_in", "whole_treebank"]


def load_treebank(spec: TreebankSpec | str | Path | None = None) -> Treebank:
    """Read a treebank. A test split that is named alone leaves train and dev empty."""
    spec = _local(spec)
    if spec.is_sample:
        notice("No treebank given: using the bundled synthetic sample.")
    treebank = sample_treebank() if spec.is_sample else _read(spec)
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
    """One with all three splits, or a test split named alone. What was done to it is announced."""
    treebank = load_treebank(spec)
    for split, sentences in treebank.splits.items():
        if not sentences and not treebank.is_test_only:
            raise SynprobeError(
                f"the {split} split is empty: {treebank.name} has too few distinct sentences "
                "to draw it from"
            )
    for note in treebank.notes():
        notice(note)
    return treebank


def source_digest(spec: TreebankSpec | str | Path | None) -> str:
    """What `Treebank.source` would be, without parsing a tree.

    It follows the content of the tree files and the split that each is given as. Their paths,
    their line endings, thinning and the split seed do not change it.
    """
    spec = _local(spec)
    return str(sample_treebank().source) if spec.is_sample else _digest(_select(spec))


def _local(given: TreebankSpec | str | Path | None) -> TreebankSpec:
    spec = as_treebank_spec(given)
    return replace(spec, path=published_folder(spec.path) if spec.path else None)


def _select(spec: TreebankSpec) -> Selection:
    found = Selection({}) if spec.path is None else select_files(Path(spec.path))
    named = {split: tree_paths(Path(path)) for split, path in spec.named_splits.items()}
    return replace(found, paths=found.paths | named)


def _digest(selection: Selection) -> str:
    # A lone file is the same source whether it is given as the treebank or as one split.
    lines = sorted(
        f"{split if len(selection.paths) > 1 else ''} {content_digest(path)}"
        for split, group in selection.paths.items()
        for path in group
    )
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _read(spec: TreebankSpec) -> Treebank:
    selection = _select(spec)
    paths = selection.paths
    every_path = [path for group in paths.values() for path in group]
    read = read_tree_files(every_path, dialect=spec.dialect, charset=spec.charset)
    files = {file.path: file for file in read}
    given = {
        split: _sentences(split, [files[path] for path in group]) for split, group in paths.items()
    }
    if len({frozenset(files[path].kind for path in group) for group in paths.values()}) > 1:
        raise SynprobeError("the splits hold different kinds of tree: give files of one kind")
    splits: dict[str, Sequence[Sentence]]
    if spec.test is not None and len(given) == 1:
        splits, origins = {s: given.get(s, []) for s in SPLITS}, dict.fromkeys(SPLITS, OFFICIAL)
    else:
        splits, origins = complete_splits(given, seed=spec.split_seed)
    source = Path(spec.path or next(iter(spec.named_splits.values()))).resolve()
    return Treebank(
        name=source.name if source.is_dir() else source.stem,
        splits=splits,
        origins=origins,
        dialect=next((file.dialect for file in read if file.dialect), None),
        removed=dict(sum((file.removed for file in read), Counter[str]())),
        source=_digest(selection),
        remarks=tuple(
            f"Left out {len(group):,} file(s) {reason}, such as {group[0].name!r}."
            for reason, group in selection.left_out.items()
            if group
        ),
    )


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
