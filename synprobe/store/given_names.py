"""What the user called each model and treebank.

A cache or a result holds no path, since it may be shared. The paths stay here, in the workspace,
where they tell apart two things of one name.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from synprobe.progress import notice
from synprobe.store.files import identity_of, printable, to_json, write_whole

Kind = Literal["model", "treebank"]


class GivenName(Struct, kw_only=True, frozen=True):
    kind: Kind
    content: str  # a model's revision, or a treebank's source
    name: str  # as caches and results have it
    given: str  # an absolute path, or a name on the Hub
    part: str | None = None  # where several files were named: the digest of the one at `given`


class GivenNames:
    """A file for each, so that workers add theirs without a lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, entry: GivenName) -> None:
        path = self._folder / f"{identity_of(entry)[:16]}.json"
        if not path.exists() or path.read_bytes() != to_json(entry):
            write_whole(path, to_json(entry))

    def of(self, kind: Kind) -> list[GivenName]:
        """Oldest first."""
        return [entry for entry in self._entries() if entry.kind == kind]

    def _entries(self) -> Iterator[GivenName]:
        for path in sorted(self._folder.glob("[!.]*.json"), key=lambda p: p.lstat().st_mtime_ns):
            try:
                yield msgspec.json.decode(path.read_bytes(), type=GivenName)
            except (OSError, msgspec.DecodeError):
                notice(f"Left out {path}, which is damaged and can be deleted.")


def labels(
    things: Iterable[tuple[str, str]],
    entries: Iterable[GivenName],
    hints: Mapping[str, str] | None = None,
) -> dict[tuple[str, str], str]:
    """For each name and content, a label that no other content has.

    That is the name where it is enough, else as much of the path as it takes, else the name with
    the content's entry in `hints` and the start of its digest.
    """
    paths: dict[tuple[str, str], tuple[str, ...]] = {}
    for entry in entries:
        if Path(entry.given).is_absolute():
            paths.setdefault((entry.name, entry.content), Path(entry.given).parts[1:])
    found = {}
    every = {*things, *paths}
    for name, content in every:
        others = [paths.get(other, ()) for other in every - {(name, content)} if other[0] == name]
        own = paths.get((name, content), ())
        label = _shortest_ending(own, [path for path in others if path != own], name)
        if own in others or (others and not own):
            hint = (hints or {}).get(content)
            label += f" ({hint})" * bool(hint) + f"@{content[:8]}"
        found[name, content] = printable(label)
    return found


def _shortest_ending(own: tuple[str, ...], others: list[tuple[str, ...]], name: str) -> str:
    if not own or not others:
        return name
    # A folder above the thing itself is always shown, since that is what the names lacked.
    lengths = range(2, len(own))
    enough = (n for n in lengths if all(other[-n:] != own[-n:] for other in others))
    return "/".join(own[-next(enough, len(own)) :])
