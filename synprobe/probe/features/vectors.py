"""A cache's vectors, for a user's own analyses."""

import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from synprobe.errors import CacheError, require_choice
from synprobe.probe.features import Pooling
from synprobe.specs.treebank import SPLITS, TreebankSpec
from synprobe.specs.values import CACHED_SETUPS, Pool
from synprobe.store.cache import Cache
from synprobe.store.manifest import feature_array, feature_set_name
from synprobe.store.row_reader import RowReader
from synprobe.store.usage import in_use

_KEPT_CHUNKS = 32


class Vectors:
    """One layer of one split. `vectors[n]` is sentence n as a float32 array, with a row for
    each token; or for each word, if `pool` is given or the cache holds words.

    For a sealed cache, `treebank` is your own copy. No sweep deletes the cache while this lives.
    """

    def __init__(
        self,
        cache: Cache,
        layer: int,
        *,
        split: str = "train",
        setup: str = "frz",
        seed: int = 0,
        pool: Pool | None = None,
        treebank: TreebankSpec | str | Path | None = None,
    ) -> None:
        require_choice("split", split, SPLITS)
        require_choice("setup", setup, CACHED_SETUPS)
        require_choice("pooling", pool or "first", get_args(Pool))
        stored = cache.manifest.pool
        if stored and pool not in (None, stored):
            raise CacheError(f"this cache holds word rows pooled by {stored!r}, not {pool!r}")
        use = ExitStack()
        use.enter_context(in_use(cache.path))
        weakref.finalize(self, use.close)
        if treebank is not None:
            cache.supply_treebank(treebank)
        self._alignment = cache.alignment(split)
        array = feature_array(feature_set_name(setup, seed), split, layer)
        self._reader = RowReader(cache, array, self._alignment, kept_chunks=_KEPT_CHUNKS)
        self._pooling = Pooling(pool=pool, skip_space_marker=True) if pool and not stored else None

    def __len__(self) -> int:
        return len(self._alignment.sentences)

    def __getitem__(self, sentence: int) -> NDArray[Any]:
        return self.tensor(sentence).numpy()

    def tensor(self, sentence: int) -> torch.Tensor:
        """As `vectors[sentence]`, for torch."""
        numbers = np.array([range(len(self))[sentence]])
        rows = torch.from_numpy(self._reader.rows(numbers)).float()
        return self._pooling.words(rows, self._alignment, numbers) if self._pooling else rows
