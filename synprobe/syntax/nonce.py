"""Nonce sentences: the test split's trees, over other content words."""

import hashlib
import random
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from synprobe.errors import SynprobeError
from synprobe.specs.treebank import SPLITS
from synprobe.syntax.conll_columns import DEPREL, FEATS, FORM, LEMMA, MISC, UPOS, XPOS
from synprobe.syntax.conllu_files import TEXT_COMMENT, conllu_rows, joined_rows, word_rows
from synprobe.syntax.dialects import SPLIT_MARKS
from synprobe.syntax.surface import multiword_tokens, surface_spacing
from synprobe.syntax.treebank import OFFICIAL, Treebank
from synprobe.syntax.trees import Sentence

_CONTENT_UPOS = {"NOUN", "PROPN", "VERB", "ADJ", "ADV"}
_OTHER_UPOS = re.compile("ADP|AUX|[CS]?CONJ|DET|INTJ|NUM|PART|PRON|PUNCT|SYM|X")
# Nouns, verbs, adjectives and adverbs in the tag sets of the dialects that are read.
_CONTENT_TAG = re.compile(
    r"(N|NS|NN[PS]*|NPRS?|NPP|N[CERT]|V|VB[DGNPZ]?[IS]?|VV[A-Z]*|VA[GN]?"
    r"|JJ[RS]?|ADJ[A-Z]?|RB[RS]?|ADV[RS]?|AD)(-.*)?"
)
# The Penn tags do not tell English auxiliaries and negation from content words.
_FUNCTION_WORD = re.compile(
    r"(?i)be|am|is|are|was|were|been|being|ha(ve|s|d|ving)|do|does|did|not|n['\u2019]t|['\u2019]\w+"
)
_KEPT_COMMENT = re.compile(r"#\s*(sent_id|newdoc|newpar|text\s*=)")
_HEARS_ONSET = re.compile(r"(?i)an?|\w+['\u2019]")  # a pear, an apple; l'eau
_VOWELS = "aeiouàâéèêîôû"


class _Word(NamedTuple):
    folded: str
    form: str
    lemma: str
    leaf: str


class _Slot(NamedTuple):
    """A content word, and what any word that takes its place must share with it."""

    position: int
    word: _Word
    kind: Hashable
    is_free: bool  # no part of a multiword token, and it starts with a letter
    opens_sentence: bool  # so that its capital says nothing about it


def nonce_treebank(treebank: Treebank, seed: int = 0) -> Treebank:
    """The test split alone, with each content word swapped for another of dev or test.

    The other word has the same tags, features, relation and capitals, and is drawn by its
    frequency. Words that have no such partner stay, and are counted in the notes.
    """
    # Words from train would be more familiar to a probe than the real ones, and flatter it.
    lexicon = _Lexicon([*treebank.splits["dev"], *treebank.splits["test"]])
    generator = random.Random(seed)
    sentences = []
    content = swapped = 0
    for sentence in treebank.splits["test"]:
        slots = list(_slots(sentence))
        swaps = {
            slot.position: word
            for slot in slots
            if slot.is_free and (word := lexicon.partner(slot, sentence, generator.random()))
        }
        content, swapped = content + len(slots), swapped + len(swaps)
        sentences.append(_with_words(sentence, swaps) if swaps else sentence)
    if not swapped:
        raise SynprobeError(
            f"no word of {treebank.name} can be swapped: nonce sentences need nouns, verbs, "
            "adjectives or adverbs, under Universal Dependencies or Penn-style tags"
        )
    how = f"{treebank.origins['test']}; content words swapped with seed {seed}"
    count = (
        f"Swapped {swapped:,} of {content:,} content words; {content - swapped:,} could not be, "
        "for want of another of their kind or as parts of multiword tokens."
    )
    return replace(
        treebank,
        name=f"{treebank.name}-nonce",
        splits={split: [] for split in SPLITS} | {"test": sentences},
        origins=dict.fromkeys(SPLITS, OFFICIAL) | {"test": how},
        source=hashlib.sha256(f"{treebank.source} nonce {seed}".encode()).hexdigest(),
        remarks=(*treebank.remarks, count),
    )


def _slots(sentence: Sentence) -> Iterator[_Slot]:
    words, phrases = sentence.words, sentence.constituents
    bound = {word for token in multiword_tokens(sentence) for word in token.words}
    first = next((n for n, word in enumerate(words) if any(map(str.isalnum, word))), 0)
    for position, row in enumerate(word_rows(conllu_rows(sentence))):
        form = words[position]
        leaf, tag = (phrases.leaves[position], phrases.tags[position]) if phrases else (form, "")
        if _is_content(form, row[UPOS], (row[UPOS], row[XPOS], tag)):
            marks = tuple(mark in leaf for mark in SPLIT_MARKS)
            yield _Slot(
                position=position,
                word=_Word(form.casefold(), form, row[LEMMA], leaf),
                kind=(row[UPOS], row[XPOS], row[FEATS], row[DEPREL], tag, marks),
                is_free=position not in bound and form[0].isalpha(),
                opens_sentence=position == first and _capitals(form) == "first",
            )


def _is_content(form: str, upos: str, tags: Iterable[str]) -> bool:
    if upos in _CONTENT_UPOS or _OTHER_UPOS.fullmatch(upos):
        return upos in _CONTENT_UPOS
    return any(map(_CONTENT_TAG.fullmatch, tags)) and not _FUNCTION_WORD.fullmatch(form)


def _capitals(form: str) -> str:
    if len(form) > 1 and form.isupper():
        return "all"
    return "first" if form[0].isupper() else "none"


class _Lexicon:
    """Every use of a content word, by its kind, its capitals and whether a vowel starts it."""

    def __init__(self, sentences: Iterable[Sentence]) -> None:
        self._uses: dict[Hashable, list[_Word]] = defaultdict(list)
        for sentence in sentences:
            for slot in _slots(sentence):
                if slot.is_free and not slot.opens_sentence:
                    for onset in (None, slot.word.folded[0] in _VOWELS):
                        self._uses[slot.kind, _capitals(slot.word.form), onset].append(slot.word)
        for uses in self._uses.values():
            uses.sort()

    def partner(self, slot: _Slot, sentence: Sentence, lot: float) -> _Word | None:
        """Another word for this slot, picked by a number from 0 to 1."""
        folded = slot.word.folded
        is_heard = slot.position and _HEARS_ONSET.fullmatch(sentence.words[slot.position - 1])
        onset = folded[0] in _VOWELS if is_heard else None
        shapes = ("none", "first") if slot.opens_sentence else (_capitals(slot.word.form),)
        uses = max((self._uses[slot.kind, shape, onset] for shape in shapes), key=len)
        start = bisect_left(uses, folded, key=lambda word: word.folded)
        own = bisect_right(uses, folded, key=lambda word: word.folded) - start
        if own == len(uses):
            return None
        index = int(lot * (len(uses) - own))
        word = uses[index if index < start else index + own]
        if slot.opens_sentence:
            return word._replace(form=_capitalised(word.form), leaf=_capitalised(word.leaf))
        return word


def _capitalised(text: str) -> str:
    return text[0].title() + text[1:]


def _with_words(sentence: Sentence, swaps: Mapping[int, _Word]) -> Sentence:
    words = tuple(swaps[n].form if n in swaps else word for n, word in enumerate(sentence.words))
    phrases = sentence.constituents
    if phrases:
        leaves = (swaps[n].leaf if n in swaps else leaf for n, leaf in enumerate(phrases.leaves))
        phrases = replace(phrases, leaves=tuple(leaves))
    rows = _rows_with_words(sentence, swaps) if sentence.conllu else None
    return replace(sentence, words=words, constituents=phrases, conllu=rows)


def _rows_with_words(sentence: Sentence, swaps: Mapping[int, _Word]) -> str:
    # Translations, glosses and transliterations would speak of the old words.
    rows = [r for r in conllu_rows(sentence) if r[0][0] != "#" or _KEPT_COMMENT.match(r[0])]
    words = word_rows(rows)
    for position, word in swaps.items():
        row = words[position]
        row[FORM], row[LEMMA] = word.form, word.lemma
        row[MISC] = "|".join(p for p in row[MISC].split("|") if p.startswith("Space")) or "_"
    spaces = surface_spacing(sentence).space_after or [True] * len(words)
    pieces = [row[FORM] + " " * space for row, space in zip(words, spaces, strict=True)]
    for form, span in multiword_tokens(sentence):
        pieces[span.start : span.stop] = [""] * (len(span) - 1) + [form + " " * spaces[span[-1]]]
    text = "".join(pieces).rstrip(" ")
    return TEXT_COMMENT.sub(lambda _: f"# text = {text}", joined_rows(rows))
