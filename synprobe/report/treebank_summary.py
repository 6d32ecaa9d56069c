"""What `treebank info` prints."""

from collections.abc import Sequence
from typing import Any

from synprobe.report.columns import format_columns
from synprobe.specs.probing import ProbeSpec
from synprobe.syntax.encodings import ENCODINGS, Encoding
from synprobe.syntax.encodings.dependency import ROOT
from synprobe.syntax.metrics import Counts, evaluate
from synprobe.syntax.treebank import Treebank
from synprobe.syntax.trees import ConstituentTree, Sentence, Tree, TreeKind, is_projective


def summarise_treebank(treebank: Treebank) -> dict[str, Any]:
    """Each split's size, origin and ceilings, and all that was done to the data."""
    splits = {}
    for split, sentences in treebank.splits.items():
        ceilings: dict[str, float] = {}
        for kind in treebank.kinds if sentences else ():
            ceilings |= _ceilings(kind, sentences)
        lengths = [len(sentence.words) for sentence in sentences]
        splits[split] = {
            "sentences": len(lengths),
            "words": sum(lengths),
            "longest": max(lengths, default=0),
            "origin": treebank.origins[split],
            "ceilings": ceilings,
        }
    return {
        "name": treebank.name,
        "kinds": treebank.kinds,
        "synthetic": treebank.synthetic,
        "dialect": treebank.dialect,
        "removed": dict(treebank.removed),
        "left_out": dict(treebank.left_out),
        "also_in_train": treebank.overlap(),
        "splits": splits,
        "notes": treebank.notes(),
    }


def _ceilings(kind: TreeKind, sentences: Sequence[Sentence]) -> dict[str, float]:
    """Each encoding's score for gold labels, decoded."""
    safe, doubtful = 0, []
    for sentence in sentences:
        if size := _size_if_plain(sentence.tree(kind)):
            safe += size
        else:
            doubtful.append(sentence)
    return {
        name: Counts.of([(safe, safe, safe), *_round_trips(encoding, doubtful)]).f1
        for name, encoding in ENCODINGS.items()
        if encoding.kind == kind
    }


def _size_if_plain(tree: Tree) -> int:
    """The arcs or brackets of a tree that every built-in encoding holds whole; 0 for any other.

    Most trees are plain, and encoding them only to get them back would be most of the work.
    """
    if isinstance(tree, ConstituentTree):
        return len(tree.brackets) if all(label.isalnum() for label, _, _ in tree.brackets) else 0
    roots = [head for head, name in zip(tree.heads, tree.relations, strict=True) if ROOT in name]
    return len(tree.heads) if not any(roots) and is_projective(tree.heads) else 0


def _round_trips(encoding: Encoding[Any], sentences: Sequence[Sentence]) -> list[list[int]]:
    gold = [sentence.tree(encoding.kind) for sentence in sentences]
    decoded = [
        encoding.tree_from_labels(encoding.labels_from_tree(tree), sentence)[0]
        for tree, sentence in zip(gold, sentences, strict=True)
    ]
    scored = evaluate(encoding.kind, gold, decoded, ProbeSpec.convention)
    return list(scored.headline.rows.tolist())


def format_summary(summary: dict[str, Any]) -> str:
    splits = summary["splits"].values()
    rows = [["", *summary["splits"]]]
    for field in ("sentences", "words", "longest"):
        rows.append([field, *(f"{split[field]:,}" for split in splits)])
    for name in max((split["ceilings"] for split in splits), key=len):
        cells = (f"{s['ceilings'][name]:.2f}" if s["ceilings"] else "-" for s in splits)
        rows.append([f"{name} ceiling", *cells])
    title = f"{summary['name']}: {' and '.join(summary['kinds'])}"
    return "\n".join([title, format_columns(rows, left=1), *summary["notes"]])
