"""Globs in a study: over folders, and over a model's revisions on the Hub."""

import fnmatch
import glob
from collections.abc import Sequence
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.store.result_descriptions import natural


def matching_paths(pattern: str, folder: Path) -> list[Path]:
    """In natural order. A path that exists is itself, whatever characters it has."""
    path = Path(pattern).expanduser()
    if (folder / path).exists() or not glob.has_magic(pattern):
        return [folder / path]
    found = glob.glob(str(path), root_dir=folder)  # noqa: PTH207  (it takes absolute patterns)
    if not found:
        raise SynprobeError(f"nothing fits {pattern!r} in {folder}")
    return [folder / name for name in sorted(found, key=natural)]


def matching_revisions(model: str, wanted: Sequence[str]) -> list[str]:
    """Only a pattern makes the Hub list the model's branches and tags."""
    known = _references(model) if any(map(glob.has_magic, wanted)) else []
    revisions = []
    for name in wanted:
        found = sorted(fnmatch.filter(known, name), key=natural) if glob.has_magic(name) else [name]
        if not found:
            raise SynprobeError(f"no revision of {model} fits {name!r}")
        revisions += found
    return list(dict.fromkeys(revisions))


def _references(model: str) -> list[str]:
    import huggingface_hub

    try:
        references = huggingface_hub.list_repo_refs(model)
    except Exception as error:  # the Hub's own errors, and those of its HTTP client
        reason = str(error).strip().partition("\n")[0]
        raise SynprobeError(f"cannot list the revisions of {model} ({reason}); name them") from None
    return [reference.name for reference in (*references.branches, *references.tags)]
