"""NAP runs: each probe is trained once and stored, then decoded at every beam and score."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import msgspec
from torch import Tensor

from synprobe.probe.features import FeatureSource, measure
from synprobe.probe.nap.data import TokenSplit, number_splits, token_split
from synprobe.probe.nap.masks import Grammar
from synprobe.probe.nap.network import Network
from synprobe.probe.nap.parsing import Parses, parse_split
from synprobe.probe.nap.search import Beam, Searcher
from synprobe.probe.nap.training import Data, losses, new_network, train
from synprobe.probe.noise import NoiseFeatures
from synprobe.probe.training.checkpoints import (
    Checkpoint,
    load_tensors,
    prefixed,
    save_tensors,
    under,
)
from synprobe.progress import notice, progress_bar
from synprobe.specs.treebank import SPLITS
from synprobe.store.results import Result, Run
from synprobe.study.plan import grouped, training_run
from synprobe.study.requests import strategies_of
from synprobe.study.session import Session
from synprobe.syntax.transitions import Strategy
from synprobe.syntax.trees import Sentence


def run_nap(
    session: Session, runs: Sequence[Run], *, decode_dev: bool, force: bool
) -> Iterator[Result]:
    recipe = session.spec.nap_recipe
    splits = {split: token_split(of, split, recipe) for split, of in session.caches.items()}
    for name, split in splits.items():
        if split.dropped_sentences or split.lost_brackets:
            notice(
                f"{name}: the recipe drops {split.dropped_sentences:,} sentences; aligning with "
                f"tokens loses {split.lost_brackets:,} of {split.word_brackets:,} brackets."
            )
    strategies = {
        name: _StrategyRuns(session, strategy, splits)
        for name, strategy in strategies_of(session.spec).items()
        if any(run.strategy == name for run in runs)
    }
    for of_layer in grouped(runs, "feature_set", "layer"):
        cached = _cached_sources(session, of_layer[0]) if of_layer[0].feature_set else None
        for group in grouped(of_layer, "strategy", "seed"):
            inputs = cached or _noise_sources(session, group[0].seed)
            strategy = strategies[str(group[0].strategy)]
            yield from strategy.results(group, inputs, decode_dev=decode_dev, force=force)


class _Inputs(NamedTuple):
    sources: Mapping[str, FeatureSource]
    scaling: dict[str, Tensor]  # how they were standardised


def _cached_sources(session: Session, run: Run) -> _Inputs:
    sources = session.features(run, pooling=None)
    if not session.spec.nap_recipe.standardise:
        return _Inputs(sources, {})
    moments, _ = measure(sources["train"], correlation=False)
    for source in sources.values():
        source.standardise(moments)
    return _Inputs(sources, asdict(moments))


def _noise_sources(session: Session, seed: int) -> _Inputs:
    layers = session.cache.manifest.model.layers
    width = layers[len(layers) // 2].width
    sources = {
        split: NoiseFeatures(alignment, width, seed=(seed, index), hardware=session.hardware)
        for index, (split, alignment) in enumerate(session.alignments.items())
    }
    return _Inputs(sources, {})


class _StrategyRuns:
    def __init__(
        self, session: Session, strategy: Strategy, splits: Mapping[str, TokenSplit]
    ) -> None:
        self._session = session
        self._recipe = session.spec.nap_recipe
        self._splits = splits
        self._vocabulary, self._examples = number_splits(splits, strategy)
        self._grammar = None
        if self._recipe.masked:
            self._grammar = Grammar(strategy, self._vocabulary.actions, session.hardware.device)

    def results(
        self, runs: Sequence[Run], inputs: _Inputs, *, decode_dev: bool, force: bool
    ) -> Iterator[Result]:
        """For runs that share one trained probe."""
        session, sources = self._session, inputs.sources
        data = {split: Data(sources[split], self._examples[split]) for split in SPLITS}
        network, trained = self._trained(training_run(runs[0]), data, inputs.scaling, force)
        test = self._splits["test"]
        shared = {
            **losses(
                network, data["test"], session.hardware, self._recipe.training.batch_sentences
            ),
            **trained,
            "lost_bracket_rate": 100 * test.lost_brackets / max(test.word_brackets, 1),
            "dropped_sentences": {name: s.dropped_sentences for name, s in self._splits.items()},
        }
        searcher = Searcher(network, self._vocabulary, self._grammar, session.hardware)
        for run in runs:
            started = time.perf_counter()
            dev = None
            if decode_dev and run.layer is not None:
                trees = self._parse(searcher, run, "dev", sources["dev"]).trees
                dev = session.score("constituents", self._gold("dev"), trees)
            parses = self._parse(searcher, run, "test", sources["test"])
            yield session.save(
                run,
                "constituents",
                self._gold("test"),
                parses.trees,
                dev=dev,
                diagnostics={
                    "failure_rate": 100 * parses.failed / len(parses.trees),
                    "repaired_tree_rate": 100 * parses.completed / len(parses.trees),
                    **shared,
                },
                seconds=time.perf_counter() - started,
            )

    def _trained(
        self, run: Run, data: Mapping[str, Data], scaling: dict[str, Tensor], force: bool
    ) -> tuple[Network, dict[str, Any]]:
        """The stored probe, or a newly trained one."""
        hardware = self._session.hardware
        path = self._session.workspace.probes_folder / f"{run.name}.safetensors"
        checkpoint = Checkpoint(path.with_suffix(".checkpoint"))
        if force:
            checkpoint.remove()
        stored, notes = load_tensors(path) if path.exists() and not force else ({}, {})
        width = data["train"].source.width
        network = new_network(self._recipe, self._vocabulary, width, run.seed, hardware)
        if stored:
            network.load_state_dict(under("network/", stored))
        else:
            started = time.perf_counter()
            history = train(
                network,
                data["train"],
                data["dev"],
                self._recipe.training,
                hardware,
                seed=run.seed,
                checkpoint=checkpoint,
                description=f"train {_describe(run)}",
            )
            notes = {
                "run": msgspec.to_builtins(run),
                "vocabulary": asdict(self._vocabulary),
                "dev_losses": history,
                "seconds": round(time.perf_counter() - started, 1),
            }
            tensors = prefixed("network/", network.state_dict()) | prefixed("features/", scaling)
            save_tensors(path, tensors, notes)
            checkpoint.remove()
        return network, {
            "epochs": len(notes["dev_losses"]),
            "dev_loss": min(notes["dev_losses"]),
            "training_seconds": notes["seconds"],
            "trained_probe": path.name,
        }

    def _parse(self, searcher: Searcher, run: Run, split: str, source: FeatureSource) -> Parses:
        assert run.beam is not None
        beam = Beam(size=run.beam, pool=run.settings["shift_pool"], joint=run.score == "joint")
        gold = self._splits[split]
        tokens = sum(len(tree.leaves) for tree in gold.trees.values())
        description = f"parse {split}, {_describe(run)}, {run.score}, beam {run.beam}"
        with progress_bar(description, total=tokens, unit="tokens") as bar:
            return parse_split(searcher, source, gold, self._examples[split], beam, bar.update)

    def _gold(self, split: str) -> list[Sentence]:
        trees = self._splits[split].trees.values()
        return [Sentence(words=tree.leaves, constituents=tree) for tree in trees]


def _describe(run: Run) -> str:
    return f"{run.strategy} {run.setup}" + ("" if run.layer is None else f" layer {run.layer}")
