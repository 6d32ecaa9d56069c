"""Merge-based alignment: a tree over words becomes a tree over a tokenizer's tokens."""

from collections.abc import Sequence
from dataclasses import replace

from synprobe.syntax.bracket_files import escape_leaf
from synprobe.syntax.trees import TOP, Bracket, ConstituentTree, HeadedTree

TOKEN_TAG = "T"


def tree_over_tokens(
    tree: ConstituentTree, word_spans: Sequence[tuple[int, int]], pieces: Sequence[str]
) -> tuple[ConstituentTree, int]:
    """The tree with tokens as leaves, and the number of brackets lost.

    Where a token covers parts of two words, the two children of their lowest common ancestor
    are flattened into it. `word_spans` are the words' ranges of tokens.
    """
    crossed = {
        word for word in range(1, len(word_spans)) if word_spans[word][0] < word_spans[word - 1][1]
    }
    boundaries = [0, *(start for start, _ in word_spans[1:]), len(pieces)]
    brackets, kept = [], []
    flattened_until = 0
    for index, (label, start, stop) in enumerate(tree.brackets):
        if start in crossed or stop in crossed:
            flattened_until = max(flattened_until, stop)
        if start >= flattened_until:
            brackets.append(Bracket(label, boundaries[start], boundaries[stop]))
            kept.append(index)
    lost = len(tree.brackets) - len(brackets)
    # A tree that is one tagged word has no phrase, and its tokens need a parent.
    brackets = brackets or [Bracket(TOP, 0, len(pieces))]
    aligned = replace(bare_tree(pieces), brackets=tuple(brackets))
    if isinstance(tree, HeadedTree):
        heads = tuple(word_spans[tree.heads[index]][1] - 1 for index in kept)
        aligned = HeadedTree(aligned.leaves, aligned.tags, aligned.brackets, heads)
    return aligned, lost


def bare_tree(pieces: Sequence[str]) -> ConstituentTree:
    return ConstituentTree(tuple(map(escape_leaf, pieces)), (TOKEN_TAG,) * len(pieces), ())
