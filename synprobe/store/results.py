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
    setup: str
    feature_set: str | None  # which of the cache's: frz, rnd-0, ...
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
    ci: tuple[float, float]  # of the selectivity


class DescriptionLength(Struct, kw_only=True, frozen=True):
    """Of the training labels."""

    kbits: float
    uniform_kbits: float
    compression: float
    blocks: list[tuple[int, float]]  # words, bits


class Result(Struct, kw_only=True, frozen=True):
    format: Literal["synprobe-result"] = "synprobe-result"
    version: int = RESULT_VERSION
    run: Run
    model: str
    revision: str
    treebank: str
    test_treebank: str | None = None  # where the test split came from another cache
    test_digest: str  # of the gold trees that were scored
    synthetic: bool
    incremental: bool | None = None
    dev: float | None
    test: float
    ci: tuple[float, float]
    scores: dict[str, float]
    diagnostics: dict[str, Any]
    analyses: dict[str, dict[str, dict[str, int | float]]] = {}
    control: Control | None = None
    mdl: DescriptionLength | None = None
    counts: list[tuple[int, int, int]]  # per test sentence: matched, gold, predicted
    predictions: FileName  # a file name, beside the result's
    gold: FileName | None = None  # likewise: the trees that were scored against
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
    for key in ("format", "version", "counts"):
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
