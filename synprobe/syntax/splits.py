"""Splits: read from file and folder names, or drawn with a seed."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from synprobe.errors import SynprobeError
from synprobe.specs.treebank import SPLITS
from synprobe.syntax.treebank import OFFICIAL, Treebank
from synprobe.syntax.trees import Sentence

HELD_OUT_SHARE = 0.1
_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WORD = re.compile("train5k|[a-z]+")  # SPMRL's train5k repeats the start of its train
_SPLIT_OF_SECTION = {**dict.fromkeys(range(2, 22), "train"), 22: "dev", 23: "test"}  # of PTB


def split_named_in(relative: Path) -> str | None:
    """The split that the outermost folder names, or failing that the file."""
    for part in relative.parts:
        words = _WORD.findall(part.lower())
        named = {_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD}
        if len(named) > 1:
            raise SynprobeError(
                f"{relative} names more than one split; name the files with --train, --dev, --test"
            )
        if named:
            return named.pop()
    return None


def family_of(relative: Path) -> Path:
    """What the splits of one treebank share: `data/en-*` of `data/en-train-2.conllu`."""
    for depth, part in enumerate(relative.parts):
        for word in _WORD.finditer(part.lower()):
            if word[0] in _SPLIT_OF_WORD:
                return Path(*relative.parts[:depth], f"{part[: word.start()]}*")
    return relative


def section_split(file: Path) -> str | None:
    """The split of a file of the Penn Treebank, by its section."""
    section = re.fullmatch(r"wsj_?(\d\d)(\d\d)?", file.stem.lower())
    return _SPLIT_OF_SECTION.get(int(section[1])) if section else None


def complete_splits(
    given: Mapping[str, Sequence[Sentence]], *, seed: int
) -> tuple[dict[str, Sequence[Sentence]], dict[str, str]]:
    """Draw the missing splits from train, else dev, else test. Also says where each came from."""
    source = next(split for split in SPLITS if split in given)
    drawn = [split for split in ("test", "dev") if split not in given or split == source]
    splits = dict(given)
    origins = dict.fromkeys(SPLITS, OFFICIAL)
    if drawn:
        splits |= _draw(given[source], drawn, seed)
        pool = "all sentences" if len(given) == 1 else f"the given {source} split"
        origins |= dict.fromkeys(drawn, f"{HELD_OUT_SHARE:.0%} of {pool}, drawn with seed {seed}")
        origins["train"] = f"the rest of {pool}"
    return {split: splits[split] for split in SPLITS}, origins


def thinned(treebank: Treebank, most: int, seed: int) -> Treebank:
    """A seeded share of each split, with at least one sentence of each."""
    share = most / sum(map(len, treebank.splits.values()))
    splits, origins = dict(treebank.splits), dict(treebank.origins)
    for name, sentences in treebank.splits.items():
        if (count := max(1, int(share * len(sentences)))) < len(sentences):
            kept = sorted(range(len(sentences)), key=lambda number: _lot(seed, number))[:count]
            splits[name] = [sentences[number] for number in sorted(kept)]
            origins[name] += f"; thinned from {len(sentences):,} to {count:,} with seed {seed}"
    return replace(treebank, splits=splits, origins=origins)


def _lot(*parts: object) -> bytes:
    """A random order that is the same under every version of Python."""
    return hashlib.sha256("\t".join(map(str, parts)).encode()).digest()


def _draw(
    sentences: Sequence[Sentence], drawn: Sequence[str], seed: int
) -> dict[str, list[Sentence]]:
    # Drawing texts, not sentences, keeps repeats on one side.
    repeats = Counter(sentence.words for sentence in sentences)
    texts = sorted(repeats, key=lambda words: _lot(seed, *words))
    split_of = {}
    for split in drawn:
        wanted = HELD_OUT_SHARE * len(sentences)
        while wanted > 0 and len(texts) > 1:
            text = texts.pop()
            split_of[text] = split
            wanted -= repeats[text]
    splits: dict[str, list[Sentence]] = {split: [] for split in ("train", *drawn)}
    for sentence in sentences:
        splits[split_of.get(sentence.words, "train")].append(sentence)
    return splits
