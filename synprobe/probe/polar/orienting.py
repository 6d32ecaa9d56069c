"""From an undirected tree and its edges' cosines with each relation, to arcs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from synprobe.syntax.metrics import universal
from synprobe.syntax.trees import DependencyTree, dependents_of, top_down

# [words, relations], for the edge from each word to the head that it has for now
Cosines = NDArray[np.float32]


def rooted(
    heads: Sequence[int], cosines: Cosines, names: Sequence[str], root_name: str
) -> DependencyTree:
    """The same edges, hung from the word for which their best cosines have the highest sum.
    Another root turns round just the edges on the path to it."""
    gains, turning = [0.0] * (len(heads) + 1), (-cosines.min(1) - cosines.max(1)).tolist()
    for word in top_down(dependents_of(heads))[1:]:
        gains[word] = gains[heads[word - 1]] + turning[word - 1]
    new_heads, relations = list(heads), [names[best] for best in cosines.argmax(1)]
    word, head, relation = int(np.argmax(gains[1:])) + 1, 0, root_name
    while word:
        new_heads[word - 1], relations[word - 1] = head, relation
        word, head, relation = heads[word - 1], word, names[cosines[word - 1].argmin()]
    return DependencyTree(tuple(new_heads), tuple(relations))


def edges_right(
    heads: Sequence[int], cosines: Cosines, names: Sequence[str], gold: DependencyTree
) -> int:
    """By the authors' rule, under which the arcs need not form a tree: each edge takes the
    relation of its largest absolute cosine, and points the way of that cosine's sign."""
    right = 0
    for word, (head, row) in enumerate(zip(heads, cosines, strict=True), start=1):
        if head:
            best = np.abs(row).argmax()
            dependent, governor = (word, head) if row[best] >= 0 else (head, word)
            wanted = gold.heads[dependent - 1], universal(gold.relations[dependent - 1])
            right += wanted == (governor, universal(names[best]))
    return right
