"""The key of a sealed export of results. As for a cache, it is made of the treebank itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from synprobe.errors import SynprobeError
from synprobe.specs.treebank import TreebankSpec, as_treebank_spec
from synprobe.store.files import printable
from synprobe.store.results import Record
from synprobe.store.workspace import Workspace
from synprobe.syntax.trees import TreeKind

if TYPE_CHECKING:
    from synprobe.store.sealing import Key

_Treebank = TreebankSpec | str | Path | None


class Seal(Struct, kw_only=True, frozen=True):
    """All that a sealed export shows: what it takes to open it."""

    treebank: str
    kinds: tuple[TreeKind, ...]
    notes: tuple[str, ...]


def closing_key(
    records: Sequence[Record], treebank: _Treebank, space: Workspace
) -> tuple[Seal, "Key"]:
    """From the copy by which the results were selected, or else from their cache."""
    from synprobe.store.sealing import Key
    from synprobe.syntax.loading import load_treebank

    spec = as_treebank_spec(treebank)
    is_copy = bool(spec.named_splits or (spec.path and Path(spec.path).exists()))
    # A copy has selected them by content, so only a transfer can bring in another treebank.
    if not is_copy or any(record["test_treebank"] for record in records):
        _require_one_treebank(records)
    if is_copy:
        own = load_treebank(spec)
        seal = Seal(treebank=own.name, kinds=own.kinds, notes=tuple(own.notes()))
        return seal, Key.of(own.splits, own.kinds)
    identities = {record["cache"] for record in records}
    held = [
        cache
        for cache in space.caches()
        if cache.manifest.identity in identities and cache.manifest.holds_treebank
    ]
    # All must hold the same sentences: a thinned one would open results on more than it holds.
    contents = {tuple(s.digest for s in cache.manifest.treebank.splits.values()) for cache in held}
    if len(contents) != 1 or identities - {cache.manifest.identity for cache in held}:
        raise SynprobeError(
            f"sealing takes the treebank itself; give your copy of {records[0]['treebank']} "
            "with --treebank"
        )
    info = held[0].manifest.treebank
    splits = {split: held[0].sentences(split) for split in info.splits}
    return Seal(treebank=info.name, kinds=info.kinds, notes=info.notes), Key.of(splits, info.kinds)


def _require_one_treebank(records: Sequence[Record]) -> None:
    """One treebank's owners must not get another's text."""
    sources = {record["treebank_source"] or record["cache"] for record in records}
    sources |= {
        record["test_source"] or record["settings"].get("test_cache")
        for record in records
        if record["test_treebank"]
    }
    if len(sources) > 1:
        raise SynprobeError(
            "a sealed export opens with one treebank, and these results may be of several; "
            "select those of one with --treebank PATH --where test_treebank=none"
        )


def opening_key(seal: Seal, treebank: _Treebank, sealed: bytes, label: str) -> "Key":
    """The key of the user's copy, once it has opened `sealed`."""
    from synprobe.store.sealing import Key
    from synprobe.syntax.loading import load_treebank

    spec, name = as_treebank_spec(treebank), printable(seal.treebank)
    if spec.is_sample and name != "sample":
        raise SynprobeError(f"these results are sealed; give your copy of {name} with --treebank")
    own = load_treebank(spec)
    if {*seal.kinds} <= {*own.kinds}:
        key = Key.of(own.splits, seal.kinds)
        try:
            key.open_bytes(sealed, label)
        except ValueError:
            pass
        else:
            return key
    raise SynprobeError(
        f"your treebank does not open these results, which were sealed with {name}; check its "
        f"release, --dialect, --split-seed and --max-sentences. {printable(' '.join(seal.notes))}"
    )
