"""A user's own encodings and strategies. Their names say nothing of their code, which may change
from one call to the next, so they are known by what they do."""

from typing import Any

from synprobe.specs.probing import ProbeSpec
from synprobe.specs.treebank import SPLITS
from synprobe.store.cache import Cache
from synprobe.store.files import identity_of
from synprobe.syntax.encodings import Encoding
from synprobe.syntax.transitions import Strategy, node_shapes


def own_objects(spec: ProbeSpec) -> list[Encoding[Any] | Strategy]:
    choices = (*(spec.encodings or ()), *(spec.strategies or ()))
    return [choice for choice in choices if isinstance(choice, Encoding | Strategy)]


def fingerprints(spec: ProbeSpec, cache: Cache) -> dict[str, str]:
    sentences = [sentence for split in SPLITS for sentence in cache.sentences(split)]
    marks = {}
    for own in own_objects(spec):
        kind = own.kind if isinstance(own, Encoding) else "constituents"
        trees = [tree for sentence in sentences if (tree := sentence.tree(kind))]
        if isinstance(own, Encoding):
            marks[own.name] = identity_of([own.labels_from_tree(tree) for tree in trees])
        else:
            # Tokens add children and height to the nodes above words.
            shapes = {shape for tree in trees for shape in node_shapes(tree)}
            tried = {(c + more, h, d) for c, h, d in shapes for more in range(-c + 1, 20)}
            marks[own.name] = identity_of([int(own.opens_after(*s)) for s in sorted(tried)])
    return marks
