"""Results by what they are of: the one selector behind every command that takes a result.

A selection maps a record's field or a setting to the wanted value, or to several: a list, or
text with commas. `model` and `treebank` are matched by content, as for caches. `layer` also
takes ranges, steps, shares, `last` and `best`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from synprobe.errors import SynprobeError
from synprobe.specs.treebank import TreebankSpec, as_treebank_spec
from synprobe.specs.values import layer_span
from synprobe.store.matching import KnownTreebank, matching_revisions, matching_treebanks
from synprobe.store.result_descriptions import (
    conditions,
    data_of,
    differing_keys,
    grouped_by,
    in_words,
    labelled,
    model_of,
    natural,
)
from synprobe.store.result_seeds import Seeds, best_on_dev
from synprobe.store.results import Record, ResultStore, as_record, read_result
from synprobe.store.workspace import Workspace, treebank_of
from synprobe.syntax.trees import Sentence

Selection = Mapping[str, Any]
# A record; a selection; the path of a result or of an export; or text, which `parse_terms` reads
Given = Selection | str | Path

EXPORT_SUFFIX = ".zip"
_WORD_FIELDS = ("setup", "probe", "encoding", "strategy", "tags", "decoder", "score", "recipe")
_FIELDS = ("name", "setup", "layer", "seed", "fit", "unit", "checkpoint", "step", "revision")
_SETUP_ORDER = ("frz", "rnd", "ftd")
_MOST_LISTED = 8
_LAYER_WORDS = ("last", "best", "none")
_UNKNOWN_DEPTH = 10**6
# What is meant where one result is needed and the selection does not say, in this order
_PREFERENCES: tuple[Callable[[Record], bool], ...] = (
    lambda record: record["setup"] == "frz",
    lambda record: record["test"] is not None,
    lambda record: record["layer"] is not None,
    lambda record: record["test_treebank"] is None,
    lambda record: record["settings"].get("train_sentences") is None,
    lambda record: record["settings"].get("given") is None,
    lambda record: record["version"] > 1,
)


def load_results(workspace: str | Path | None = None, **selection: Any) -> list[Record]:
    """The stored results as records: all, or those selected, as by `model="gpt2", layer=6`."""
    return select_results(None, selection, workspace=workspace)


def find_result(
    given: Given | None = None, *, workspace: str | Path | None = None, **selection: Any
) -> Record:
    """The one result that is meant. Of several seeds it is the first."""
    return one_measurement(given, selection, workspace=workspace)[0]


def one_measurement(
    given: Given | None,
    selection: Selection,
    *,
    workspace: str | Path | None = None,
    with_layerless: bool = False,
) -> list[Record]:
    """The results that are meant, which differ in their seed alone."""
    found = preferred(
        require_results(given, selection, workspace=workspace, with_layerless=with_layerless)
    )
    if len(grouped_by(found, lambda r: [conditions(r), r["setup"], r["layer"]])) > 1:
        raise ambiguity(found, _asked(given, selection))
    return Seeds(found).records


def preferred(records: list[Record]) -> list[Record]:
    """Where there is a choice: the frozen model's plain run, in the newest format."""
    for is_preferred in _PREFERENCES:
        records = [*filter(is_preferred, records)] or records
    return records


def require_results(
    given: Given | None,
    selection: Selection,
    *,
    workspace: str | Path | None = None,
    with_layerless: bool = False,
) -> list[Record]:
    """As `select_results`, but a selection that fits nothing is an error."""
    found = select_results(given, selection, workspace=workspace, with_layerless=with_layerless)
    if found:
        return found
    if asked := _asked(given, selection):
        raise SynprobeError(f"no result fits {asked}; `synprobe results` lists what there is")
    raise SynprobeError(
        f"there are no results in {Workspace(workspace).root}; run `synprobe probe`"
    )


def select_results(
    given: Given | None,
    selection: Selection,
    *,
    workspace: str | Path | None = None,
    with_layerless: bool = False,
) -> list[Record]:
    """All that fit both, in natural order. Where they name the same key, `given` counts.

    With `with_layerless`, a choice of layers keeps the baselines that have none.
    """
    space = Workspace(workspace)
    wanted = {key: value for key, value in selection.items() if value is not None}
    if isinstance(given, Mapping) and "result" in given:
        given = Path(given["result"])
        if not given.exists():
            raise SynprobeError(f"{given} is no longer there")
    if isinstance(given, str | Path) and is_file(given):
        records = _in_file(Path(given), wanted.get("treebank"))
    else:
        records = ResultStore(space.results_folder).records()
        if isinstance(given, Mapping):
            wanted |= given
        elif given is not None:
            words, terms = parse_terms(str(given))
            wanted |= terms
            for word in words:
                wanted[_field_with(word, records)] = word
        # A baseline stands beside the layers that were asked for, and never in their place.
        if "layer" in wanted and not wanted.keys() & {"setup", "name"}:
            with_layerless = with_layerless and bool(_selected(records, wanted, space, False))
    return in_natural_order(_selected(records, wanted, space, with_layerless))


def _field_with(word: str, records: Sequence[Record]) -> str:
    for field in _WORD_FIELDS:
        if any(record.get(field, record["settings"].get(field)) == word for record in records):
            return field
    return "name"


def _in_file(path: Path, treebank: TreebankSpec | str | Path | None) -> list[Record]:
    if path.suffix.lower() != EXPORT_SUFFIX:
        return [as_record(read_result(path), path.absolute())]
    from synprobe.store.result_exports import opened_export

    return ResultStore(opened_export(path, treebank)).records()


def parse_terms(text: str) -> tuple[list[str], dict[str, str]]:
    """The bare words and the pairs of `relative,frz,layer=7`. A word is a setup, probe, encoding,
    strategy, kind of tag, decoder, score or recipe, or else the start of a result's name."""
    terms = [term.strip().partition("=") for term in text.split(",")]
    if not all(key for key, _, _ in terms):
        raise SynprobeError(f"cannot read {text!r} as a result; write as in relative,frz,layer=7")
    pairs = {key.strip().replace("-", "_"): value.strip() for key, sign, value in terms if sign}
    return [key for key, sign, _ in terms if not sign], pairs


def in_natural_order(records: Sequence[Record]) -> list[Record]:
    def order(record: Record) -> list[Any]:
        setup = record["setup"]
        return [
            *(natural(record[key]) for key in ("treebank_label", "model_label", "probe", "title")),
            record["recipe"],
            record["version"],
            (*_SETUP_ORDER, setup).index(setup),
            natural(f"{setup} {record['layer']} {record['seed']} {record['created']}"),
        ]

    keys = [*map(order, labelled(records))]
    return [records[index] for index in sorted(range(len(records)), key=keys.__getitem__)]


def ambiguity(records: Sequence[Record], asked: str) -> SynprobeError:
    """The error that says what would choose among these."""
    tables = [
        {"model": r["model_label"], "treebank": r["treebank_label"].partition(" → ")[0]}
        | {key: r[key] for key in ("test_treebank", "setup", "layer", "seed")}
        | conditions(r)
        for r in labelled(records)
    ]
    keys = differing_keys(tables)
    # Most settings follow from the recipe or the probe, and would only bury those.
    fields = [key for key in keys if key in records[0] and key != "cache"]
    lines = []
    for key in [key for key in fields if key != "seed"] or keys:
        values = list(dict.fromkeys(in_words(table.get(key)) for table in tables))
        more = ["..."] * (len(values) > _MOST_LISTED) + ["best"] * (key == "layer")
        lines.append(f"\n  {key}= {' | '.join([*values[:_MOST_LISTED], *more])}")
    return SynprobeError(
        f"{asked or 'that'} fits {len(records):,} results; choose with an option or KEY=VALUE:"
        + "".join(lines)
    )


def is_file(given: str | Path) -> bool:
    return len(Path(given).name) < 256 and Path(given).is_file()  # a longer name is an OSError


def _asked(given: Given | None, selection: Selection) -> str:
    named = {**selection, **given} if isinstance(given, Mapping) else selection
    terms = [f"{key}={value}" for key, value in named.items() if value is not None]
    return ", ".join([str(given)] * isinstance(given, str | Path) + terms)


def _selected(
    records: list[Record], wanted: dict[str, Any], space: Workspace, with_layerless: bool
) -> list[Record]:
    found = records
    for key, value in wanted.items():
        if key == "model":
            known = {*map(model_of, records)}
            revisions = matching_revisions(value, known, space.names.of("model"))
            found = [record for record in found if record["revision"] in revisions]
        elif key == "treebank":
            caches = _caches_of(as_treebank_spec(value), records, space)
            found = [r for r in found if caches & {r["cache"], r["settings"].get("test_cache")}]
        elif key == "test_treebank" and value != "none":
            caches = _caches_of(as_treebank_spec(value), records, space)
            found = [r for r in found if r["settings"].get("test_cache") in caches]
        elif key == "name":
            found = _named(found, wanted_values(value))
        elif key != "layer":
            if records and not any(_at_key(record, key) for record in records):
                raise SynprobeError(f"no result has a field or setting named {key!r}")
            found = [r for r in found if {*_at_key(r, key)} & {*wanted_values(value)}]
    # Last, since the best layer is the best of those that are left.
    return _at_layers(found, wanted["layer"], with_layerless) if "layer" in wanted else found


def wanted_values(value: Any) -> list[str]:
    """What a selection asks of one key, in words."""
    several = value.split(",") if isinstance(value, str) else value
    if not isinstance(several, list | tuple | set | range):
        several = [several]
    return [in_words(item).strip() for item in several]


def _at_key(record: Record, key: str) -> list[str]:
    """Its values for a key. `epochs` is enough for `fit.epochs`."""
    table = data_of(record) | conditions(record) | {field: record[field] for field in _FIELDS}
    table |= {"format": record["version"], "test_treebank": record["test_treebank"]}
    if key in table:
        return [in_words(table[key])]
    return [in_words(value) for name, value in table.items() if name.endswith(f".{key}")]


def _named(records: list[Record], starts: Sequence[str]) -> list[Record]:
    """By whole parts where they fit, so that `layer1` does not bring `layer10`."""
    found = []
    for start in (start.removesuffix(".json") for start in starts):
        begun = [record for record in records if record["name"].startswith(start)]
        whole = [record for record in begun if f"{record['name']}-".startswith(f"{start}-")]
        found += whole if whole or re.search(r"layer\d+\Z", start) else begun
    return found


def is_at_layers(record: Record, items: Sequence[str]) -> bool:
    """By those items that name layers whatever other results there are."""
    count = (record["last_layer"] or _UNKNOWN_DEPTH) + 1
    spans = [layer_span(item, count=count) for item in items if item not in _LAYER_WORDS]
    return "all" in items or (
        record["layer"] is not None and any(record["layer"] in span for span in spans)
    )


def _at_layers(records: list[Record], layers: Any, with_layerless: bool) -> list[Record]:
    items = wanted_values(layers)
    found = []
    for group in grouped_by(records, lambda record: [conditions(record), record["setup"]]):
        at = {seeds[0]["layer"]: Seeds(seeds) for seeds in grouped_by(group, lambda r: r["layer"])}
        layered = {layer: at[layer] for layer in sorted(at.keys() - {None})}
        chosen: set[int | None] = set()
        if layered:
            picks = {"last": max(layered), "best": best_on_dev(layered)}
            chosen |= {picks[item] for item in items if item in picks}
        if with_layerless or "none" in items:
            chosen.add(None)
        found += [r for r in group if is_at_layers(r, items) or r["layer"] in chosen]
    return found


def _caches_of(treebank: TreebankSpec, records: Sequence[Record], space: Workspace) -> set[str]:
    """The identities of the caches of this treebank, also of those that are gone."""
    known: dict[str, KnownTreebank] = {}
    for record in records:
        cache = record["cache"]
        tested = str(record["settings"].get("test_cache") or cache)
        trained = KnownTreebank(
            cache=cache, name=record["treebank"], source=record["treebank_source"]
        )
        known.setdefault(cache, trained)
        if record["unit"] == "word" or tested not in known:
            known[tested] = KnownTreebank(
                cache=tested,
                name=record["test_treebank"] or trained.name,
                source=trained.source if tested == cache else record["test_source"],
                is_part=True,
                sentences=partial(_gold_sentences, record),
            )
    if unsourced := {cache for cache, held in known.items() if held.source is None}:
        present = (cache for cache in space.caches() if cache.manifest.identity in unsourced)
        known |= {cache.manifest.identity: treebank_of(cache) for cache in present}
    return matching_treebanks(treebank, known.values(), space.names.of("treebank"))


def _gold_sentences(record: Record) -> list[Sentence]:
    from synprobe.store.result_trees import stored_trees

    try:
        return [sentence for sentence in stored_trees(record, "gold") if sentence]
    except SynprobeError:
        return []
