"""Dependency relations as classes, for the probes that label arcs which they find otherwise."""

from collections.abc import Sequence

import numpy as np

from synprobe.probe.features.text import Text
from synprobe.store.alignment import Indices

# The root is known by its head, whatever the treebank calls its relation.
Relation = tuple[bool, str]  # whether the word is the root; its relation


def relations_of(text: Text) -> list[Relation]:
    trees = (sentence.tree("dependencies") for sentence in text.sentences)
    pairs = ((h == 0, r) for tree in trees for h, r in zip(tree.heads, tree.relations, strict=True))
    distinct: dict[Relation, Relation] = {}
    return text.shared("relations", lambda: [distinct.setdefault(pair, pair) for pair in pairs])


def relation_numbers(text: Text, classes: Sequence[Relation]) -> Indices:
    """Each word's place among `classes`, or -1."""
    number = {(is_root, name): index for index, (is_root, name) in enumerate(classes)}
    return np.array([number.get(relation, -1) for relation in relations_of(text)])
