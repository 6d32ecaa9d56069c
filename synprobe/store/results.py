"""Results: one JSON file a run, with its predicted trees beside it."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from synprobe.errors import SynprobeError
from synprobe.store.files import identity_of, slug, write_whole

RESULT_VERSION = 1

Record = dict[str, Any]
# No path, so that a result from elsewhere cannot bring another file into a report.
FileName = Annotated[str, Meta(pattern=r"\A[\w.-]+\Z")]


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
    layer: int | None
    recipe: str
    seed: int
    beam: int | None = None
    score: str | None = None
    metric: str
    settings: dict[str, Any]  # the recipe with its defaults, and the algorithm's version

    @property
    def name(self) -> str:
        layer = None if self.layer is None else f"layer{self.layer}"
        parts = (self.encoding or self.strategy or self.probe, self.setup, layer)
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
    treebank: str
    treebank_source: str | None = None  # digest of its files
    test_source: str | None = None  # likewise, of `test_treebank`
    sample: Sample | None = None
    test_treebank: str | None = None  # where the test split came from another cache
    test_digest: str  # of the gold trees that were scored
    synthetic: bool
    incremental: bool | None = None
    dev: float | None
    test: float
    ci: tuple[float, float] | None  # None: too few test sentences
    scores: dict[str, float]
    diagnostics: dict[str, Any]
    analyses: dict[str, dict[str, dict[str, int | float]]] = {}
    control: Control | None = None
    mdl: DescriptionLength | None = None
    conditional: Conditional | None = None
    bits: list[float] | None = None  # per test sentence: the code length of its gold labels
    counts: list[tuple[int, int, int]]  # per test sentence: matched, gold, predicted
    predictions: FileName  # a file name, beside the result's
    gold: FileName | None = None  # likewise: the trees that were scored against
    kept: FileName | None = None  # the trained probe, in the workspace's probes folder
    created: str | None = None  # ISO 8601, UTC
    versions: dict[str, str]
    seconds: float


class ResultStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, run: Run) -> Path:
        return self.folder / f"{run.name}.json"

    def find(self, run: Run) -> Result | None:
        if not self.path(run).exists():
            return None
        result = read_result(self.path(run))
        names = filter(None, (result.predictions, result.gold))
        return result if all((self.folder / name).exists() for name in names) else None

    def save(self, result: Result, files: dict[str, str]) -> None:
        for name, text in files.items():
            write_whole(self.folder / name, text.encode())
        write_whole(self.path(result.run), msgspec.json.encode(result) + b"\n")

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.json"))

    def locate(self, name: str | Path) -> Path:
        """A result by its path, or by its name here. The start of a name is enough."""
        if Path(name).is_file():
            return Path(name)
        found = [path for path in self.paths() if path.name.startswith(str(name))]
        if len(found) != 1:
            problem = f"fits {len(found)} results" if found else "is no result's path or name"
            raise SynprobeError(f"{name} {problem}; `synprobe results` lists their names")
        return found[0]


def as_record(result: Result, path: Path) -> Record:
    """A result as `probe --json` prints it: flat, with full paths, without the bulk."""
    fields: Record = msgspec.json.decode(msgspec.json.encode(result))
    for key in ("format", "version", "counts", "bits"):
        del fields[key]
    paths = {
        "predictions": str(path.parent / result.predictions),
        "gold": result.gold and str(path.parent / result.gold),
        "result": str(path),
    }
    return {"name": path.stem, **fields.pop("run"), **fields, **paths}


def read_result(path: Path) -> Result:
    try:
        result = msgspec.json.decode(path.read_bytes(), type=Result)
    except msgspec.DecodeError as error:
        raise SynprobeError(
            f"{path} is damaged or comes from a newer synprobe ({error}); redo it with --force"
        ) from None
    if result.version > RESULT_VERSION:
        raise SynprobeError(f"{path} comes from a newer synprobe; upgrade synprobe")
    return result
