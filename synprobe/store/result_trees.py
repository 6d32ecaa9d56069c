"""The predicted and gold trees that are stored with a result."""

from pathlib import Path
from typing import Literal

from synprobe.store.results import DamagedResultError, Record, read_result, require_whole_trees
from synprobe.syntax.tree_files import read_tree_file
from synprobe.syntax.trees import Sentence

# Stored trees are already normalised, and this dialect removes nothing.
STORED_DIALECT = "gum"


def stored_trees(record: Record, part: Literal["gold", "predictions"]) -> list[Sentence | None]:
    """One for each test sentence. A failed parse is None."""
    if not record[part]:
        raise DamagedResultError(f"{record['name']} was stored without its {part} trees")
    path = Path(record["result"])
    result = read_result(path)
    require_whole_trees(result, path.parent)
    entries = read_tree_file(Path(record[part]), dialect=STORED_DIALECT, charset="utf-8").entries
    if len(entries) != len(result.counts):
        raise DamagedResultError(
            f"{record[part]} is damaged (it holds {len(entries):,} of {len(result.counts):,} trees)"
        )
    return [sentence for _, sentence in entries]
