"""Phrases from a dependency tree, as in Collins et al. (1999): one flat node for each head."""

from synprobe.syntax.escapes import escape_leaf
from synprobe.syntax.tags import tags_of
from synprobe.syntax.trees import (
    Bracket,
    HeadedTree,
    Sentence,
    dependents_of,
    lifted,
    top_down,
)

_NO_TAG = "X"


def phrases_from_arcs(sentence: Sentence) -> tuple[HeadedTree, int]:
    """The tree, and the number of arcs that were lifted so that none crosses another.

    The root, and each word with dependents, gets a node over itself and them. Its label is the
    word's UPOS tag, or failing that its XPOS tag.
    """
    assert sentence.dependencies is not None
    heads = lifted(sentence.dependencies.heads)
    dependents = dependents_of(heads)
    columns = zip(tags_of(sentence, "upos"), tags_of(sentence, "xpos"), strict=True)
    tags = tuple(escape_leaf(upos or xpos or _NO_TAG) for upos, xpos in columns)
    spans: dict[int, tuple[int, int]] = {}
    for word in reversed(top_down(dependents)):
        starts, stops = zip(
            (word - 1, word), *map(spans.__getitem__, dependents[word]), strict=True
        )
        spans[word] = min(starts), max(stops)
    with_node = [word for word in spans if dependents[word] or not heads[word - 1]]
    with_node.sort(key=lambda word: (spans[word][0], -spans[word][1]))
    tree = HeadedTree(
        leaves=tuple(map(escape_leaf, sentence.words)),
        tags=tags,
        brackets=tuple(Bracket(tags[word - 1], *spans[word]) for word in with_node),
        heads=tuple(word - 1 for word in with_node),
    )
    moved = zip(heads, sentence.dependencies.heads, strict=True)
    return tree, sum(new != old for new, old in moved)
