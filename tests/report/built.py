"""Results built by hand, so that what reads them is tested without a fit."""

import csv
import json
import random
from pathlib import Path

import msgspec

from synprobe.store.files import digest, identity_of
from synprobe.store.results import Result, ResultStore, Run, Sample, as_record, read_result
from synprobe.syntax.analyses import analyse
from synprobe.syntax.metrics import evaluate, metric_name
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tree_files import format_trees
from synprobe.syntax.trees import DependencyTree

RELEASED = next((Path(__file__).parents[1] / "store/version-1").glob("*.json"))
SETTINGS = {"algorithm": 1, "test_cache": None, "train_sentences": None, "pool": "first"}


def store_result(workspace, right=60, /, *, sentences=None, settings=(), without=(), **given):
    """A result on the sample's test split, with about `right` percent of its relations right.
    Each of `given` is a field of the run or of the result. Returns its record."""
    sentences = sentences or sample_treebank().splits["test"][:40]
    setup = given.get("setup", "frz")
    has_layer = setup not in ("lookup", "noise")
    run = Run(
        **{
            "cache": "c" * 32,
            "probe": "toy",
            "setup": setup,
            "feature_set": {"frz": "frz", "rnd": f"rnd-{given.get('seed', 0)}"}.get(setup),
            "layer": 1 if has_layer else None,
            "recipe": "standard",
            "seed": 0,
            "metric": metric_name("dependencies", ""),
            "settings": {k: v for k, v in (SETTINGS | dict(settings)).items() if k not in without},
        }
        | {key: given.pop(key) for key in Run.__struct_fields__ if key in given}
    )
    chance = random.Random(f"{given.get('fit', run.name)}")
    gold = [sentence.dependencies for sentence in sentences]
    trees = [
        DependencyTree(
            tree.heads, tuple(r if 100 * chance.random() < right else "dep" for r in tree.relations)
        )
        for tree in gold
    ]
    found, gold_text = evaluate("dependencies", gold, trees, ""), format_trees(sentences, gold)
    sizes = {"train": 400, "dev": 60, "test": len(sentences)}
    defaults = {
        "title": run.encoding or "toy probe",
        "fit": identity_of(run),
        "model": "tiny",
        "revision": "a" * 32,
        "treebank": "trees",
        "treebank_source": 2 * digest(given.get("treebank", "trees").encode()),
        "sample": Sample(sentences=sizes, words={}, also_in_train={}, origins={}),
        "test_digest": digest(gold_text.encode()),
        "synthetic": False,
        "dev": float(right),
        "test": found.headline.f1,
        "ci": found.headline.interval(),
        "scores": found.scores,
        "diagnostics": {},
        "analyses": analyse("dependencies", gold, trees, ""),
        "counts": found.headline.rows.tolist(),
        "predictions": f"{run.name}.conllu",
        "gold": f"gold-{digest(gold_text.encode())[:16]}.conllu",
        "created": "2026-05-04T03:02:01+00:00",
        "versions": {"synprobe": "0"},
        "seconds": 1.0,
    }
    result = Result(run=run, **defaults | given)
    store = ResultStore(workspace / "results")
    files = {result.predictions: format_trees(sentences, trees), result.gold: gold_text}
    store.save(result, {name: text for name, text in files.items() if name})
    if result.kept:
        (workspace / "probes").mkdir(exist_ok=True)
        (workspace / "probes" / result.kept).write_bytes(f"weights of {result.kept}".encode())
    return as_record(read_result(store.path(run)), store.path(run))


def run_of(record):
    return msgspec.convert(record, Run)


def store_released(workspace, *, run=(), settings=(), **fields):
    """The result that format 1 wrote, with these changes. Returns its record."""
    stored = json.loads(RELEASED.read_text()) | fields
    stored["run"] |= dict(run)
    stored["run"]["settings"] = dict(settings) or stored["run"]["settings"]
    path = workspace / "results" / f"old-{identity_of(stored)[:16]}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(stored))
    path.with_name(stored["predictions"]).write_bytes(RELEASED.with_suffix(".conllu").read_bytes())
    return as_record(read_result(path), path)


def file_of(page, pattern):
    (path,) = page.with_name(f"{page.stem}-files").glob(pattern)
    return path


def rows_of(page, pattern):
    with file_of(page, f"{pattern}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
