"""From the paths that a user gives to a treebank."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.specs.treebank import SPLITS, TreebankSpec, as_treebank_spec
from synprobe.syntax.folders import Selection, select_files, treebanks_in
from synprobe.syntax.published import published_folder
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.split_sentences import FAULTY, MASKED, split_sentences
from synprobe.syntax.splits import complete_splits, thinned
from synprobe.syntax.text_files import content_digest
from synprobe.syntax.tree_files import TreeFile, read_tree_files
from synprobe.syntax.treebank import OFFICIAL, Treebank
from synprobe.syntax.trees import Sentence

__all__ = ["load_treebank", "source_digest", "treebanks_in", "whole_treebank"]

_FAULTS_SHOWN = 5


def load_treebank(spec: TreebankSpec | str | Path | None = None) -> Treebank:
    """Read a treebank. A test split that is named alone leaves train and dev empty."""
    spec = _local(spec)
    if spec.is_sample:
        notice("No treebank given: using the bundled synthetic sample.")
    treebank = sample_treebank() if spec.is_sample else _read(spec)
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
    selection = Selection({}) if spec.path is None else select_files(Path(spec.path))
    for split, path in spec.named_splits.items():
        selection = selection.with_split(split, Path(path))
    return selection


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
    read = read_tree_files(
        every_path, dialect=spec.dialect, charset=spec.charset, skip_faulty=spec.skip_faulty
    )
    files = {file.path: file for file in read}
    given, left_out = {}, {}
    for split, group in paths.items():
        given[split], left_out[split] = split_sentences(split, [files[path] for path in group])
    if len({frozenset(files[path].kind for path in group) for group in paths.values()}) > 1:
        raise SynprobeError("the splits hold different kinds of tree: give files of one kind")
    splits: dict[str, Sequence[Sentence]]
    if spec.test is not None and len(given) == 1:
        splits, origins = {s: given.get(s, []) for s in SPLITS}, dict.fromkeys(SPLITS, OFFICIAL)
    else:
        splits, origins = complete_splits(given, seed=spec.split_seed)
    _show_examples(selection, read)
    first = spec.path or next(iter(spec.named_splits.values()))
    # A link keeps the name that the user knows it by, and will select it by.
    source = Path(os.path.abspath(first))  # noqa: PTH100
    return Treebank(
        name=source.name if source.is_dir() else source.stem,
        splits=splits,
        origins=origins,
        dialect=next((file.dialect for file in read if file.dialect), None),
        removed=dict(sum((file.removed for file in read), Counter[str]())),
        source=_digest(selection),
        left_out=dict(sum(left_out.values(), Counter[str]())),
        remarks=tuple(_left_out_notes(selection, left_out)),
    )


def _left_out_notes(selection: Selection, by_split: Mapping[str, Counter[str]]) -> Iterator[str]:
    """Notes travel with a cache that is shared without its treebank, so they hold only counts."""
    for reason in (MASKED, FAULTY):
        counts = {split: counted[reason] for split, counted in by_split.items() if counted[reason]}
        shares = ", ".join(f"{count:,} of {split}" for split, count in counts.items())
        if counts:
            where = f" ({shares})" if len(by_split) > 1 else ""
            yield f"Left out {sum(counts.values()):,} {reason}{where}."
    for reason, group in selection.left_out.items():
        if group:
            yield f"Left out {len(group):,} file(s) {reason}."


def _show_examples(selection: Selection, files: Sequence[TreeFile]) -> None:
    """The user alone is told where to look."""
    for reason, group in selection.left_out.items():
        if group:
            notice(f"The first of {len(group):,} file(s) {reason}: {group[0]}")
    for fault in islice((fault for file in files for fault in file.faults.values()), _FAULTS_SHOWN):
        notice(f"Skipped {fault}")
