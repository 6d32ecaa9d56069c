"""What a language model reads, and is asked, to give each token of some texts its probability."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from synprobe.batching import batches
from synprobe.extract.windows import windows
from synprobe.store.alignment import Indices, joined_ranges, starts_of
from synprobe.store.manifest import ModelInfo


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Inputs end to end, with their special tokens. A query asks at one place for one token.

    The last `trees` inputs each hold several texts as a tree of their prefixes, in preorder.
    """

    ids: Indices  # [tokens]
    lengths: Indices  # [inputs]
    depths: Indices | None = None  # [tokens]: each one's position in its own text
    trees: int = 0
    asked: Indices  # [inputs]: how many queries each has
    places: Indices  # [queries], within their input
    targets: Indices  # [queries]
    answers: Indices  # for each token of the texts, end to end: its query

    @cached_property
    def _firsts(self) -> tuple[Indices, Indices]:
        return starts_of(self.lengths), starts_of(self.asked)

    def batches(self, tokens: int, *, padded: bool) -> Iterator[Indices]:
        """A batch has trees alone, or none."""
        for numbers in np.split(np.arange(len(self.lengths)), [len(self.lengths) - self.trees]):
            order = numbers[np.argsort(-self.lengths[numbers], kind="stable")]
            spans = batches(self.lengths[order].tolist(), tokens, least_filled=not padded)
            yield from (order[span] for span in spans)

    def are_trees(self, batch: Indices) -> bool:
        return bool(batch[0] >= len(self.lengths) - self.trees)

    def table(self, values: Indices, batch: Indices, padding: int) -> Indices:
        """The batch's `ids` or `depths`, as [inputs, longest]."""
        lengths = self.lengths[batch]
        table = np.full((len(batch), lengths.max()), padding, dtype=np.int64)
        tokens = joined_ranges(self._firsts[0][batch], lengths)
        table[np.arange(lengths.max()) < lengths[:, None]] = values[tokens]
        return table

    def queries(self, batch: Indices) -> Indices:
        return joined_ranges(self._firsts[1][batch], self.asked[batch])


def ancestors(depths: Indices) -> NDArray[np.bool_]:
    """From trees' depths in preorder, [inputs, i, j]: whether token j is i or leads to it."""
    place = np.arange(depths.shape[1])
    is_past = (place[:, None] > place) & (depths[:, :, None] <= depths[:, None, :])
    return np.asarray((place[:, None] >= place) & ~np.logical_or.accumulate(is_past, axis=1))


def causal_inputs(texts: Sequence[list[int]], model: ModelInfo, tree_tokens: int) -> Inputs:
    """Each token is asked for at the one before it, so a text's last token is never read.
    Texts that fit in `tree_tokens` are sorted, and share what they begin with."""
    prefix = [*model.prefix_ids]
    ids: list[list[int]] = []
    depths: list[list[int]] = []
    places: list[list[int]] = []
    targets: list[int] = []
    answers: list[list[int]] = [[] for _ in texts]
    fits = [len(prefix) + len(text) - 1 <= tree_tokens for text in texts]

    for number, text in enumerate(texts):
        if fits[number]:
            continue
        answers[number] = [*range(len(targets), len(targets) + len(text))]
        targets += text
        for window in windows(len(text) - 1, model.window, causal=True):
            ids.append(prefix + text[window.start : window.stop])
            depths.append([*range(len(ids[-1]))])
            first = len(prefix) + window.keep_start - window.start - (window.start == 0)
            places.append([*range(first, len(ids[-1]))])
    plain = len(ids)

    previous: list[int] = []  # the text before, in the same tree
    path: list[int] = []  # the places at which its tokens are asked for
    asked: list[int] = []  # and their queries
    for number in sorted(np.flatnonzero(fits).tolist(), key=texts.__getitem__):
        text = texts[number]
        shared = _shared_length(previous, text)
        if len(ids) == plain or len(ids[-1]) + len(text) - min(shared + 1, len(path)) > tree_tokens:
            ids.append([*prefix])
            depths.append([*range(len(prefix))])
            places.append([])
            shared, path = 0, [len(prefix) - 1]
        path, asked = path[: shared + 1], asked[:shared]
        for depth in range(len(path) - 1, len(text) - 1):
            path.append(len(ids[-1]))
            ids[-1].append(text[depth])
            depths[-1].append(len(prefix) + depth)
        asked += range(len(targets), len(targets) + len(text) - shared)
        places[-1] += path[shared : len(text)]
        targets += text[shared:]
        previous, answers[number] = text, asked
    return Inputs(
        ids=_flat(ids),
        lengths=_sizes(ids),
        depths=_flat(depths),
        trees=len(ids) - plain,
        asked=_sizes(places),
        places=_flat(places).clip(min=0),  # with no prefix, nothing stands before a first token
        targets=_flat([targets]),
        answers=_flat(answers),
    )


def masked_inputs(
    texts: Sequence[list[int]], words: Sequence[Sequence[int]], model: ModelInfo, mask_id: int
) -> Inputs:
    """An input for each token, in which it and the later pieces of its word are masked.
    `words` numbers the word of each token."""
    ids, lengths, places = [], [], []
    first = len(model.prefix_ids)
    for text, numbers in zip(texts, map(np.array, words), strict=True):
        for start, stop, *kept in windows(len(text), model.window, causal=False):
            asked, read = np.arange(*kept), np.arange(start, stop)
            whole = [*model.prefix_ids, *text[start:stop], *model.suffix_ids]
            copies = np.tile(whole, (len(asked), 1))
            is_masked = (read >= asked[:, None]) & (numbers[read] == numbers[asked, None])
            copies[:, first : first + len(read)][is_masked] = mask_id
            ids.append(copies.ravel())
            lengths.append(np.full(len(asked), len(whole)))
            places.append(first + asked - start)
    targets = _flat(texts)
    return Inputs(
        ids=np.concatenate(ids),
        lengths=np.concatenate(lengths),
        asked=np.ones_like(targets),
        places=np.concatenate(places),
        targets=targets,
        answers=np.arange(len(targets)),
    )


def _shared_length(first: list[int], second: list[int]) -> int:
    unlike = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(unlike, min(len(first), len(second)))


def _flat(lists: Sequence[list[int]]) -> Indices:
    return np.fromiter(chain.from_iterable(lists), np.int64)


def _sizes(lists: Sequence[list[int]]) -> Indices:
    return np.fromiter(map(len, lists), np.int64)
