"""All that weakens a score, in words."""

from typing import Any

from synprobe.specs.treebank import SPLITS
from synprobe.syntax.metrics import FEWEST_SENTENCES


def caveats(record: dict[str, Any]) -> list[str]:
    """Overlap with train, drawn and thinned splits, and too small a test split."""
    sample = record["sample"] or {"sentences": {}, "also_in_train": {}, "origins": {}}
    sizes, overlap = sample["sentences"], sample["also_in_train"]
    found = []
    for split in ("test", "dev"):
        if count := overlap.get(split):
            among = f" of {sizes[split]:,}" if split in sizes else ""
            found.append(f"{count:,}{among} {split} sentences also stand in train")
    if record["version"] == 1 and "test" not in overlap:
        unknown = "overlap with train" if "dev" in overlap else "overlap, thinning and drawn splits"
        found.append(f"{unknown} not recorded")
    for split in SPLITS:
        if origin := sample["origins"].get(split):
            found.append(f"{split}: {origin.removeprefix('as given; ')}")
    if record["ci"] is None and record["test"] is not None:
        found.append(f"no interval from under {FEWEST_SENTENCES} test sentences")
    return found


def sizes_in_words(record: dict[str, Any]) -> str:
    sizes = (record["sample"] or {"sentences": {}})["sentences"]
    parts = [f"{sizes[split]:,} {split}" for split in SPLITS if split in sizes]
    return f"{', '.join(parts)} sentences" if parts else ""
