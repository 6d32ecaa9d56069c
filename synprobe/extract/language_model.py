"""A model with its head: the probability of each token of a text, intact and under edits."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from synprobe.errors import ModelError, as_message
from synprobe.extract.edited_passes import Edit, EditedPasses
from synprobe.extract.heads import Head
from synprobe.extract.loading import LoadedModel
from synprobe.extract.model_inputs import Inputs, causal_inputs, masked_inputs
from synprobe.extract.placement import Limits
from synprobe.extract.scoring_passes import ScoringPasses, tree_arguments
from synprobe.extract.skeletons import forestall_rescaling, made_ready, seeded
from synprobe.extract.text import Text
from synprobe.extract.tokens import SPACE_MARKERS, TokenisedSplit, sentence_ids
from synprobe.extract.trial import give_stand_ins, is_close
from synprobe.hardware import Hardware
from synprobe.progress import notice
from synprobe.store.alignment import Indices, joined_ranges

# Attention within so few tokens costs little, and a tree of them is nearly full.
_TREE_TOKENS = 128
_BITS_A_NAT = 1 / np.log(2)


class Shortcuts(NamedTuple):
    """What this architecture allows, as found by trying it."""

    tree_tokens: int  # how many tokens may share an input as a tree of prefixes; or 0
    skips: bool  # whether an edited pass may leave out the blocks below the edit


class Boundaries(NamedTuple):
    """In bits, for each token of the texts."""

    before: NDArray[np.float32]  # the surprisal of a word's starting as this token starts one
    after: NDArray[np.float32]  # that of a space, or of the end, after it


class LanguageModel:
    """A causal model gives each token's probability after those before it. A masked one gives
    it among all the others, but for the later pieces of its word (Kauf and Ivanova 2023)."""

    def __init__(self, loaded: LoadedModel, hardware: Hardware, limits: Limits) -> None:
        self.loaded, self.hardware, self._limits = loaded, hardware, limits
        self.info, self._tokenizer = loaded.info, loaded.tokenizer

    @cached_property
    def head(self) -> Head:
        return Head(self.loaded.source, causal=self.info.causal)

    def require_head(self) -> None:
        """Refuse a model that has none, before any other work is done for it."""
        _ = self.head

    def tokenise(self, texts: Sequence[Text]) -> TokenisedSplit:
        self.require_head()
        split = self.loaded.aligner.tokenise(texts, word_rows=False)
        if split.unknown_words:
            notice(f"{split.unknown_words:,} words are read as {self.info.name}'s unknown token.")
        if windowed := np.count_nonzero(split.alignment.token_counts > self.info.window):
            notice(
                f"{windowed:,} texts have over {self.info.window:,} tokens, and are read in "
                "windows that overlap by half."
            )
        return split

    def surprisals(
        self,
        texts: Sequence[Text],
        split: TokenisedSplit,
        edits: Sequence[Edit] = (),
        *,
        start_token: bool = True,
    ) -> NDArray[np.float32]:
        """[1 + edits, tokens], in bits. Texts with the same tokens get the very same values.
        Without the `start_token`, a text's first token is given, and takes no bits."""
        if not (start_token or (self.info.causal and split.alignment.token_counts.min() > 1)):
            raise ModelError("--no-start-token needs a causal model, and texts of several tokens")
        every = [tuple(ids) for ids in _token_lists(split)]
        first: dict[tuple[int, ...], int] = {}
        places = [first.setdefault(ids, number) for number, ids in enumerate(every)]
        distinct = [[*ids] for ids in first]
        if self.info.causal:
            frame = self.info if start_token else msgspec.structs.replace(self.info, prefix_ids=())
            inputs = causal_inputs(distinct, frame, self.shortcuts.tree_tokens)
        else:
            words = [self._word_numbers(texts[n], split, n) for n in first.values()]
            inputs = masked_inputs(distinct, words, self.info, self._mask_id())
        counts = split.alignment.token_counts
        ends = (counts * (np.arange(len(counts)) == places)).cumsum()
        tokens = joined_ranges(ends[places] - counts, counts)
        bits = self._bits(inputs, edits, None)[:, tokens, 0]
        bits[:, split.alignment.first_tokens] *= start_token
        return bits

    def surprisals_and_boundaries(
        self, split: TokenisedSplit
    ) -> tuple[NDArray[np.float32], Boundaries]:
        """Of a causal model. Where no token carries a space, boundaries take no bits."""
        # One more token is asked for, to learn what may follow the last.
        texts = [[*ids, 0] for ids in _token_lists(split)]
        inputs = causal_inputs(texts, self.info, self.shortcuts.tree_tokens)
        is_spaced = self._carries_space()
        is_end = np.arange(len(is_spaced)) == self._tokenizer.eos_token_id
        classes = np.stack([is_spaced | is_end, ~is_spaced], axis=1).astype(np.float32)
        own, spaced, unspaced = self._bits(inputs, (), classes)[0].T
        counts = split.alignment.token_counts
        tokens = joined_ranges(split.alignment.first_tokens + np.arange(len(counts)), counts)
        if not is_spaced.any():
            return own[tokens], Boundaries(*np.zeros((2, len(tokens)), np.float32))
        before = np.where(is_spaced[split.ids], spaced[tokens], unspaced[tokens])
        return own[tokens], Boundaries(before, spaced[tokens + 1])

    @cached_property
    def shortcuts(self) -> Shortcuts:
        """Tried with stand-ins for the weights, at the greatest length that a tree can have."""
        model, device = made_ready(self.loaded.source.skeleton())[0], self.loaded.source.home
        chain = self.loaded.behaviour.chain
        forestall_rescaling(model)
        with seeded(0):
            give_stand_ins(model, device)
        length = min(_TREE_TOKENS, self.info.window + len(self.info.prefix_ids))
        ids = (self.head.vocabulary // 2 + torch.arange(length, device=device) % 7)[None]
        passes = EditedPasses(model, chain, skips=True)

        def last(ids: Tensor, edits: Sequence[Edit] = (), **arguments: Any) -> list[Tensor]:
            return [*passes.last_states({"input_ids": ids, **arguments}, edits, ids >= 0)]

        def shares() -> bool:
            # A text as long as a tree; and a tree whose second branch lies far from its root.
            depths = np.array([[*range(length)], [0, *range(1, length - 2), 1, 2]])
            forked = torch.cat([ids[:, :1], ids[:, 3:], ids[:, 1:3]], dim=1)
            found = last(torch.cat([ids, forked]), (), **tree_arguments(depths, device))[0]
            plain = last(ids)[0][0]
            return is_close(found[0], plain) and is_close(found[1, -2:], plain[1:3])

        def skips() -> bool:
            unchanged = [Edit(layer, Tensor.clone) for layer in (1, len(self.info.layers) - 2)]
            intact, *resumed = last(ids[:, :6], unchanged)
            return all(is_close(states, intact) for states in resumed)

        with torch.no_grad(), self.loaded.source.quiet():
            tree_tokens = length if self.info.causal and _holds(shares) else 0
            return Shortcuts(tree_tokens, bool(chain) and _holds(skips))

    def _bits(
        self, inputs: Inputs, edits: Sequence[Edit], classes: NDArray[np.float32] | None
    ) -> NDArray[np.float32]:
        encoder = self.loaded.unloaded()
        encoder.forward.require_embeddings(int(inputs.targets.max()))
        if edits and not encoder.behaviour.chain:
            raise ModelError(
                f"the layers of {self.info.name} are not the inputs of one list of blocks, so "
                "they cannot be changed as it runs"
            )
        passes = ScoringPasses(
            encoder,
            self.head,
            inputs,
            self.hardware,
            self._limits,
            edits=edits,
            skips=bool(edits) and self.shortcuts.skips,
            classes=classes,
        )
        bits = passes.log_probabilities()
        bits *= -_BITS_A_NAT
        if np.median(bits[0, :, 0]) > np.log2(self.head.vocabulary):
            notice(f"{self.info.name} predicts this text no better than chance. Is it trained?")
        return bits

    def _mask_id(self) -> int:
        if self._tokenizer.mask_token_id is None:
            raise ModelError(f"{self.info.name} is not causal, and its tokenizer has no mask token")
        return int(self._tokenizer.mask_token_id)

    def _word_numbers(self, text: Text, split: TokenisedSplit, number: int) -> Sequence[int]:
        """Words as the tokenizer cuts them, where it says; else as they are written."""
        alignment = split.alignment
        count = alignment.token_counts[number]
        if self._tokenizer.is_fast:
            options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
            words: list[int] = self._tokenizer(text.string, **options).word_ids()
            if len(words) == count and (len({*words}) > 1 or len(text.starts) == 1):
                return words
        stops = alignment.words[alignment.words_of(np.array([number])), 2]
        return [*np.searchsorted(stops, np.arange(count), side="right")]

    def _carries_space(self) -> NDArray[np.bool_]:
        """For each token of the head's vocabulary. In Maltese, say, Ġ is a letter."""
        markers = tuple({*"".join(self._tokenizer.tokenize("a b"))} & {*SPACE_MARKERS})
        ids = [
            id_ for piece, id_ in self._tokenizer.get_vocab().items() if piece.startswith(markers)
        ]
        return np.isin(np.arange(self.head.vocabulary), ids)


def _token_lists(split: TokenisedSplit) -> list[list[int]]:
    numbers: Indices = np.arange(len(split.alignment.sentences))
    return [ids.tolist() for ids in sentence_ids(split.ids, split.alignment, numbers)]


def _holds(trial: Callable[[], bool]) -> bool:
    """An architecture that does not take a shortcut may fail at it in any way."""
    try:
        return trial()
    except Exception as error:
        if as_message(error):
            raise
        return False
