"""A record for each word of a user's text: the model's surprisal, and a NAP beam's measures."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from synprobe.behaviour.passages import Passages, Source, read_passages
from synprobe.grouping import grouped
from synprobe.specs.behaviour import SurprisalSpec
from synprobe.store.results import Record
from synprobe.syntax.trees import Sentence
from synprobe.syntax.words import from_text, from_words

if TYPE_CHECKING:
    from synprobe.parsing.kept_probe import KeptProbe

_SENTENCE_END = re.compile(r"[.?!。？！]['\"’”»)]*$")
_TITLES = re.compile(r"\W*(Mrs?|Ms|Dr|St|Prof|[A-HJ-Z])\.")
_ADDED = ("beam_surprisal", "opened", "closed", "rare_tokens")


def word_surprisals(
    text: Source, spec: SurprisalSpec, *, probe: "KeptProbe | None" = None
) -> list[Record]:
    """`sentence`, `position`, `word` and `surprisal` in bits; with a NAP `probe` the beam's
    measures; and the other columns of a table.

    `text` is a file's path, or a list of sentences: each raw text or a list of words.
    """
    passages = read_passages(text, spec)
    beam = _beam_measures(passages, probe) if probe else {}
    from synprobe.behaviour.surprisal import surprisals_of  # a slip in the file is answered at once

    records = []
    for number, bits in enumerate(surprisals_of(passages, spec).tolist()):
        word = passages.words[number]
        record = {"sentence": word.sentence, "position": word.position, "word": word.text}
        record |= {"surprisal": bits, **beam.get(number, {})}
        for name, cell in word.cells.items():
            if name != "word" or passages.has_sentences or cell.split() != word.text.split():
                while name in record:
                    name = f"table_{name}"
                record[name] = cell
        records.append(record)
    return records


def _beam_measures(passages: Passages, probe: "KeptProbe") -> dict[int, Record]:
    """By word. A written word such as `didn't,` is several to the parser, and gets their sum."""
    from synprobe.parsing.word_by_word import word_by_word

    every = list(_sentences(passages))
    given = [_for_the_parser(passages, members) for members in every]
    steps = iter(word_by_word(probe, [sentence for sentence, _ in given]))
    found = {}
    for members, (_, counts) in zip(every, given, strict=True):
        for number, count in zip(members, counts, strict=True):
            parts = list(islice(steps, count))
            measures: dict[str, Any] = {
                name: value
                for name, value in parts[-1].items()
                if name not in ("sentence", "position", "word")
            }
            for name in _ADDED:
                values = [part[name] for part in parts]
                measures[name] = None if None in values else sum(values)
            found[number] = measures | {"revised": any(part["revised"] for part in parts)}
    return found


def _sentences(passages: Passages) -> Iterator[list[int]]:
    words = passages.words
    for members in passages.members:
        if passages.has_sentences:
            yield from grouped(members, lambda number: words[number].sentence)
            continue
        start = 0
        for stop, number in enumerate(members, start=1):
            word = words[number].text
            if stop == len(members) or (_SENTENCE_END.search(word) and not _TITLES.fullmatch(word)):
                yield members[start:stop]
                start = stop


def _for_the_parser(passages: Passages, members: list[int]) -> tuple[Sentence, list[int]]:
    """Also how many of its words each of ours is."""
    words = [passages.words[number] for number in members]
    if not words[0].is_written:
        return from_words([word.text for word in words]), [1] * len(words)
    sentence = from_text(" ".join(word.text for word in words))
    parts, counts = iter(sentence.words), []
    for word in words:
        counts.append(0)
        left = len(word.text.replace(" ", ""))
        while left > 0:
            left, counts[-1] = left - len(next(parts)), counts[-1] + 1
    return sentence, counts
