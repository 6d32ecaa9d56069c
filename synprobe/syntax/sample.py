"""The bundled sample: English-like sentences from a small grammar, with both kinds of tree.

Many words are both noun and verb, a prepositional phrase can attach in two places, and dev and
test use content words that training never sees. So word identity alone does not give the tree.
"""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from synprobe.syntax.treebank import OFFICIAL, Treebank, serialise_sentences
from synprobe.syntax.trees import Bracket, ConstituentTree, DependencyTree, Sentence, in_preorder

_SIZES = {"train": 400, "dev": 60, "test": 100}
_WORDS = range(4, 19)
_UNSEEN_EVERY = 3  # training leaves out every third content word

_NOUN_OR_VERB = "watch guard film paint book train coach judge nurse cook mark trap help visit"
_CONTENT = {
    "NN": f"{_NOUN_OR_VERB} dog farmer teacher letter garden pilot child horse river doctor window "
    "singer basket lawyer kitten soldier village painter bottle student neighbour engine",
    "VB": f"{_NOUN_OR_VERB} follow find carry admire bring remember choose greet hide praise",
    "VBD": "watched guarded painted followed found carried admired remembered chose greeted saw "
    "praised lifted cleaned pushed met",
    "JJ": "old young quiet green clever heavy small famous tired strange gentle proud light",
    "RB": "often quickly never rarely quietly gladly really secretly slowly",
}
_FUNCTION = {
    "DT": "the the the a this that every her",
    "PRP": "she he they we you",
    "MD": "will can might should",
    "IN": "with near in behind from",
    "CC": "and or",
    "WDT": "that which",
    "IN/that": "that",
    "IN/because": "because while after if",
    "VBD/stop": "slept arrived laughed waited left smiled",
    "VBD/say": "said thought knew believed",
    "TO": "to",
    "VBD/want": "wanted tried hoped decided",
    ".": ".",
}

# A child is SYMBOL:relation, or SYMBOL alone for the head. What follows a slash tells
# symbols apart and is no part of the category.
_RULES: dict[str, list[tuple[float, str]]] = {
    "S/top": [(1, "NP:nsubj VP .:punct")],
    "S": [(1, "NP:nsubj VP")],
    "NP": [
        (6, "NP/base!"),
        (1.2, "PRP"),
        (1.3, "NP/base PP:nmod"),
        (0.7, "NP/base SBAR/relative:acl"),
        (0.5, "NP/base CC:cc NP/base:conj"),
    ],
    "NP/object": [(6, "NP/base!"), (2, "NP/base PP:nmod"), (0.7, "NP/base SBAR/relative:acl")],
    "NP/base": [(5, "DT:det NN"), (2.5, "DT:det JJ:amod NN"), (1.5, "DT:det NN:compound NN")],
    "PP": [(1, "IN:case NP/base")],
    "VP": [
        (3, "VBD NP/object:obj"),
        (1.5, "VBD NP/base:obj PP:obl"),
        (0.8, "RB:advmod VBD NP/object:obj"),
        (2.5, "MD:aux VP/bare"),
        (0.6, "VBD/stop"),
        (0.7, "VBD/stop PP:obl"),
        (0.6, "VBD/stop SBAR/adverbial:advcl"),
        (1.2, "VBD/say SBAR:ccomp"),
        (0.8, "VBD/want VP/to:xcomp"),
    ],
    "VP/bare": [
        (3, "VB NP/object:obj"),
        (1, "VB NP/base:obj PP:obl"),
        (1, "RB:advmod VB NP/object:obj"),
    ],
    "VP/to": [(1, "TO:mark VP/bare")],
    "SBAR": [(2, "IN/that:mark S"), (1, "S")],
    "SBAR/adverbial": [(1, "IN/because:mark S")],
    "SBAR/relative": [(2, "WDT:nsubj VP"), (1, "WDT:obj NP/base:nsubj VBD")],
}

_Item = TypeVar("_Item")


@dataclass
class _Derivation:
    generator: random.Random
    training: bool
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    brackets: list[Bracket] = field(default_factory=list)
    arcs: dict[int, tuple[int, str]] = field(default_factory=dict)

    def expand(self, symbol: str) -> int:
        """Add the symbol's words, and return its head word."""
        category = symbol.split("/")[0]
        if symbol not in _RULES:
            self.words.append(self._word(symbol))
            self.tags.append(category)
            return len(self.words)
        weights, rules = zip(*_RULES[symbol], strict=True)
        rule = self._pick(rules, weights)
        if rule.endswith("!"):  # the child stands in for this node
            return self.expand(rule[:-1])
        start, slot = len(self.words), len(self.brackets)
        children = [child.partition(":") for child in rule.split()]
        heads = [(self.expand(child), relation) for child, _, relation in children]
        head = next(word for word, relation in heads if not relation)
        self.arcs |= {word: (head, relation) for word, relation in heads if relation}
        self.brackets.insert(slot, Bracket(category, start, len(self.words)))
        return head

    def _word(self, tag: str) -> str:
        words = (_CONTENT | _FUNCTION)[tag].split()
        if self.training and tag in _CONTENT:
            del words[::_UNSEEN_EVERY]
        return self._pick(words, [1] * len(words))

    def _pick(self, items: Sequence[_Item], weights: Sequence[float]) -> _Item:
        # Python promises the same stream across versions for random() alone.
        remaining = self.generator.random() * sum(weights)
        for item, weight in zip(items, weights, strict=True):
            remaining -= weight
            if remaining < 0:
                return item
        return items[-1]

    def sentence(self) -> Sentence:
        self.arcs[self.expand("S/top")] = (0, "root")
        heads, relations = zip(*(self.arcs[word] for word in sorted(self.arcs)), strict=True)
        words = (self.words[0].capitalize(), *self.words[1:])
        return Sentence(
            words=words,
            dependencies=DependencyTree(heads, relations),
            constituents=ConstituentTree(words, tuple(self.tags), in_preorder(self.brackets)),
        )


@cache
def sample_treebank() -> Treebank:
    generator = random.Random(0)
    seen = set()
    splits: dict[str, list[Sentence]] = {split: [] for split in _SIZES}
    for split, size in _SIZES.items():
        while len(splits[split]) < size:
            sentence = _Derivation(generator, training=split == "train").sentence()
            if len(sentence.words) in _WORDS and sentence.words not in seen:
                seen.add(sentence.words)
                splits[split].append(sentence)
    origins = dict.fromkeys(splits, OFFICIAL)
    source = hashlib.sha256(b"".join(map(serialise_sentences, splits.values()))).hexdigest()
    return Treebank(name="sample", splits=splits, origins=origins, synthetic=True, source=source)
