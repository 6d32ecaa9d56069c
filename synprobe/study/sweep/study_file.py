"""A study file, read and checked. docs/studies.md lists its keys."""

import difflib
import tomllib
from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from synprobe.errors import SynprobeError
from synprobe.probe.requests import probes_asked
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.files import slug
from synprobe.store.shards import MAX_SHARDS
from synprobe.study.sweep.pair_runs import PairFiles, PairsAsked
from synprobe.study.sweep.patterns import matching_paths, matching_revisions
from synprobe.syntax.folders import treebanks_in
from synprobe.syntax.published import is_published_name
from synprobe.syntax.text_files import read_text
from synprobe.syntax.trees import TREE_KINDS

_MAX_BYTES = 2**20
_DELETING = {"gpus": 0, "cpus": 1, "memory_gb": 2, "time_minutes": 30}
_Table = dict[str, Any]
_Checked = TypeVar("_Checked", bound=Struct)
_Positive = Annotated[int, Meta(ge=1)]
_Names = Annotated[list[str], Meta(min_length=1)]
_Numbers = Annotated[list[int], Meta(min_length=1)]
_Entries = Annotated[list[str | _Table], Meta(min_length=1)]
# These go into a job script, where a line break would start a command.
_Word = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f]+\Z")]
_Flag = Annotated[str, Meta(pattern=r"\A[a-z][a-z-]*\Z")]


class _Grid(Struct, kw_only=True):
    models: _Entries
    treebanks: _Entries
    recipes: _Names | None = None
    max_sentences: int | None = None  # for each treebank that gives none of its own
    pairs: _Names | None = None
    erase: _Names | None = None
    # The rest are ProbeSpec's, whose defaults hold.
    layers: str | int | _Numbers | None = None
    setups: _Names | None = None
    probes: _Names | None = None
    encodings: _Names | None = None
    tags: _Names | None = None
    strategies: _Names | None = None
    scores: _Names | None = None
    beams: _Numbers | None = None
    seeds: _Numbers | None = None
    control: bool | None = None
    mdl: bool | None = None
    decoder: str | None = None
    hidden: int | None = None
    given: int | None = None
    train_sentences: _Numbers | None = None
    batch_sentences: int | None = None
    keep_tuned: bool | None = None
    rank: int | None = None
    epochs: int | None = None
    shift_pool: int | None = None
    search: str | None = None
    pool: str | None = None
    convention: str | None = None
    memory: str | None = None


class _Model(Struct, kw_only=True):
    name: str
    revision: str | None = None
    revisions: _Names | None = None


class _Treebank(Struct, kw_only=True):
    path: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    dialect: str | None = None
    charset: str | None = None
    split_seed: int | None = None
    max_sentences: int | None = None
    skip_faulty: bool | None = None


class _Extraction(Struct, kw_only=True):
    shards: Annotated[int, Meta(ge=1, le=MAX_SHARDS)] = 1
    backend: str | None = msgspec.field(default=None, name="format")
    spacing: str | None = None
    pool: str | None = None
    batch_tokens: int | None = None
    device_map: str | None = None
    memory: str | None = None


class Resources(Struct, kw_only=True, frozen=True):
    # A job is warned 90 s before its limit, and needs time to get somewhere first.
    time_minutes: Annotated[int, Meta(ge=5)] = 240
    cpus: _Positive = 4
    memory_gb: _Positive = 32
    gpus: Annotated[int, Meta(ge=0)] = 1
    max_parallel: _Positive = 16
    partition: _Word | None = None
    account: _Word | None = None
    qos: _Word | None = None
    constraint: _Word | None = None
    options: dict[_Flag, _Word] = {}


class _Top(Struct, kw_only=True):
    grid: list[_Table] | _Table = []
    precision: str | None = None
    delete_caches: bool = False
    caches_at_once: _Positive = 4
    extract: _Table = {}
    slurm: _Table = {}


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One model on one treebank, and one spec to probe it with."""

    extract: ExtractSpec
    treebank: TreebankSpec
    probe: ProbeSpec
    pairs: list[PairsAsked]


@dataclass(frozen=True, kw_only=True)
class Study:
    name: str
    cells: list[Cell]
    shards: int
    delete_caches: bool
    caches_at_once: int
    resources: dict[str, Resources]  # for each kind of stage


def read_study(
    path: Path, *, delete_caches: bool = False, trust_remote_code: bool = False
) -> Study:
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise SynprobeError(f"{path} is no study file: it is larger than 1 MB")
    text = read_text(path, TreebankSpec.charset)
    try:
        overrides = {"delete_caches": True} if delete_caches else {}
        return _study(tomllib.loads(text) | overrides, path, trust_remote_code)
    except (tomllib.TOMLDecodeError, SynprobeError) as error:
        raise SynprobeError(f"{path}: {error}") from None
    except RecursionError:
        raise SynprobeError(f"{path}: its values are nested too deeply") from None


def _study(document: _Table, path: Path, trust_remote_code: bool) -> Study:
    shared = {key: document[key] for key in _keys(_Grid) if key in document}
    top = _checked(document, _Top, "the study", also=_keys(_Grid))
    extraction = _checked(top.extract, _Extraction, "[extract]")
    common: _Table = _given(top, ProbeSpec) | {"trust_remote_code": trust_remote_code}
    folder = path.absolute().parent
    cells, pair_files = [], PairFiles(folder)
    for number, table in enumerate(top.grid or [{}] if isinstance(top.grid, list) else [top.grid]):
        grid = _checked(shared | table, _Grid, f"grid {number + 1}")
        probes = _probe_specs(grid, common)
        pairs = pair_files.asked(grid.pairs or (), grid.erase or (), probes[0].layers)
        models = [model for entry in grid.models for model in _models(entry, folder)]
        treebanks = [
            t for entry in grid.treebanks for t in _treebanks(entry, folder, grid.max_sentences)
        ]
        for treebank, model in product(treebanks, models):
            extract = ExtractSpec(**model | _given(extraction, ExtractSpec) | common)
            cells += [
                Cell(extract=extract, treebank=treebank, probe=spec, pairs=pairs) for spec in probes
            ]
    stages: dict[str, _Table] = {"extract": {}, "probe": {}, "delete": _DELETING}
    for_all = {key: value for key, value in top.slurm.items() if key not in stages}
    _checked(top.slurm, Resources, "[slurm]", also=tuple(stages))
    return Study(
        name=slug(path.stem),
        cells=cells,
        shards=extraction.shards,
        delete_caches=top.delete_caches,
        caches_at_once=top.caches_at_once,
        resources={
            stage: _checked(
                for_all | usual | _table(top.slurm.get(stage, {}), stage),
                Resources,
                f"[slurm.{stage}]",
            )
            for stage, usual in stages.items()
        },
    )


def _table(value: Any, stage: str) -> _Table:
    if not isinstance(value, dict):
        raise SynprobeError(f"slurm.{stage} must be a table: [slurm.{stage}]")
    return value


def _probe_specs(grid: _Grid, common: _Table) -> list[ProbeSpec]:
    options = _given(grid, ProbeSpec) | common
    if isinstance(grid.layers, list):
        options["layers"] = ",".join(map(str, grid.layers))
    recipes: list[Any] = grid.recipes or [ProbeSpec.recipe]
    specs = [ProbeSpec(**options, recipe=recipe) for recipe in recipes]
    for spec in specs:
        probes_asked(spec, TREE_KINDS, "")
    return specs


def _models(entry: str | _Table, folder: Path) -> list[_Table]:
    model = _checked({"name": entry} if isinstance(entry, str) else entry, _Model, "a model")
    if model.revision and model.revisions:
        raise SynprobeError(f"give {model.name} a revision or revisions, and not both")
    folders = [str(path) for path in matching_paths(model.name, folder) if path.is_dir()]
    wanted = model.revisions or ([model.revision] if model.revision else [])
    revisions: list[str | None] = [*matching_revisions(model.name, wanted)]
    return [
        {"model": name, "revision": revision}
        for name, revision in product(folders or [model.name], revisions or [None])
    ]


def _treebanks(entry: str | _Table, folder: Path, most: int | None) -> list[TreebankSpec]:
    table = {"path": entry} if isinstance(entry, str) else entry
    options: _Table = {"max_sentences": most} | _given(
        _checked(table, _Treebank, "a treebank"), TreebankSpec
    )
    pattern: Any = options.get("path")
    if options.get("path") == "sample" and not (folder / "sample").exists():
        del options["path"]
    elif not options.keys() & {"path", "train", "dev", "test"}:
        raise SynprobeError("a treebank needs a path, or train, dev and test")
    for key in options.keys() & {"path", "train", "dev", "test"}:
        local = folder / Path(options[key]).expanduser()
        if local.exists() or key != "path" or not is_published_name(options[key]):
            options[key] = local
    if not isinstance(options.get("path"), Path):
        return [TreebankSpec(**options)]
    paths = [one for path in matching_paths(pattern, folder) for one in treebanks_in(path)]
    return [replace(TreebankSpec(**options), path=path) for path in paths]


def _given(table: Struct, spec: type) -> _Table:
    values = {field.name: getattr(table, field.name, None) for field in fields(spec)}
    return {name: value for name, value in values.items() if value is not None}


def _keys(kind: type[Struct]) -> tuple[str, ...]:
    return kind.__struct_encode_fields__


def _checked(
    table: _Table, kind: type[_Checked], where: str, also: tuple[str, ...] = ()
) -> _Checked:
    known = (*_keys(kind), *also)
    for key in table:
        if key not in known:
            nearest = difflib.get_close_matches(key.lower().replace("-", "_"), known, 1)
            mend = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
            raise SynprobeError(f"unknown key {key!r} in {where}; {mend}")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise SynprobeError(f"in {where}: {str(error).replace('$.', '')}") from None
