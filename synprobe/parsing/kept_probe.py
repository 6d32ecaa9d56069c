"""A kept probe as a user holds it, and parsing with one or several."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from synprobe.errors import CacheError, SynprobeError, require_choice
from synprobe.parsing.inputs import Inputs, blocks_of, inputs_of, require_new_inputs
from synprobe.parsing.models import ModelPlace, require_its_vectors
from synprobe.parsing.parses import Parse, Parses
from synprobe.parsing.soundness import blaming
from synprobe.probe.family import Family, TrainedProbe
from synprobe.probe.features.splits import cached_vectors, text_of
from synprobe.probe.keeping import Kept, Origin
from synprobe.probe.measures import Measure
from synprobe.progress import notice
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.cache import Cache
from synprobe.store.files import printable
from synprobe.store.outputs import check_output
from synprobe.store.results import Record
from synprobe.store.usage import in_use
from synprobe.syntax.trees import Sentence
from synprobe.syntax.words import as_sentence, without_gold

# Each is raw text, a list of words, or a treebank's sentence. One text has a sentence a line.
Sentences = str | Iterable[str | Sequence[str] | Sentence]

_MISHAPS = {"repaired_tree_rate": "had to be repaired", "failure_rate": "failed"}


@dataclass(frozen=True, eq=False, repr=False)
class KeptProbe:
    """What `load_probe` gives. Its model is loaded only when sentences need it."""

    kept: Kept
    path: Path
    record: Record | None  # None for a saved probe
    place: ModelPlace
    memory: str | None

    @property
    def trained(self) -> TrainedProbe[Any]:
        return self.kept.probe

    @property
    def family(self) -> Family[Any]:
        return self.kept.family

    @property
    def origin(self) -> Origin:
        return self.kept.origin

    @property
    def weights(self) -> dict[str, Tensor]:
        """By name. They apply to vectors that have been scaled."""
        return self.trained.weights

    @property
    def labels(self) -> dict[str, Any]:
        """What the rows of the weights stand for."""
        return self.trained.labels

    @property
    def scaling(self) -> tuple[Tensor, Tensor] | None:
        """The mean to subtract and the deviation to divide by, unless vectors are read raw."""
        mean = self.weights.get("scaling.mean")
        return None if mean is None else (mean, self.weights["scaling.deviation"])

    @property
    def model(self) -> str:
        return self.origin.model.name

    @property
    def revision(self) -> str:
        """The model's commit, or the digest of its folder."""
        return self.origin.model.revision

    @property
    def setup(self) -> str:
        return self.origin.features.setup

    @property
    def layer(self) -> int | None:
        return self.origin.features.layer

    @property
    def name(self) -> str:
        return printable(self.record["name"] if self.record else self.path.name)

    @property
    def measure(self) -> Measure:
        return self.family.measure(self.trained.settings, "evalb")

    @property
    def description(self) -> tuple[str, ...]:
        """Its model, title, setup and layer, in words."""
        title = self.record["title"] if self.record else self.family.title(self.trained.settings)
        layer = "" if self.layer is None else f"layer {self.layer}"
        return tuple(map(printable, (self.model, title, self.setup, layer)))

    def __repr__(self) -> str:
        return f"KeptProbe({', '.join(filter(None, self.description))})"

    def parse(self, sentences: Sentences) -> Parses:
        """A parse of each sentence: raw text, a list of words, or a treebank's `Sentence`."""
        return Parses(parse for (parse,) in parse_sentences([self], sentences))

    def inputs(self, sentences: Sentences) -> Iterator[Inputs]:
        """What `trained.predict` receives for these sentences, a block of them at a time."""
        require_new_inputs(self)
        for block in blocks_of(_as_sentences(sentences), [self]):
            yield from (inputs for _, inputs in inputs_of([self], block))

    def predict(
        self,
        cache: Cache | str | Path | None = None,
        split: str = "test",
        *,
        treebank: TreebankSpec | str | Path | None = None,
    ) -> Parses:
        """Parse a split from its cached vectors, by default in the cache that was trained on.

        For a cache that was shared without its treebank, `treebank` is your own copy.
        """
        require_new_inputs(self)
        cache = self._own_cache() if cache is None else self.place.workspaces[0].open(cache)
        require_choice("split", split, cache.manifest.treebank.splits)
        is_cached = self.setup not in ("lookup", "ftd")
        if is_cached:
            require_its_vectors(self.origin, cache, split)
        if treebank is not None and not cache.manifest.holds_treebank:
            copy = cache.supply_treebank(treebank)
            if self.family.unit == "token":
                from synprobe.extract.supplied_tokens import supply_tokens

                supply_tokens(cache, copy, self.place.source, self.place.trust_remote_code)
        with in_use(cache.path):
            if not is_cached:
                return self.parse(cache.sentences(split))
            text, resources = text_of(cache, split), self.trained.resources
            vectors = cached_vectors(
                self.origin.features, cache, split, text, resources.hardware, resources.memory
            )
            sentences = [*map(without_gold, text.sentences)]
            return Parses(self._parses(sentences, Inputs(vectors, text.without_gold), Counter()))

    def save(self, path: str | Path, *, force: bool = False) -> Path:
        """One file that needs no workspace, and decodes as this probe does. Only with `force`
        does it replace a file that is no kept probe."""
        marked = rb"\"format\": \"synprobe-probe\""
        check_output(
            path, inputs=[self.path], force=force, is_ours=lambda content: marked in content
        )
        self.kept.save(Path(path))
        return Path(path)

    def _own_cache(self) -> Cache:
        for space in self.place.workspaces:
            for cache in space.caches():
                if cache.manifest.identity == self.origin.features.cache:
                    return cache
        raise CacheError(f"the cache of {self.name} is not in the workspace; name a cache")

    def _parses(
        self, sentences: Sequence[Sentence], inputs: Inputs, mishaps: Counter[tuple[str, str]]
    ) -> list[Parse]:
        measure = self.measure
        with blaming(self.path):
            prediction = self.trained.predict(*inputs)
        for rate, words in _MISHAPS.items():
            share = prediction.diagnostics.get(rate, 0) / 100
            mishaps[self.name, words] += round(share * len(sentences))
        return [
            Parse(sentence, tree, measure.format([sentence], [tree]), self)
            for sentence, tree in zip(sentences, prediction.trees, strict=True)
        ]


def parse_sentences(probes: Sequence[KeptProbe], sentences: Sentences) -> Iterator[Parses]:
    """For each sentence, its parse by each probe. Probes of one model share one run of it, and
    sentences are taken a block at a time, so there may be any number."""
    if not probes:
        raise SynprobeError("give at least one probe")
    for probe in probes:
        require_new_inputs(probe)
    mishaps, count = Counter[tuple[str, str]](), 0
    for block in blocks_of(_as_sentences(sentences), probes):
        found = {
            probe: probe._parses(block, inputs, mishaps)
            for probe, inputs in inputs_of(probes, block)
        }
        yield from map(Parses, zip(*(found[probe] for probe in probes), strict=True))
        count += len(block)
    for (name, words), times in (+mishaps).items():
        notice(f"{times:,} of the {count:,} parses by {name} {words}.")


def _as_sentences(given: Sentences) -> Iterator[Sentence]:
    if isinstance(given, str):
        given = [line for line in given.split("\n") if line.strip()]
    return map(as_sentence, given)
