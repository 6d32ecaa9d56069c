"""Deleting results, with the files that only they use."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from synprobe.errors import SynprobeError
from synprobe.store.pair_results import is_of_pairs, pair_file, require_any_results
from synprobe.store.result_descriptions import grouped_by
from synprobe.store.result_selection import Given, ambiguity, require_results
from synprobe.store.results import DamagedResultError, Record, ResultStore, read_result
from synprobe.store.workspace import Workspace

_RESULT_NAME = re.compile(r".+-[0-9a-f]{16}\.json")
_TREE_SUFFIXES = (".conllu", ".trees")


def remove_results(
    *results: Given,
    workspace: str | Path | None = None,
    everything: bool = False,
    dry_run: bool = False,
    **selection: Any,
) -> list[Path]:
    """Delete these results, each of which must name just one; or else all that are selected.

    Their predictions go too, and any gold trees or probe that no other result uses. Returns the
    files, which with `dry_run` stay.
    """
    space = Workspace(workspace)
    if not (results or everything or any(value is not None for value in selection.values())):
        raise SynprobeError("name the results to delete, select them with options, or add --all")
    doomed = [] if results else _selected(selection, space)
    paths: list[Path] = []
    for given in results:
        if of_pairs := pair_file(given, space):
            paths.append(of_pairs)
            continue
        if damaged := _damaged_files(given, space):
            paths += damaged
            continue
        found = require_results(given, selection, workspace=space.root)
        if len(found) > 1:
            raise ambiguity(found, str(given))
        if not _is_in(Path(found[0]["result"]), space):
            raise SynprobeError(f"{given} is not among the results of {space.root}")
        doomed += found
    names = {record["name"] for record in doomed}
    staying = [r for r in ResultStore(space.results_folder).records() if r["name"] not in names]
    needed = {path.name for path in files_of(staying)}
    paths += [path for path in files_of(doomed) if path.name not in needed and path.exists()]
    # Results first: one that outlived its trees would look damaged.
    for path in () if dry_run else sorted(paths, key=lambda path: path.suffix != ".json"):
        path.unlink(missing_ok=True)
    return paths


def files_of(records: Iterable[Record]) -> list[Path]:
    parts = ("result", "predictions", "gold", "kept")
    return list(dict.fromkeys(Path(r[part]) for r in records for part in parts if r.get(part)))


def _selected(selection: dict[str, Any], space: Workspace) -> list[Record]:
    found = require_any_results(selection, workspace=space.root)
    # A name that two things share may list both, but must not delete both.
    for key, content in (("model", "revision"), ("treebank", "treebank_source")):
        if selection.get(key) is not None and _has_namesakes(found, key, content):
            if any(map(is_of_pairs, found)):
                raise SynprobeError(f"several models are named {selection[key]}; give a folder")
            raise ambiguity(found, f"{key}={selection[key]}")
    return found


def _has_namesakes(records: Sequence[Record], name: str, content: str) -> bool:
    groups = grouped_by(records, lambda record: record[name])
    return any(len({record[content] for record in group} - {None}) > 1 for group in groups)


def _is_in(path: Path, space: Workspace) -> bool:
    return path.parent.resolve() == space.results_folder.resolve()


def _damaged_files(given: Given, space: Workspace) -> list[Path]:
    """A result that cannot be read is known by its name alone. A stray file is not ours."""
    if not isinstance(given, str | Path):
        return []
    path = space.results_folder / f"{Path(given).name.removesuffix('.json')}.json"
    is_here = Path(given).name == str(given) or _is_in(Path(given), space)
    if not (is_here and _RESULT_NAME.fullmatch(path.name) and path.is_file()):
        return []
    try:
        read_result(path)
    except DamagedResultError:
        return [path, *filter(Path.exists, map(path.with_suffix, _TREE_SUFFIXES))]
    return []
