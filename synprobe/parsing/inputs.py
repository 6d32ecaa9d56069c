"""What probes receive for new sentences: the vectors that their caches would have held."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import msgspec
import numpy as np
import torch

from synprobe.errors import SynprobeError
from synprobe.grouping import grouped
from synprobe.parsing.soundness import blaming
from synprobe.probe.features import FeatureSource, Text
from synprobe.probe.features.source import HeldFeatures
from synprobe.probe.features.splits import no_vectors, pooling_of
from synprobe.probe.features.text import Tokens
from synprobe.store.alignment import Alignment, joined_ranges
from synprobe.syntax.trees import Sentence

if TYPE_CHECKING:
    from synprobe.extract.new_sentences import SentenceVectors
    from synprobe.parsing.kept_probe import KeptProbe

# A model's weights are read once a block, so blocks are as large as these allow.
_BLOCK_VALUES = 2**26
_BLOCK_TOKENS = 60_000
_BYTES_A_TOKEN = 8  # a word is taken to have one token, and one more for so many bytes


class Inputs(NamedTuple):
    """The arguments of `TrainedProbe.predict`."""

    vectors: FeatureSource
    words: Text


def require_new_inputs(probe: "KeptProbe") -> None:
    """Refuse a probe for which a sentence has no vectors."""
    if probe.setup == "noise":
        raise SynprobeError(
            f"{probe.name} is a baseline that was given random numbers in place of a model's "
            "vectors, so it has nothing to read of a sentence; choose --setup frz or rnd"
        )


def blocks_of(
    sentences: Iterable[Sentence], probes: Sequence["KeptProbe"]
) -> Iterator[list[Sentence]]:
    """As many at a time as keep the vectors of one run of a model within bounds."""
    width = max(
        sum(group[0].origin.model.layers[layer].width for layer in _layers(group))
        for group in grouped(probes, _run_of)
    )
    most, size = min(_BLOCK_VALUES // max(width, 1), _BLOCK_TOKENS), 0
    block: list[Sentence] = []
    for sentence in sentences:
        block.append(sentence)
        size += len(sentence.words) + len("".join(sentence.words).encode()) // _BYTES_A_TOKEN
        if size >= most:
            yield block
            block, size = [], 0
    if block:
        yield block


def inputs_of(
    probes: Sequence["KeptProbe"], sentences: Sequence[Sentence]
) -> Iterator[tuple["KeptProbe", Inputs]]:
    """For each probe, in any order. Those that read one model share one run of it."""
    for group in grouped(probes, _run_of):
        if group[0].setup == "lookup":
            text = _without_tokens(sentences)
            yield from ((probe, Inputs(no_vectors(text), text)) for probe in group)
        elif group[0].setup == "ftd":
            yield group[0], _tuned(group[0], sentences)
        else:
            yield from _frozen(group, sentences)


def _run_of(probe: "KeptProbe") -> Any:
    origin = probe.origin
    if probe.setup == "ftd":
        return probe
    making = msgspec.structs.asdict(origin) | {"features": None, "wide_layers": None}
    return probe.setup, origin.features.feature_set, msgspec.json.encode(making)


def _layers(probes: Sequence["KeptProbe"]) -> list[int]:
    return sorted({layer for probe in probes for layer in probe.origin.features.layers})


def _frozen(
    probes: Sequence["KeptProbe"], sentences: Sequence[Sentence]
) -> Iterator[tuple["KeptProbe", Inputs]]:
    first, device = probes[0], probes[0].trained.resources.hardware.device
    model = first.place.loaded
    from synprobe.extract.new_sentences import sentence_vectors

    wide = tuple({layer for probe in probes for layer in probe.origin.wide_layers})
    found = sentence_vectors(
        msgspec.structs.replace(first.origin, wide_layers=wide).as_manifest(),
        sentences,
        _layers(probes),
        feature_set=str(first.origin.features.feature_set),
        model=model,
        device=str(device),
        memory=first.memory,
    )
    text = Text(sentences, found.alignment, partial(Tokens, found.ids, found.pieces))
    for probe in probes:
        yield probe, Inputs(_held(found, probe, device), text.without_gold)


def _held(found: "SentenceVectors", probe: "KeptProbe", device: torch.device) -> HeldFeatures:
    alignment, features = found.alignment, probe.origin.features
    counts = alignment.word_counts if probe.origin.stored_pool else alignment.token_counts
    in_order = joined_ranges(alignment.first_rows, counts)
    rows = torch.from_numpy(np.hstack([found.rows[n][in_order] for n in features.layers])).to(
        device
    )
    if not probe.origin.stored_pool and (pooling := pooling_of(features)):
        rows, counts = pooling.words(rows, alignment, np.arange(len(counts))), alignment.word_counts
    return HeldFeatures(rows.float(), alignment, counts)


def _tuned(probe: "KeptProbe", sentences: Sequence[Sentence]) -> Inputs:
    origin, model = probe.origin, probe.place.loaded
    from synprobe.extract.text import is_unspaced
    from synprobe.extract.tokenising import tokenise_sentences
    from synprobe.extract.trainable import load_tuned
    from synprobe.study.live import live_features

    split = tokenise_sentences(
        sentences,
        model.aligner,
        natural=origin.spacing == "natural",
        unspaced=is_unspaced(sentences),
        word_rows=False,
        surface=origin.extraction > 1,
    )
    text = Text(sentences, split.alignment, partial(Tokens, split.ids, {})).without_gold
    hardware = probe.trained.resources.hardware
    (vectors,) = live_features(model, origin.model, hardware, origin.features, {"": text}).values()
    with blaming(probe.path):
        load_tuned(vectors.module.requires_grad_(False), probe.kept.tuned)
    return Inputs(vectors, text)


def _without_tokens(sentences: Sequence[Sentence]) -> Text:
    """Each word stands for one token."""

    def tokens() -> NoReturn:
        raise SynprobeError("under --setup lookup there is no model, and so there are no tokens")

    counts = np.array([len(sentence.words) for sentence in sentences])
    places = joined_ranges(np.zeros_like(counts), counts)
    spans = np.stack([places, places, places + 1], axis=1)
    return Text(
        sentences, Alignment.lay_out(counts, counts, spans, word_rows=True), tokens
    ).without_gold
