"""The reader of nested brackets, against nltk's."""

import random

from nltk import Tree

from synprobe.syntax.bracket_sources import top_node

SYMBOL = r"[^ \t\n\r()]+"
BLANKS = ["", " ", "  ", "\n\t"]
WORDS = ["NP", "a", "\\", "\u3000", "a\xa0b", "-LRB-"]


def some_tree(generator, depth=0):
    def blank():
        return generator.choice(BLANKS)

    children = [
        some_tree(generator, depth + 1)
        if depth < 4 and generator.random() < 0.5
        else f" {generator.choice(WORDS)}"
        for _ in range(generator.randrange(4))
    ]
    label = generator.choice(["", "S", "NP-SBJ"])
    return f"({blank()}{label}{blank().join(children)}{blank()})"


def as_node(tree):
    return tree if isinstance(tree, str) else (tree.label(), [*map(as_node, tree)])


def test_any_balanced_text_gives_nltks_tree():
    generator = random.Random(0)
    for _ in range(2_000):
        text = some_tree(generator)
        expected = Tree.fromstring(text, node_pattern=SYMBOL, leaf_pattern=SYMBOL)
        assert top_node(text) == as_node(expected), text
