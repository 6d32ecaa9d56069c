"""The sentences behind a score: how many, how many of them were trained on, and their origin."""

from collections.abc import Iterable, Mapping

from synprobe.probe.features.splits import Splits
from synprobe.probe.features.text import Text
from synprobe.store.results import Sample


def sample_of(
    splits: Splits, texts: Mapping[str, Text], kept: Mapping[str, Iterable[int]]
) -> Sample:
    """`kept` numbers the sentences of each text that a probe uses."""
    words = {s: [texts[s].sentences[number].words for number in kept[s]] for s in texts}
    trained = {*words["train"]}
    origins = {s: how for s, how in splits.cache.manifest.treebank.origins.items() if s != "test"}
    if how := splits.tested.manifest.treebank.origins.get("test"):
        is_whole = len(splits.test_parts) > 1
        if how := how.partition("; ")[2] if is_whole else how:
            origins["test"] = "all sentences, thinned" if is_whole else how
    return Sample(
        sentences={split: len(sentences) for split, sentences in words.items()},
        words={split: sum(map(len, sentences)) for split, sentences in words.items()},
        also_in_train={s: sum(map(trained.__contains__, words[s])) for s in ("dev", "test")},
        origins=origins,
    )
