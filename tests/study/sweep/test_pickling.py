import pickle

import msgspec
import pytest

from synprobe import Settings
from synprobe.study.sweep.pickling import dumps


def test_settings_that_cannot_be_imported_arrive_whole():
    class Mine(Settings, frozen=True, kw_only=True):
        decoding = ("beam",)

        rank: int
        beam: int = 3
        sizes: list[int] = msgspec.field(default_factory=list)

        def __post_init__(self):
            if self.rank < 1:
                raise ValueError("no rank")

        def described(self):
            return super().described() | {"mine": isinstance(self, Mine)}

    sent = Mine(rank=2, beam=5, seed=7)
    arrived, kind = pickle.loads(dumps((sent, Mine)))
    assert type(arrived) is kind is not Mine
    assert arrived.described() == sent.described() and arrived.for_fitting().beam == 3
    assert msgspec.convert({"rank": 1}, kind) == kind(rank=1, sizes=[])
    with pytest.raises(ValueError, match="no rank"):
        kind(rank=0)
    with pytest.raises(AttributeError, match="immutable"):
        arrived.rank = 1
