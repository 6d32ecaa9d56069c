"""Results on minimal pairs: one JSON file a run, beside the probes'. None holds a sentence."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.specs.values import Pool
from synprobe.store.files import identity_of, write_whole
from synprobe.store.matching import matching_revisions
from synprobe.store.result_descriptions import in_words, model_of, natural
from synprobe.store.result_selection import (
    Selection,
    is_at_layers,
    require_results,
    select_results,
    wanted_values,
)
from synprobe.store.results import Record
from synprobe.store.workspace import Workspace

PAIRS = "pairs"  # what these records have as their `probe`
_VERSION = 1

Condition = Literal["intact", "erased", "control"]
Interval = tuple[float, float] | None  # None: too few pairs


class Erasure(Struct, kw_only=True, frozen=True):
    """All that decides an eraser and its control."""

    cache: str  # its identity
    erase: str
    among: tuple[str, ...]
    layer: int
    pool: Pool
    seed: int


class PairRun(Struct, kw_only=True, frozen=True):
    """All that decides a result."""

    revision: str
    base: str | None  # of the model under an adapter
    head: str | None = None  # the digest of a head that the revision does not cover
    pairs_digest: str
    start_token: bool
    precision: str
    algorithm: int
    erasure: Erasure | None = None

    @property
    def name(self) -> str:
        what = f"erased-layer{self.erasure.layer}" if self.erasure else "intact"
        return f"{PAIRS}-{what}-{identity_of(self)[:16]}"


class Outcome(Struct, kw_only=True, frozen=True):
    """Of each item, in one condition."""

    holds: list[list[bool]]  # each of its predictions; a pair has one
    scores: list[list[float]]  # the log-probability of each of its sentences, in bits
    bits: list[float]  # the loss is these over `tokens`
    tokens: list[int]


class GroupScore(Struct, kw_only=True, frozen=True):
    """docs/behaviour.md describes the fields."""

    group: str
    condition: Condition
    pairs: int
    accuracy: float
    ci: Interval
    ties: int
    loss: float
    further: list[float] = []
    change: float | None = None
    change_ci: Interval = None
    loss_change: float | None = None
    loss_change_ci: Interval = None
    gap: float | None = None
    gap_ci: Interval = None


class Readability(Struct, kw_only=True, frozen=True):
    """Test accuracy of a linear probe fitted on dev, which the eraser saw as little as test."""

    before: float
    after: float
    majority: float
    test_words: int
    fitted_words: int
    directions: int  # that were erased


class PairResult(Struct, kw_only=True, frozen=True):
    format: Literal["synprobe-pairs"] = "synprobe-pairs"
    version: Annotated[int, Meta(le=_VERSION)] = _VERSION
    run: PairRun
    model: str
    checkpoint: str | None
    step: int | None
    causal: bool
    last_layer: int | None = None  # of the model
    pair_set: str  # its name
    treebank: str | None = None  # that the eraser was fitted on
    readable: Readability | None = None
    overall: Annotated[list[GroupScore], Meta(min_length=1)]  # by condition, of all pairs
    groups: list[GroupScore]
    outcomes: dict[Condition, Outcome]
    created: str
    versions: dict[str, str]


class PairStore:
    """A workspace's results on pairs."""

    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.results_folder / PAIRS

    def path(self, run: PairRun) -> Path:
        return self.folder / f"{run.name}.json"

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.json"))

    def find(self, run: PairRun) -> PairResult | None:
        return _readable(self.path(run)) if self.path(run).exists() else None

    def save(self, result: PairResult) -> None:
        write_whole(self.path(result.run), msgspec.json.encode(result) + b"\n")

    def record(self, result: PairResult) -> Record:
        return _as_record(result, self.path(result.run))

    def records(self) -> list[Record]:
        """All that can be read. Any other file is named, and left out."""
        return [_as_record(found, path) for path in self.paths() if (found := _readable(path))]


def _readable(path: Path) -> PairResult | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=PairResult)
    except (OSError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        notice(f"{path} is damaged, or from a newer synprobe ({error}); it is left out.")
        return None


def _as_record(result: PairResult, path: Path) -> Record:
    """Flat, and without the scores of single pairs."""
    slim = msgspec.structs.replace(result, outcomes={})
    fields: Record = msgspec.json.decode(msgspec.json.encode(slim))
    del fields["format"], fields["outcomes"]
    run = fields.pop("run")
    erasure = run.pop("erasure") or dict.fromkeys(Erasure.__struct_fields__)
    return {"name": path.stem, "probe": PAIRS, **run, **erasure, **fields, "result": str(path)}


def is_of_pairs(record: Record) -> bool:
    return "pairs_digest" in record


def load_pair_results(workspace: str | Path | None = None, **selection: Any) -> list[Record]:
    """The stored results on minimal pairs, a record for each intact run and each erased layer:
    all, or those selected, as by `model="gpt2", layer=6`. A key of probes alone selects none."""
    space = Workspace(workspace)
    records = PairStore(space).records()
    found = _selected(records, {k: v for k, v in selection.items() if v is not None}, space)
    order = ("pair_set", "model", "checkpoint", "revision", "erase", "layer")
    return sorted(found, key=lambda r: [natural(str("" if r[k] is None else r[k])) for k in order])


def any_results(
    selection: Selection, *, workspace: str | Path | None, with_layerless: bool = False
) -> list[Record]:
    """Those of probes, then those on pairs."""
    on_pairs = load_pair_results(workspace, **selection)
    try:
        found = select_results(None, selection, workspace=workspace, with_layerless=with_layerless)
    except SynprobeError:  # no probe has a key such as `erase`
        if not on_pairs:
            raise
        return on_pairs
    return found + on_pairs


def require_any_results(
    selection: Selection, *, workspace: str | Path | None, with_layerless: bool = False
) -> list[Record]:
    """As `any_results`, but a selection that fits nothing is an error."""
    found = any_results(selection, workspace=workspace, with_layerless=with_layerless)
    return found or require_results(None, selection, workspace=workspace)


def _selected(records: list[Record], selection: Selection, space: Workspace) -> list[Record]:
    found = records
    for key, value in selection.items():
        values = wanted_values(value)
        if key == "model" and records:
            known = {*map(model_of, records)}
            revisions = matching_revisions(value, known, space.names.of("model"))
            found = [record for record in found if record["revision"] in revisions]
        elif key == "layer":
            found = [r for r in found if is_at_layers(r, values) or in_words(r["layer"]) in values]
        else:
            found = [
                r for r in found if key in r and key != "treebank" and in_words(r[key]) in values
            ]
    return found


def pair_file(given: object, workspace: Workspace) -> Path | None:
    """The file of the one result on pairs that has this name, start of a name, or path."""
    text = given.get("result") if isinstance(given, dict) else given
    if not isinstance(text, str | Path) or not (name := Path(text).name).startswith(f"{PAIRS}-"):
        return None
    found = [
        path
        for path in PairStore(workspace).paths()
        if (path.name.startswith(name) if name == text else path.resolve() == Path(text).resolve())
    ]
    if len(found) > 1:
        raise SynprobeError(f"{name} fits {len(found):,} results; give one's whole name")
    return found[0] if found else None
