"""Scoring minimal pairs, intact and with a property erased. Each run is stored, and reused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from synprobe.behaviour.erasure import Erasers, Property, require_erasable
from synprobe.behaviour.group_scores import scores_by_group
from synprobe.behaviour.items import PairSet
from synprobe.behaviour.judging import outcomes, text_in
from synprobe.behaviour.models import language_model
from synprobe.behaviour.pair_files import read_pairs
from synprobe.errors import CacheError, SynprobeError
from synprobe.extract.edited_passes import Edit
from synprobe.extract.language_model import LanguageModel
from synprobe.extract.loading import LoadedModel
from synprobe.specs.behaviour import PairSpec
from synprobe.specs.extraction import ModelObject
from synprobe.specs.treebank import TreebankSpec
from synprobe.specs.values import CPU_MEMORY, parse_size, select_layers
from synprobe.store.cache import Cache
from synprobe.store.files import versions
from synprobe.store.given_names import GivenName
from synprobe.store.manifest import Manifest, ModelInfo, feature_array
from synprobe.store.pair_results import (
    Condition,
    Erasure,
    Outcome,
    PairResult,
    PairRun,
    PairStore,
)
from synprobe.store.results import Record
from synprobe.store.usage import in_use
from synprobe.store.workspace import Workspace, open_cache

ALGORITHM = 1  # raise it when a change alters results, so that stored ones are not reused
_VECTOR_SHARE = 0.2  # of the memory budget, while erasers are fitted


@dataclass(frozen=True)
class PairScores:
    """What `score_pairs` found: the intact run first, then one for each erased layer."""

    pair_set: PairSet
    runs: list[PairResult]
    results: list[Record]  # as `load_pair_results` gives them, and `write_report` takes them

    @property
    def groups(self) -> list[Record]:
        """A record for each group and condition, as `pairs --json` prints them."""
        return [
            score | {key: result[key] for key in ("layer", "erase", "readable", "result")}
            for result in self.results
            for score in result["groups"]
        ]

    def each_pair(self) -> Iterator[Record]:
        """A record for each pair and condition, with its sentences and their log-probabilities
        in bits. An item of a suite has one for each of its sentences."""
        for run, result in zip(self.runs, self.results, strict=True):
            for condition, outcome in run.outcomes.items():
                found = zip(self.pair_set.items, outcome.holds, outcome.scores, strict=True)
                for item, holds, scores in found:
                    record: Record = {
                        "group": item.group,
                        "item": item.name,
                        "condition": condition,
                    }
                    record |= {"layer": result["layer"], "right": holds[0]}
                    texts = [text_in(item, regions).string for regions in item.sentences.values()]
                    if item.is_pair:
                        names = ("good", "bad", "good_score", "bad_score")
                        yield record | dict(zip(names, [*texts, *scores], strict=True))
                        continue
                    for name, text, score in zip(item.sentences, texts, scores, strict=True):
                        yield record | {"variant": name, "sentence": text, "score": score}


def score_pairs(
    spec: PairSpec,
    *,
    cache: Cache | str | Path | None = None,
    treebank: TreebankSpec | str | Path | None = None,
    workspace: str | Path | None = None,
    force: bool = False,
) -> PairScores:
    """Run the model on the pairs, unless the workspace has the results and there is no `force`.

    Erasers are fitted from `cache`, by default the workspace's one of this model and `treebank`.
    For a sealed cache, `treebank` is your own copy.
    """
    if spec.erase:
        require_erasable(spec.erase)
    elif cache is not None:
        raise SynprobeError("--cache goes with --erase")
    space = Workspace(workspace)
    pair_set = read_pairs(spec.pairs, columns=spec.columns, charset=spec.charset)
    model = language_model(spec, spec.precision)
    head = model.head.digest() if isinstance(spec.model, ModelObject) else None
    opened = _cache_of(model, spec, cache, treebank, space) if spec.erase else None
    runs = planned_runs(
        spec,
        pair_set,
        model.info,
        model.hardware.precision,
        opened.manifest if opened else None,
        head,
    )
    store = PairStore(space)
    found = {run: None if force else store.find(run) for run in runs}
    if missing := [run for run in runs if found[run] is None]:
        for result in _computed(runs[0], found[runs[0]], missing, pair_set, model, spec, opened):
            store.save(result)
            found[result.run] = result
    if isinstance(spec.model, str):
        given = str(Path(spec.model).absolute()) if model.info.local else spec.model
        name, revision = model.info.name, model.info.revision
        space.names.add(GivenName(kind="model", content=revision, name=name, given=given))
    results = [*filter(None, found.values())]
    return PairScores(pair_set, results, [*map(store.record, results)])


def planned_runs(
    spec: PairSpec,
    pair_set: PairSet,
    model: ModelInfo,
    precision: str,
    cache: Manifest | None,
    head: str | None = None,
) -> list[PairRun]:
    """The intact run, then one for each layer of the cache that is to be erased."""
    intact = PairRun(
        revision=model.revision,
        base=model.base,
        head=head,
        pairs_digest=pair_set.digest,
        start_token=spec.start_token,
        precision=precision,
        algorithm=ALGORITHM,
    )
    if not (spec.erase and cache):
        return [intact]
    if cache.pool and spec.pool not in (None, cache.pool):
        raise CacheError(f"this cache holds word rows pooled by {cache.pool!r}, not {spec.pool!r}")
    held = _held_layers(cache)
    selection = "all" if spec.layers is None else spec.layers
    layers = select_layers(selection, count=len(model.layers), held=held)
    if absent := [layer for layer in layers if layer not in held]:
        raise CacheError(
            f"the cache lacks layer {absent[0]} of the frozen model; extract it, with "
            f"--setup frz --layer {','.join(map(str, absent))}"
        )
    erasures = (
        Erasure(
            cache=cache.identity,
            erase=spec.erase,
            among=tuple(sorted({*spec.among})),
            layer=layer,
            pool=cache.pool or spec.pool or ("last" if model.causal else "first"),
            seed=spec.seed,
        )
        for layer in layers
    )
    return [intact, *(msgspec.structs.replace(intact, erasure=erasure) for erasure in erasures)]


def _held_layers(cache: Manifest) -> list[int]:
    layers = range(len(cache.model.layers))
    return [layer for layer in layers if feature_array("frz", "train", layer) in cache.arrays]


def _cache_of(
    model: LanguageModel,
    spec: PairSpec,
    given: Cache | str | Path | None,
    treebank: TreebankSpec | str | Path | None,
    space: Workspace,
) -> Cache:
    info = model.info
    if given is None:
        named = f"{info.name}@{info.revision[:10]}"
        given = space.only_cache(
            model=named, treebank=treebank, fits=lambda m: bool(_held_layers(m))
        )
    if isinstance(given, Cache):
        cache = given
        if treebank is not None and not cache.has_text:
            cache.supply_treebank(treebank)
    else:
        cache = open_cache(given, workspace=space.root, treebank=treebank)
    made_with = cache.manifest.model
    if (made_with.revision, made_with.base) != (info.revision, info.base):
        raise CacheError(
            f"{cache.path} is not of this model: it was made with {made_with.name} at "
            f"{made_with.revision[:10]}, and this is {info.name} at {info.revision[:10]}"
        )
    if "train" not in cache.manifest.treebank.splits:
        raise CacheError(f"{cache.path} holds a test split alone, so no eraser can be fitted")
    if made_with.architecture is None:  # an earlier version, which may have misnumbered layers
        _ = LoadedModel.recorded(
            made_with, spec.model, trust_remote_code=spec.trust_remote_code
        ).info
    return cache


def _computed(
    intact: PairRun,
    stored: PairResult | None,
    missing: Sequence[PairRun],
    pair_set: PairSet,
    model: LanguageModel,
    spec: PairSpec,
    cache: Cache | None,
) -> Iterator[PairResult]:
    """All layers are erased in one run of the model, which shares what lies below each."""
    model.require_head()
    erased = [run for run in missing if run.erasure]
    fitted = _erasers(erased, cache, model, spec) if cache and erased else []
    edits = [
        Edit(layer, apply)
        for layer, erasers in fitted
        for apply in (erasers.eraser, erasers.control)
    ]
    before, *after = outcomes(pair_set.items, model, edits, spec.start_token)
    before = stored.outcomes["intact"] if stored else before

    def result(
        run: PairRun, shown: dict[Condition, Outcome], erasers: Erasers | None = None
    ) -> PairResult:
        overall, groups = scores_by_group(pair_set.items, before, shown)
        return PairResult(
            run=run,
            model=model.info.name,
            checkpoint=model.info.checkpoint,
            step=model.info.step,
            causal=model.info.causal,
            last_layer=len(model.info.layers) - 1,
            pair_set=pair_set.name,
            treebank=cache.manifest.treebank.name if cache and erasers else None,
            readable=erasers.readable if erasers else None,
            overall=overall,
            groups=groups,
            outcomes=shown,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=versions("torch", "transformers"),
        )

    if not stored:
        yield result(intact, {"intact": before})
    for number, (run, (_layer, erasers)) in enumerate(zip(erased, fitted, strict=True)):
        yield result(run, {"erased": after[2 * number], "control": after[2 * number + 1]}, erasers)


def _erasers(
    runs: Sequence[PairRun], cache: Cache, model: LanguageModel, spec: PairSpec
) -> list[tuple[int, Erasers]]:
    budget = min(parse_size(spec.memory or CPU_MEMORY), model.hardware.free_memory())
    with in_use(cache.path):
        words = Property(cache, str(spec.erase), spec.among)
        return [
            (erasure.layer, words.erasers(erasure, model.hardware, int(_VECTOR_SHARE * budget)))
            for run in runs
            if (erasure := run.erasure)
        ]
