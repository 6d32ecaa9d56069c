"""Results: one JSON file a run, with its predicted trees beside it."""

from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from synprobe.errors import SynprobeError
from synprobe.store.files import identity_of, slug, to_json, write_whole

RESULT_VERSION = 1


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


class Result(Struct, kw_only=True, frozen=True):
    format: Literal["synprobe-result"] = "synprobe-result"
    version: int = RESULT_VERSION
    run: Run
    model: str
    revision: str
    treebank: str
    test_digest: str  # of the gold trees that were scored
    synthetic: bool
    incremental: bool | None = None
    dev: float | None
    test: float
    ci: tuple[float, float]
    scores: dict[str, float]
    diagnostics: dict[str, Any]
    analyses: dict[str, dict[str, dict[str, int | float]]] = {}
    counts: list[tuple[int, int, int]]  # per test sentence: matched, gold, predicted
    predictions: str  # a file name, beside the result's
    gold: str | None = None  # likewise, where the gold trees are not the treebank's own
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

    def record(self, result: Result) -> dict[str, Any]:
        """A result as `probe --json` prints it: flat, with full paths, without the bulk."""
        fields: dict[str, Any] = msgspec.json.decode(to_json(result))
        for key in ("format", "version", "counts"):
            del fields[key]
        paths = {
            "predictions": str(self.folder / result.predictions),
            "gold": result.gold and str(self.folder / result.gold),
            "result": str(self.path(result.run)),
        }
        return {**fields.pop("run"), **fields, **paths}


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
