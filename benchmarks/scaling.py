"""Each feature on an input and on one ten times as large, through the command line and the API.

The models and treebanks are not those of the other benchmarks. A command's time includes Python's
start and the imports; a call's includes only those that it makes on demand.
"""

import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import synprobe
from benchmarks.common import (
    format_peak,
    format_seconds,
    print_header,
    print_row,
    timed,
    timed_command,
)
from benchmarks.inputs import Inputs
from synprobe import ExtractSpec, PairSpec, ProbeSpec, SurprisalSpec, TreebankSpec

_LAYER = 4
_PRELOADED = ["study.extraction", "study.fitting", "study.live", "report.page"]
# The command's options, and the same as a spec
_PROBES = {
    "Turkish": {
        "--encoding 7-bit,hexatagging": {"encodings": ["7-bit", "hexatagging"]},
        "--recipe paper": {"recipe": "paper"},
        "--control --mdl": {"control": True, "mdl": True},
        "--probe structural,depprobe": {"probes": ["structural", "depprobe"]},
        "--probe bilinear,polar": {"probes": ["bilinear", "polar"]},
        "--tags upos,feats:Number": {"tags": ["upos", "feats:Number"]},
        "--given 0": {"given": 0},
        "--hidden 512": {"hidden": 512},
        "--train-sentences 10,40": {"train_sentences": [10, 40]},
        "--setup ftd --epochs 1": {"setups": ["ftd"], "epochs": 1},
        "--probe nap --epochs 1 --search none --setup frz": {
            "probes": ["nap"],
            "epochs": 1,
            "search": "none",
            "setups": ["frz"],
        },
    },
    "Keyaki": {
        "--encoding tetratagging": {"encodings": ["tetratagging"]},
        "--strategy left-corner --epochs 1 --beam 10 --setup frz": {
            "strategies": ["left-corner"],
            "epochs": 1,
            "beams": [10],
            "setups": ["frz"],
        },
    },
}


@dataclass(frozen=True)
class Cases:
    """At one size. Each is a name, a command, and the call that does the same."""

    inputs: Inputs
    folder: Path
    sentences: int

    def __iter__(self):
        inputs = self.inputs
        long = inputs.synthetic("long", "dependencies", 100, clauses=[inputs.scaled(20)] * 2)
        yield self.extract("SmolLM2", "Turkish", inputs.treebank("Turkish"), "all")
        yield self.extract("CANINE", "Keyaki", inputs.treebank("Keyaki"), _LAYER)
        yield self.extract("SmolLM2", "200-word sentences", long, _LAYER, self.sentences // 10)
        yield self.extract("SmolLM2", "Keyaki", inputs.treebank("Keyaki"), _LAYER)
        for treebank, probes in _PROBES.items():
            for options, settings in probes.items():
                yield self.probe(treebank, options, settings)
        yield from self.on_new_text()
        yield from self.others()

    def extract(self, model, name, path, layers, sentences=None):
        cache = self.folder / f"{model}-{name}"
        sentences = sentences or self.sentences
        given, device = self.inputs.model(model), self.inputs.device
        command = ["extract", "--model", given, "--treebank", path, "--max-sentences", sentences]
        command += ["--layer", layers, "--setup", "frz", "--cache", cache, "--device", device]
        treebank = TreebankSpec(path=path, max_sentences=sentences)
        spec = ExtractSpec(
            model=given, treebank=treebank, layers=layers, setups=["frz"], device=device
        )
        call = partial(synprobe.extract_features, spec, cache=cache, force=True)
        return f"`extract --layer {layers}`, {model}, {name}", command, call

    def probe(self, treebank, options, settings):
        where = {
            "cache": self.folder / f"SmolLM2-{treebank}",
            "workspace": self.folder,
            "model": self.inputs.model("SmolLM2"),
        }
        command = ["probe", *options.split(), "--layer", _LAYER, "--device", self.inputs.device]
        command += ["--force", *(f"--{key}={value}" for key, value in where.items())]
        spec = ProbeSpec(layers=_LAYER, device=self.inputs.device, **settings)
        call = partial(synprobe.run_probes, spec, force=True, **where)
        return f"`probe {options}`, {treebank}", command, call

    def on_new_text(self):
        model, device = self.inputs.model("SmolLM2"), self.inputs.device
        running = ["--model", model, "--device", device, "--workspace", self.folder]
        loading = {"model": model, "device": device, "workspace": self.folder}
        splits = synprobe.load_treebank(self.inputs.treebank("EWT")).splits
        every = [s.words for s in splits["test"] if len(s.words) > 3][: self.sentences]
        text, few, pairs = (self.folder / name for name in ("all.txt", "few.txt", "pairs.json"))
        text.write_text("".join(f"{' '.join(words)}\n" for words in every))
        few.write_text("".join(f"{' '.join(words)}\n" for words in every[::10]))
        pairs.write_text(json.dumps([_swapped_pair(words) for words in every]))
        for name, result, file, read in (
            ("parse", "7-bit,frz", text, synprobe.KeptProbe.parse),
            ("trace", "left-corner,joint", few, synprobe.word_by_word),
        ):
            call = partial(_with_probe, read, result, loading, file)
            yield f"`{name}`, EWT", [name, result, file, *running], call
        spec = SurprisalSpec(model=model, device=device)
        call = partial(synprobe.word_surprisals, text, spec)
        yield "`surprisal`, EWT", ["surprisal", text, *running], call
        spec = PairSpec(model=model, pairs=pairs, device=device)
        score = partial(synprobe.score_pairs, workspace=self.folder, force=True)
        command, cache = ["pairs", pairs, "--force", *running], self.folder / "SmolLM2-Turkish"
        yield "`pairs`, EWT", command, partial(score, spec)
        yield (
            "`pairs --erase upos`, EWT",
            [*command, "--erase", "upos", "--layer", _LAYER, "--cache", cache],
            partial(score, replace(spec, erase="upos", layers=_LAYER), cache=cache),
        )

    def others(self):
        workspace, cache = ["--workspace", self.folder], self.folder / "SmolLM2-Turkish"
        first, second = synprobe.load_results(
            self.folder, encoding="7-bit,hexatagging", setup="frz"
        )
        results, trees = (first["result"], second["result"]), (first["gold"], first["predictions"])
        file = self.folder / "exported.h5"
        yield (
            "`report`",
            ["report", *workspace],
            partial(synprobe.write_report, workspace=self.folder),
        )
        yield "`results`", ["results", *workspace], partial(synprobe.load_results, self.folder)
        archive = self.folder / "results.zip"
        yield (
            "`results export`",
            ["results", "export", archive, *workspace],
            partial(synprobe.export_results, archive, workspace=self.folder, force=True),
        )
        yield "`compare`", ["compare", *results], partial(synprobe.compare_results, *results)
        yield "`score`", ["score", *trees], partial(synprobe.score_files, *trees)
        yield "`cache verify`", ["cache", "verify", cache], partial(_verify, cache)
        yield "`cache export`", ["cache", "export", cache, file], partial(_export, cache, file)
        copy = self.folder / "imported"
        yield (
            "`cache import`",
            ["cache", "import", file, "--cache", f"{copy}-1"],
            partial(_import, file, copy),
        )


def _swapped_pair(words):
    good, bad = words, (*words[:-3], *words[:-4:-1])
    return {"sentence_good": " ".join(good), "sentence_bad": " ".join(bad)}


def _with_probe(read, result, loading, file):
    read(synprobe.load_probe(result, **loading), file.read_text())


def _verify(cache):
    synprobe.open_cache(cache).verify()


def _export(cache, file):
    synprobe.export_cache(synprobe.open_cache(cache), file, force=True)


def _import(file, cache):
    synprobe.import_cache(synprobe.open_cache(file), cache=cache)


def _timed_call(call):
    return timed(call)._replace(outcome=None)


def main(inputs):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *(f"synprobe.{name}" for name in _PRELOADED)])
    sizes = (100, 1000) if not inputs.quick else (60, 80)
    folder = inputs.folder / "scaling"
    shutil.rmtree(folder, ignore_errors=True)
    print_header("Feature", "CLI", "Ten times", "Peak", "API", "Ten times", "Growth")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        for pair in zip(*(Cases(inputs, folder / str(size), size) for size in sizes), strict=True):
            commands = [timed_command(*command) for _, command, _ in pair]
            calls = [fresh.submit(_timed_call, call).result() for _, _, call in pair]
            print_row(
                pair[0][0],
                *map(format_seconds, commands),
                format_peak(commands[1]),
                *map(format_seconds, calls),
                f"{calls[1].seconds / calls[0].seconds:.1f}",
            )
