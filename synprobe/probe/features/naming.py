"""A value that names vectors exactly, without reading any."""

from typing import Any

from msgspec import Struct

from synprobe.specs.values import Pool


class Features(Struct, frozen=True, kw_only=True):
    """A field that does not apply to the setup is None."""

    cache: str  # its identity
    setup: str
    feature_set: str | None = None  # which of the cache's arrays: frz, rnd-0, ...
    twin: str | None = None  # the fingerprint of a random model's weights
    layer: int | None = None
    given: int | None = None  # a layer whose vectors stand before each of `layer`'s
    pool: Pool | None = None  # None: a row for each token
    skip_space_marker: bool | None = None
    precision: str | None = None  # of the probe's products
    batch_tokens: int | None = None  # of a live encoder, whose dropout follows its batches
    train_sentences: int | None = None
    seed: int | None = None  # draws the noise, or the part of train

    @property
    def layers(self) -> list[int]:
        return [layer for layer in (self.given, self.layer) if layer is not None]

    def described(self) -> dict[str, Any]:
        """What a record's settings say of them."""
        names = ("pool", "skip_space_marker", "precision", "batch_tokens")
        found = {name: value for name in names if (value := getattr(self, name)) is not None}
        given = {"given": self.given} if self.pool else {}
        return found | given | {"train_sentences": self.train_sentences}
