"""Results of format 1, completed as they are read. Their files stay as they are.

That format knew four probes, and left it to the reader to know what their names imply. This is
the one place in `store` and `report` that does.
"""

import re
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from synprobe.store.files import identity_of
from synprobe.store.manifest import MANIFEST
from synprobe.syntax.metrics import Counts

_TITLES = {"structural": "structural probe", "depprobe": "DepProbe"}
# What fine-tuning shared with a frozen probe. Its other settings were those of its own fit.
_SHARED = ("algorithm", "pool", "skip_space_marker", "precision", "factored", "label_splits")
_MARKS = ("test_cache", "own")


def completed(fields: dict[str, Any], path: Path) -> dict[str, Any]:
    """The fields of the result at `path`, with those that format 2 added."""
    run = fields["run"]
    is_nap = run["probe"] == "nap"
    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    caches = path.absolute().parent.parent / "caches"
    own = _manifest_of(caches, run["cache"])
    new = {
        "run": run | {"settings": _settings(run), "decoder": run["encoding"] and "greedy"},
        "title": _title(run),
        "unit": "token" if is_nap else "word",
        "directed": run["probe"] != "structural",
        "fit": _fit(run),
        "causal": own.model.causal if own else fields["incremental"],
        "last_layer": len(own.model.layers) - 1 if own else None,
        "sample": _sample(fields, caches),
        "kept": fields["diagnostics"].get("trained_probe"),
        "created": written.isoformat(timespec="seconds"),
    }
    if not Counts.of(fields["counts"]).can_be_resampled:
        new |= {"ci": None, "control": fields["control"] and {**fields["control"], "ci": None}}
    return fields | new


def _title(run: dict[str, Any]) -> str:
    if run["probe"] != "nap":
        return str(run["encoding"] or _TITLES.get(run["probe"], run["probe"]))
    return f"NAP {run['strategy']}, {run['score']} score, beam {run['beam']}"


def _settings(run: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = run["settings"]
    if run["setup"] != "ftd":
        return settings
    own = {key: value for key, value in settings.items() if key not in (*_SHARED, *_MARKS)}
    return {key: settings[key] for key in settings if key not in own} | {"finetune": own}


def _fit(run: dict[str, Any]) -> str:
    # A fit that ran to convergence drew nothing from its seed, but was stored once for each.
    is_convex = run["probe"] == "linear" and "strengths" in run["settings"]
    return identity_of(run | {"seed": None} if is_convex else run)


class _Split(Struct):
    sentences: int
    words: int


class _Treebank(Struct):
    notes: list[str]
    splits: dict[str, _Split]


class _Model(Struct):
    causal: bool
    layers: Annotated[list[Any], Meta(min_length=1)]


class _Manifest(Struct):
    identity: str
    model: _Model
    treebank: _Treebank


def _sample(fields: dict[str, Any], caches: Path) -> dict[str, Any]:
    """The result gives two sizes. The rest is known only while its cache is in the workspace."""
    sample: dict[str, Any] = {"sentences": {}, "words": {}, "also_in_train": {}, "origins": {}}
    run = fields["run"]
    tested = run["settings"].get("test_cache")
    for split in ("train", "dev", "test"):
        is_foreign = bool(tested) and split == "test"
        manifest = _manifest_of(caches, str(tested) if is_foreign else run["cache"])
        if manifest is None or split not in manifest.treebank.splits:
            continue
        treebank = manifest.treebank
        sample["sentences"][split] = treebank.splits[split].sentences
        sample["words"][split] = treebank.splits[split].words
        notes = "\n".join(treebank.notes)
        if origin := re.search(rf"(?m)^{split}: (.*)\.$", notes):
            sample["origins"][split] = origin[1]
        if split != "train" and not is_foreign:
            seen = re.search(rf"(?m)^(\d[\d,]*) {split} sentences also stand in train", notes)
            sample["also_in_train"][split] = int(seen[1].replace(",", "")) if seen else 0
    if "training_sentences" in fields["diagnostics"]:
        sample["sentences"]["train"] = fields["diagnostics"]["training_sentences"]
    sample["sentences"]["test"] = len(fields["counts"])
    return sample


def _manifest_of(caches: Path, identity: str) -> _Manifest | None:
    for folder in caches.glob("[!.]*"):
        if f"--{identity[:10]}-" in folder.name and (folder / MANIFEST).is_file():
            manifest = _manifest(folder / MANIFEST)
            if manifest and manifest.identity == identity:
                return manifest
    return None


@lru_cache(maxsize=1024)
def _manifest(path: Path) -> _Manifest | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Manifest)
    except (OSError, msgspec.DecodeError):
        return None  # the result is whole without it, and `cache ls` shows the damage
