"""A plain file of predicted trees, scored as a stored result was."""

from pathlib import Path
from typing import get_args

from synprobe.errors import SynprobeError
from synprobe.specs.probing import Convention
from synprobe.store.result_selection import EXPORT_SUFFIX, is_file
from synprobe.store.result_trees import STORED_DIALECT, stored_trees
from synprobe.store.results import Record
from synprobe.syntax.metrics import UUAS, Counts, evaluate, metric_name, undirected_counts


def is_file_of_trees(given: object) -> bool:
    if not isinstance(given, str | Path) or not is_file(given):
        return False
    return Path(given).suffix.lower() not in (".json", EXPORT_SUFFIX)


def counts_of_file(path: Path, record: Record, *, skip_faulty: bool) -> Counts:
    """Against the record's gold trees, by its metric."""
    from synprobe.syntax.scoring import paired_trees

    stored_trees(record, "gold")  # so that damage there is not blamed on the user's file
    kind, gold, predicted = paired_trees(
        Path(record["gold"]), path, dialect=STORED_DIALECT, skip_faulty=skip_faulty
    )
    if record["metric"] == UUAS:
        return undirected_counts(gold, predicted)
    for convention in get_args(Convention):
        if record["metric"].endswith(metric_name(kind, convention)):
            return evaluate(kind, gold, predicted, convention).headline
    raise SynprobeError(f"a file of trees cannot be scored by {record['metric']}")
