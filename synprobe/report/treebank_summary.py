"""What `treebank info` prints."""

from typing import Any

from synprobe.report.columns import format_columns
from synprobe.specs.probing import ProbeSpec
from synprobe.syntax.encodings import ENCODINGS
from synprobe.syntax.metrics import evaluate
from synprobe.syntax.treebank import Treebank


def summarise_treebank(treebank: Treebank) -> dict[str, Any]:
    splits = {}
    for split, sentences in treebank.splits.items():
        ceilings = {}
        for name, encoding in ENCODINGS.items():
            if sentences and encoding.kind in treebank.kinds:
                gold = [sentence.tree(encoding.kind) for sentence in sentences]
                decoded = [
                    encoding.tree_from_labels(encoding.labels_from_tree(tree), sentence)[0]
                    for tree, sentence in zip(gold, sentences, strict=True)
                ]
                scored = evaluate(encoding.kind, gold, decoded, ProbeSpec.convention)
                ceilings[name] = scored.headline.f1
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
