"""Results: one JSON file a run, with its predicted trees beside it."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.store.caveats import caveats
from synprobe.store.files import digest, identity_of, slug, write_whole

RESULT_VERSION = 2

Record = dict[str, Any]
# No path, so that a result from elsewhere cannot bring another file into a report.
FileName = Annotated[str, Meta(pattern=r"\A\w[\w.-]*\Z", max_length=200)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]


class Run(Struct, kw_only=True, frozen=True):
    """All that decides a result. Where it ran is no part of that."""

    cache: str  # the cache's identity
    probe: str
    encoding: str | None = None
    strategy: str | None = None
    decoder: str | None = None
    setup: str
    feature_set: str | None  # which of the cache's: frz, rnd-0, ...
    twin: str | None = None  # the fingerprint of a random model's weights
    layer: Count | None
    recipe: str
    seed: int
    beam: Count | None = None
    score: str | None = None
    metric: str
    settings: dict[str, Any]  # the recipe with its defaults, and the algorithm's version

    def __post_init__(self) -> None:
        if not isinstance(self.settings.get("test_cache"), str | None):
            raise ValueError("`test_cache` is no cache's identity")

    @property
    def name(self) -> str:
        layer = None if self.layer is None else f"layer{self.layer}"
        subject = self.encoding or self.strategy or self.settings.get("tags") or self.probe
        parts = (str(subject), self.setup, layer)
        return f"{slug('-'.join(filter(None, parts)))}-{identity_of(self)[:16]}"


class Control(Struct, kw_only=True, frozen=True):
    """Test accuracy of whole labels, in percent."""

    accuracy: float
    control_accuracy: float
    selectivity: float
    ci: tuple[float, float] | None  # of the selectivity


class DescriptionLength(Struct, kw_only=True, frozen=True):
    """Of the training labels."""

    kbits: float
    uniform_kbits: float
    compression: float
    blocks: list[tuple[int, float]]  # words, bits


class Conditional(Struct, kw_only=True, frozen=True):
    """What a layer adds to the layer `given`."""

    given: int
    test_alone: float  # the score from that layer alone
    bits_gained: float  # a word, on test
    ci: tuple[float, float] | None


class Sample(Struct, kw_only=True, frozen=True):
    """The data behind a score, with all that weakens it."""

    sentences: dict[str, int]  # by split
    words: dict[str, int]
    also_in_train: dict[str, int]  # sentences of dev and of test
    origins: dict[str, str]  # how each split that is not as given came about: drawn, thinned


class Result(Struct, kw_only=True, frozen=True):
    """What is stored of one run. docs/results.md describes the fields."""

    format: Literal["synprobe-result"] = "synprobe-result"
    version: int = RESULT_VERSION
    run: Run
    title: str = ""  # the probe in words, such as "NAP left-corner, joint score, beam 100"
    unit: Literal["word", "token"] = "word"  # the leaves of the trees that were scored
    directed: bool = True  # whether the direction of a predicted arc means anything
    fit: str = ""  # results that have the same one come from one fit, and are no separate seeds
    model: str
    revision: str
    checkpoint: str | None = None
    step: int | None = None
    causal: bool | None = None
    last_layer: Count | None = None  # of the model
    treebank: str
    treebank_source: str | None = None  # digest of its files
    test_source: str | None = None  # likewise, of `test_treebank`
    sample: Sample | None = None
    test_treebank: str | None = None  # where the test split came from another cache
    test_digest: str  # of the gold trees that were scored
    synthetic: bool
    incremental: bool | None = None
    dev: float | None
    test: float | None  # None: no trees were predicted, and `scores` hold all that was measured
    ci: tuple[float, float] | None  # None: too few test sentences
    scores: dict[str, float]
    diagnostics: dict[str, Any]
    analyses: dict[str, dict[str, dict[str, int | float]]] = {}
    control: Control | None = None
    mdl: DescriptionLength | None = None
    conditional: Conditional | None = None
    bits: list[float] | None = None  # per test sentence: the code length of its gold labels
    leaves: list[Count] | None = None  # per test sentence: the words or tokens that `bits` codes
    counts: list[tuple[Count, Count, Count]]  # per test sentence: matched, gold, predicted
    predictions: FileName | None  # a file name, beside the result's
    gold: FileName | None = None  # likewise: the trees that were scored against
    kept: FileName | None = None  # the trained probe, in the workspace's probes folder or here
    checksums: dict[str, str] = {}  # of `predictions` and `gold`; the store fills them
    created: str | None = None  # ISO 8601, UTC
    versions: dict[str, str]
    seconds: float


class DamagedResultError(SynprobeError):
    """A file among the results that is cut off, or is no result at all."""


class ResultStore:
    """A folder of results."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._named: set[str] = set()

    def path(self, run: Run) -> Path:
        return self.folder / f"{run.name}.json"

    def find(self, run: Run) -> Result | None:
        """The run's result, if it is there and whole, with its predicted and gold trees."""
        if not self.path(run).exists():
            return None
        try:
            result = read_result(self.path(run))
            require_whole_trees(result, self.folder)
        except DamagedResultError as error:
            if run.name not in self._named:
                self._named.add(run.name)
                notice(f"{error}; that run counts as not done.")
            return None
        return result

    def save(self, result: Result, files: dict[str, str]) -> None:
        """Store `files` by name, then the result. Its gold trees may be stored already."""
        for name, text in files.items():
            write_whole(self.folder / name, text.encode())
        trees = (self.folder / name for name in tree_files(result))
        checksums = {path.name: _checksum(path) for path in trees if path.exists()}
        result = msgspec.structs.replace(result, checksums=checksums)
        write_whole(self.path(result.run), msgspec.json.encode(result) + b"\n")

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.json"))

    def records(self) -> list[Record]:
        """All that can be read. Any other file is named, and left out."""
        records = []
        for path in self.paths():
            try:
                records.append(as_record(read_result(path), path))
            except SynprobeError as error:
                notice(f"{error}; it is left out.")
        return records


def tree_files(result: Result) -> list[str]:
    return [name for name in (result.predictions, result.gold) if name]


def require_whole_trees(result: Result, folder: Path) -> None:
    """Refuse predicted or gold trees that are no longer as they were stored."""
    for name in tree_files(result):
        if not (folder / name).is_file():
            raise DamagedResultError(f"{folder / name} is missing")
        if name in result.checksums and _checksum(folder / name) != result.checksums[name]:
            raise DamagedResultError(f"{folder / name} is damaged (its checksum differs)")


def _checksum(path: Path) -> str:
    status = path.stat()
    return _digest_of(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=64)  # a thousand results can share their gold trees
def _digest_of(path: Path, state: tuple[int, ...]) -> str:
    return digest(path.read_bytes())


def kept_path(result: Result, path: Path) -> Path | None:
    """Where the trained probe of the result at `path` is, or would be."""
    if result.kept is None:
        return None
    beside = path.with_name(result.kept)
    return beside if beside.exists() else path.absolute().parents[1] / "probes" / result.kept


def as_record(result: Result, path: Path) -> Record:
    """A result as `probe --json` prints it: flat, with full paths, without the bulk."""
    slim = msgspec.structs.replace(result, counts=[], bits=None, leaves=None)
    fields: Record = msgspec.json.decode(msgspec.json.encode(slim))
    for key in ("format", "counts", "bits", "leaves", "checksums"):
        del fields[key]
    kept = kept_path(result, path)
    paths = {
        "predictions": result.predictions and str(path.parent / result.predictions),
        "gold": result.gold and str(path.parent / result.gold),
        "kept": kept and str(kept),
        "result": str(path),
    }
    record = {"name": path.stem, **fields.pop("run"), **fields, **paths}
    return record | {"caveats": caveats(record)}


def read_result(path: Path) -> Result:
    """The result in this file, of any released format."""
    try:
        return _completed(decode_result(path.read_bytes(), path), path)
    except (OSError, msgspec.ValidationError) as error:
        raise DamagedResultError(f"{path} cannot be read ({error})") from None


class _Header(Struct):
    format: Literal["synprobe-result"]
    version: int


def decode_result(content: bytes, source: object) -> Result:
    try:
        if msgspec.json.decode(content, type=_Header).version > RESULT_VERSION:
            raise SynprobeError(f"{source} comes from a newer synprobe, which you need to read it")
        return msgspec.json.decode(content, type=Result)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DamagedResultError(f"{source} is damaged, or is no result ({error})") from None


def _completed(result: Result, path: Path) -> Result:
    if result.version > 1 or result.title:  # an export holds format 1 already completed
        return result
    from synprobe.store.result_migration import completed

    return msgspec.convert(completed(msgspec.to_builtins(result), path), Result)
