"""Gold trees over tokens, and their actions and tokens as numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from synprobe.errors import SynprobeError
from synprobe.probe.features.text import Text
from synprobe.probe.nap.code_length import action_spelling_bits, token_spelling_bits
from synprobe.probe.nap.settings import NapRecipe
from synprobe.progress import notice
from synprobe.specs.treebank import MAX_SENTENCE_WORDS
from synprobe.store.alignment import Indices
from synprobe.syntax.conversion import phrases_from_arcs
from synprobe.syntax.token_trees import tree_over_tokens
from synprobe.syntax.transitions import (
    REDUCE,
    SHIFT,
    Action,
    Strategy,
    actions_from_tree,
    node_shapes,
)
from synprobe.syntax.trees import ConstituentTree, Sentence

SHIFT_ID, REDUCE_ID = 0, 1
END_TOKEN, RARE_TOKEN = -1, -2  # stand among the tokenizer's ids
_Run = Annotated[int, Meta(ge=1, le=4 * MAX_SENTENCE_WORDS)]  # each node may open and close in one


@dataclass(frozen=True, kw_only=True)
class TokenSplit:
    """The sentences that the recipe keeps, by their number in the split."""

    trees: dict[int, ConstituentTree]
    token_ids: dict[int, Indices]
    dropped_sentences: int
    word_brackets: int
    lost_brackets: int
    arcs: int  # of converted trees
    lifted_arcs: int


def sentence_ids(text: Text) -> list[Indices]:
    return np.split(text.tokens.ids, text.alignment.first_tokens[1:])


def phrases_of(sentence: Sentence, recipe: NapRecipe) -> tuple[ConstituentTree, int]:
    """Its tree over words, and the number of arcs that were lifted to make it."""
    return phrases_from_arcs(sentence) if recipe.converted else (sentence.tree("constituents"), 0)


def token_split(text: Text, recipe: NapRecipe) -> TokenSplit:
    return text.shared(recipe, lambda: _token_split(text, recipe))


def _token_split(text: Text, recipe: NapRecipe) -> TokenSplit:
    alignment, pieces, ids = text.alignment, text.tokens.pieces, sentence_ids(text)
    spans = np.split(alignment.words[:, ::2], alignment.first_words[1:])
    trees = {}
    word_brackets = lost_brackets = arcs = lifted_arcs = 0
    for number, sentence in enumerate(text.sentences):
        phrases, lifted = phrases_of(sentence, recipe)
        spelled = [pieces[id_] for id_ in ids[number].tolist()]
        tree, lost = tree_over_tokens(phrases, spans[number].tolist(), spelled)
        if not recipe.min_words <= len(sentence.words) <= recipe.max_words:
            continue
        if recipe.max_children and max(node_shapes(tree))[0] > recipe.max_children:
            continue
        trees[number] = tree
        word_brackets += len(phrases.brackets)
        lost_brackets += lost
        arcs += len(sentence.words) * recipe.converted
        lifted_arcs += lifted
    if not trees:
        raise SynprobeError(
            f"a split is empty under this recipe, which keeps sentences of "
            f"{recipe.min_words} to {recipe.max_words} words with at most "
            f"{recipe.max_children} children to a node; use --recipe standard"
        )
    if lost_brackets or len(trees) < len(ids):
        notice(
            f"The recipe drops {len(ids) - len(trees):,} of a split's {len(ids):,} sentences; "
            f"aligning with tokens loses {lost_brackets:,} of {word_brackets:,} brackets."
        )
    if lifted_arcs:
        notice(f"Converting to phrases lifts {lifted_arcs:,} of a split's {arcs:,} arcs.")
    return TokenSplit(
        trees=trees,
        token_ids={number: ids[number] for number in trees},
        dropped_sentences=len(ids) - len(trees),
        word_brackets=word_brackets,
        lost_brackets=lost_brackets,
        arcs=arcs,
        lifted_arcs=lifted_arcs,
    )


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """What a probe learns from the training split besides its weights."""

    actions: tuple[Action, ...]
    tokens: tuple[int, ...]  # the commonest first
    longest_run: _Run  # of structural actions before a token
    longest_final_run: _Run  # and before the end
    top_label: str

    @classmethod
    def of(cls, train: TokenSplit, derivations: Sequence[Sequence[Action]]) -> Self:
        counts = Counter(np.concatenate(list(train.token_ids.values())).tolist())
        # Tokens seen once train the entry that stands for all unseen ones.
        common = Counter({token: count for token, count in counts.items() if count > 1})
        common[RARE_TOKEN] = len(counts) - len(common)
        common[END_TOKEN] = len(derivations)
        runs = [
            [len(list(run)) for shifts, run in groupby(actions, SHIFT.__eq__) if not shifts]
            for actions in derivations
        ]
        openings = {action for actions in derivations for action in actions} - {SHIFT, REDUCE}
        tops = Counter(tree.brackets[0].label for tree in train.trees.values())
        return cls(
            actions=(SHIFT, REDUCE, *sorted(openings)),
            tokens=tuple(token for token, _ in common.most_common()),
            longest_run=max((length for lengths in runs for length in lengths[:-1]), default=1),
            longest_final_run=max(lengths[-1] for lengths in runs),
            top_label=tops.most_common(1)[0][0],
        )

    @property
    def no_action(self) -> int:
        """Stands before the first action, and for one that training never saw."""
        return len(self.actions)

    def action_numbers(self, actions: Sequence[Action]) -> Indices:
        return np.array([self._action_number.get(action, self.no_action) for action in actions])

    def token_numbers(self, ids: Indices) -> Indices:
        """With the end marker added."""
        rare = self._token_number[RARE_TOKEN]
        return np.array([self._token_number.get(id_, rare) for id_ in [*ids.tolist(), END_TOKEN]])

    def spelling_bits(self, token: int) -> int:
        """What a token costs beyond the token head's probability: nothing, unless it is rare."""
        return 0 if token in self._token_number else token_spelling_bits(token, self._largest_token)

    def example(self, actions: Sequence[Action], ids: Indices) -> "Example":
        spelling = action_spelling_bits(actions, self.actions)
        spelling += sum(map(self.spelling_bits, ids.tolist()))
        return Example(self.action_numbers(actions), self.token_numbers(ids), spelling)

    @cached_property
    def _largest_token(self) -> int:
        return max(self.tokens)

    @cached_property
    def _action_number(self) -> dict[Action, int]:
        return {action: number for number, action in enumerate(self.actions)}

    @cached_property
    def _token_number(self) -> dict[int, int]:
        return {token: number for number, token in enumerate(self.tokens)}


@dataclass(frozen=True)
class Example:
    actions: Indices
    tokens: Indices  # one per SHIFT, so the end marker too
    spelling_bits: float = 0  # the part of its code that does not come from the network


Examples = dict[int, Example]


def learnt_vocabulary(train: TokenSplit, strategy: Strategy) -> Vocabulary:
    return Vocabulary.of(train, [actions_from_tree(t, strategy) for t in train.trees.values()])


def examples_of(split: TokenSplit, strategy: Strategy, vocabulary: Vocabulary) -> Examples:
    return {
        number: vocabulary.example(actions_from_tree(tree, strategy), split.token_ids[number])
        for number, tree in split.trees.items()
    }
