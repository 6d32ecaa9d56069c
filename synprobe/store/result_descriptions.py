"""What records have in common, and what tells them apart in words."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from synprobe.errors import SynprobeError
from synprobe.grouping import grouped
from synprobe.store.files import identity_of
from synprobe.store.given_names import GivenName, labels
from synprobe.store.matching import KnownModel
from synprobe.store.results import Record
from synprobe.store.workspace import Workspace

_CONDITIONS = ("probe", "encoding", "strategy", "decoder", "recipe", "beam", "score", "metric")
_DIGEST = re.compile(r"[0-9a-f]{16,}")
_Item = TypeVar("_Item")


def grouped_by(items: Iterable[_Item], key: Callable[[_Item], Any]) -> list[list[_Item]]:
    """As `grouped`, for keys that are lists and tables."""
    return grouped(items, lambda item: identity_of(key(item)))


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


def labelled(records: Iterable[Record], names: Mapping[str, str] | None = None) -> list[Record]:
    """Copies with what people are shown, unless they have it already. `names` replaces labels.

    No namesake shares a `model_label` or `treebank_label`. A checkpoint has the `run_label` of its
    training run. `probe_label` warns where a model saw the words that were still to come.
    """
    records, names, used = list(records), names or {}, set[str]()
    if all("model_label" in record for record in records):
        return [record.copy() for record in records]
    roots = sorted({Path(record["result"]).absolute().parent.parent for record in records})
    registers = [Workspace(root).names for root in roots]
    model_names = [entry for register in registers for entry in register.of("model")]
    treebank_names = [entry for register in registers for entry in register.of("treebank")]
    models = _labels([(model_of(r).full_name, r["revision"], r) for r in records], model_names)
    treebanks = _labels(
        [(r["treebank"], r["treebank_source"], r) for r in records]
        + [(r["test_treebank"], r["test_source"], r) for r in records if r["test_treebank"]],
        treebank_names,
    )
    # Copies of one treebank share a label, or their models would never be set side by side.
    of_source = {source: label for (_, source), label in sorted(treebanks.items(), reverse=True)}
    runs = _run_labels(records, model_names)

    def named(label: str) -> str:
        used.add(label)
        return names.get(label, label)

    def shown(record: Record) -> Record:
        tested = [(record["test_treebank"], record["test_source"])] * bool(record["test_treebank"])
        data: list[Any] = [(record["treebank"], record["treebank_source"]), *tested]
        model, run = model_of(record).full_name, runs.get(record["revision"])
        label = models.get((model, record["revision"]), model)
        stem, at, version = label.partition("@")  # a new name serves all its checkpoints
        used.add(label)
        return record | {
            "model_label": names.get(label) or named(stem) + at + version,
            "run_label": run and named(run),
            "treebank_label": " → ".join(named(of_source.get(key[1], key[0])) for key in data)
            + " (synthetic)" * record["synthetic"],
            "probe_label": named(record["title"])
            + ", non-incremental" * (record["incremental"] is False),
        }

    found = [*map(shown, records)]
    if unknown := sorted(names.keys() - used):
        raise SynprobeError(
            f"nothing here is called {unknown[0]!r}; there are: {'; '.join(sorted(used))}"
        )
    return found


def _labels(
    things: list[tuple[str, str | None, Record]], entries: Iterable[GivenName]
) -> dict[Any, str]:
    by_age = sorted(things, key=lambda thing: thing[2]["created"] or "", reverse=True)
    dates = {content: date_of(record) for _, content, record in by_age if content}
    return labels({(name, content) for name, content, _ in things if content}, entries, dates)


def _run_labels(records: Iterable[Record], entries: Sequence[GivenName]) -> dict[str, str]:
    """By revision. Checkpoints are of one run if they share a Hub name, or else a folder."""
    folders = {e.content: Path(e.given).parent for e in reversed(entries) if e.given[:1] == "/"}
    runs = {}
    for record in (record for record in records if record["step"] is not None):
        name = record["model"]
        if not model_of(record).is_on_hub:
            name = re.sub(rf"(?<![0-9])0*{record['step']}(?![0-9])", "*", name)
        given = str(folders.get(record["revision"], Path()) / name)
        runs[record["revision"]] = GivenName(kind="model", content=given, name=name, given=given)
    found = labels({(run.name, run.content) for run in runs.values()}, runs.values())
    return {revision: found[run.name, run.content] for revision, run in runs.items()}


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
