import time

import pytest
import torch

from synprobe import ExtractSpec, extract_features
from synprobe.hardware import Hardware


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_jobs_share_the_cores_and_come_back_in_order(threads):
    def work(number):
        time.sleep(0.01 * (number % 3 == 0))
        return number, torch.get_num_threads()

    threads(4)
    assert list(Hardware.choose("cpu").map(work, range(20))) == [(n, 1) for n in range(20)]
    assert torch.get_num_threads() == 4


def test_batches_that_run_side_by_side_give_the_same_cache(threads, tiny_model, tmp_path):
    def hashes(count):
        threads(count)
        spec = ExtractSpec(model=tiny_model("bert"), layers="1,2", device="cpu")
        return extract_features(spec, cache=tmp_path / str(count)).manifest.arrays

    assert hashes(3) == hashes(1)
