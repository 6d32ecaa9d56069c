"""What records have in common, and what tells them apart in words."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from synprobe.store.files import identity_of
from synprobe.store.given_names import Kind, labels
from synprobe.store.matching import KnownModel
from synprobe.store.results import Record
from synprobe.store.workspace import Workspace

_CONDITIONS = ("probe", "encoding", "strategy", "decoder", "recipe", "beam", "score", "metric")
_DIGEST = re.compile(r"[0-9a-f]{16,}")
_Item = TypeVar("_Item")


def grouped_by(items: Iterable[_Item], key: Callable[[_Item], Any]) -> list[list[_Item]]:
    groups: dict[str, list[_Item]] = {}
    for item in items:
        groups.setdefault(identity_of(key(item)), []).append(item)
    return list(groups.values())


def conditions(record: Record) -> dict[str, Any]:
    """All that decides a result, but for its setup, layer and seed."""
    own = {key: record[key] for key in ("version", "cache", *_CONDITIONS)}
    return {"test_cache": None, "own": None, **flattened(record["settings"]), **own}


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        is_table = isinstance(value, dict)
        flat |= flattened(value, f"{prefix}{key}.") if is_table else {prefix + key: value}
    return flat


def in_words(value: Any) -> str:
    """A setting's value, as people read it and as a selection takes it."""
    if isinstance(value, list | tuple):
        return "/".join(map(in_words, value))
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return value[:8] if isinstance(value, str) and _DIGEST.fullmatch(value) else str(value)


def natural(text: str) -> list[str | int]:
    """A sort key that puts checkpoint-500 before checkpoint-1000."""
    parts = re.split(r"([0-9]{1,18})", text.lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def model_of(record: Record) -> KnownModel:
    return KnownModel(record["model"], record["revision"], record["checkpoint"])


def labelled(records: Iterable[Record]) -> list[Record]:
    """Copies with a `model_label` and a `treebank_label`, which no namesake shares, and a
    `probe_label`: the title, and a warning where the model saw the words still to come."""
    records = list(records)
    roots = {Path(record["result"]).absolute().parents[1] for record in records}

    def labels_of(kind: Kind, things: list[tuple[str, str | None, Record]]) -> dict[Any, str]:
        by_age = sorted(things, key=lambda thing: thing[2]["created"] or "", reverse=True)
        dates = {content: date_of(record) for _, content, record in by_age if content}
        entries = [entry for root in sorted(roots) for entry in Workspace(root).names.of(kind)]
        return labels({(name, content) for name, content, _ in things if content}, entries, dates)

    models = labels_of("model", [(model_of(r).full_name, r["revision"], r) for r in records])
    treebanks = labels_of(
        "treebank",
        [(r["treebank"], r["treebank_source"], r) for r in records]
        + [(r["test_treebank"], r["test_source"], r) for r in records if r["test_treebank"]],
    )

    def treebank(record: Record) -> str:
        name: str = record["treebank"]
        label = treebanks.get((name, record["treebank_source"]), name)
        if tested := record["test_treebank"]:
            label += f" → {treebanks.get((tested, record['test_source']), tested)}"
        return f"{label}{' (synthetic)' * record['synthetic']}"

    return [
        record
        | {
            "model_label": models.get((model_of(record).full_name, record["revision"]), "?"),
            "treebank_label": treebank(record),
            "probe_label": record["title"] + ", non-incremental" * (record["incremental"] is False),
        }
        for record in records
    ]


def date_of(record: Record) -> str:
    """To the minute, in UTC."""
    return str(record["created"] or "")[:16].replace("T", " ")


def data_of(record: Record) -> dict[str, Any]:
    """The sizes and origins of its splits."""
    sample = record["sample"] or {"sentences": {}, "origins": {}}
    sizes = {f"{split}_size": size for split, size in sample["sentences"].items()}
    return sizes | {f"{split}_split": how for split, how in sample["origins"].items()}


def variants(records: Sequence[Record]) -> list[str]:
    """For records that would be shown alike: the least that tells their conditions apart."""

    def settings(record: Record) -> dict[str, Any]:
        return conditions(record) | {"cache": None, "test_cache": None}

    def sizes(record: Record) -> dict[str, Any]:
        return {key: value for key, value in data_of(record).items() if key.endswith("_size")}

    words: list[list[str]] = [[] for _ in records]
    for describe in (lambda r: {"format": r["version"]}, settings, sizes, data_of, conditions):
        for alike in grouped_by(range(len(records)), lambda index: words[index]):
            tables = [describe(records[index]) for index in alike]
            keys = differing_keys(tables)
            for index, table in zip(alike, tables, strict=True):
                words[index] += [_setting(key, table[key], keys) for key in keys if key in table]
    return [", ".join(parts) for parts in words]


def differing_keys(tables: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return [key for key in keys if any(t.get(key) != tables[0].get(key) for t in tables)]


def _setting(key: str, value: Any, among: Sequence[str]) -> str:
    last = key.rpartition(".")[2]
    is_clear = sum(other.rpartition(".")[2] == last for other in among) == 1
    return f"{(last if is_clear else key).replace('_', ' ')} {in_words(value)}"
