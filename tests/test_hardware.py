import threading
import time

import pytest
import torch

from synprobe import ExtractSpec, SynprobeError, extract_features, hardware, host_memory
from synprobe.hardware import Hardware
from tests.support import written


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


@pytest.fixture
def two_cards(monkeypatch):
    """Cards that are counted. They start only if the test says so."""

    def refuse(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old\nPlease update")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(torch, "ones", refuse)
    torch.backends.cudnn.allow_tf32 = True  # as torch starts
    return lambda: monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))


def test_cuda_that_cannot_start_is_passed_over_or_named(two_cards, capsys):
    assert Hardware.choose("auto").is_cpu
    assert "driver on your system is too old" in capsys.readouterr().err
    with pytest.raises(SynprobeError, match=r"cuda:1 cannot start \(.*too old\); try --device cpu"):
        Hardware.choose("cuda:1")


def test_float32_turns_tf32_off_in_cudnn_too(two_cards):
    two_cards()
    torch.backends.cuda.matmul.allow_tf32 = True
    assert Hardware.choose("cuda", "float32").device == torch.device("cuda:0")
    assert not torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32


def test_cached_blocks_of_the_chosen_card_count_as_free(two_cards, monkeypatch):
    two_cards()
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda card: ([1, 20][card.index], 100))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda card: [0, 70][card.index])
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda card: [0, 10][card.index])
    assert Hardware.choose("cuda:1").free_memory() == 80


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step\n",
            {
                "job/memory.max": "1000\n",
                "job/memory.current": "700\n",
                "job/memory.stat": "anon 500\nactive_file 50\ninactive_file 150\n",
                "job/step/memory.max": "max\n",
            },
        ),
        (
            "3:cpu,cpuacct:/\n4:memory:/seen/only/from/the/host\n",
            {
                "memory/memory.limit_in_bytes": "1000\n",
                "memory/memory.usage_in_bytes": "700\n",
                "memory/memory.stat": "total_inactive_file 200\n",
            },
        ),
    ],
)
def test_a_cpu_has_what_its_control_group_leaves(membership, files, tmp_path, monkeypatch):
    for name, content in files.items():
        written(tmp_path, name, content)
    monkeypatch.setattr(host_memory, "_MEMBERSHIP", written(tmp_path, "cgroup", membership))
    monkeypatch.setattr(host_memory, "_CGROUPS", tmp_path)
    assert Hardware.choose("cpu").free_memory() == 500


def test_lack_of_memory_is_told_from_other_errors():
    with pytest.raises(RuntimeError) as on_cpu:
        torch.empty(2**60, dtype=torch.uint8)
    errors = [
        on_cpu.value,
        MemoryError(),
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory (MPS allocated: 9.0 GB)"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ]
    assert all(map(Hardware.is_out_of_memory, errors))
    assert not Hardware.is_out_of_memory(RuntimeError("CUDA error: an illegal memory access"))


def test_mps_is_used_from_one_thread_and_told_to_drop_its_graphs(threads, monkeypatch):
    clearings = []
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: clearings.append(1))
    threads(4)
    mps = Hardware(torch.device("mps"), "float32")
    users = set(mps.map(lambda _: threading.get_ident(), range(256)))
    with mps.side_by_side() as ordered_map:
        users.update(ordered_map(lambda _: threading.get_ident(), range(8)))
    assert users == {threading.get_ident()} and len(clearings) == 4


@pytest.mark.parametrize("kernel", [None, lambda x, *_: x.new_zeros(3, 3)])
def test_products_outlive_a_change_in_torchs_private_kernels(kernel, monkeypatch):
    monkeypatch.setattr(hardware, "prefers_onednn", lambda dtype: True)
    monkeypatch.setattr(hardware, "_can_pack", hardware._can_pack.__wrapped__)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", kernel, raising=False)
    weight, rows = torch.randn(5, 4), torch.randn(3, 4)
    found = Hardware.choose("cpu", "float32").fixed_linear(weight)(rows)
    torch.testing.assert_close(found, rows @ weight.T)


@pytest.mark.skipif(not hardware.prefers_onednn(torch.bfloat16), reason="needs a bfloat16 CPU")
def test_products_of_many_shapes_do_not_fill_the_memory():
    weight, rows = (torch.ones(size, 256, dtype=torch.bfloat16) for size in (512, 1000))
    before = host_memory.held_bytes()
    for count in range(300, 1000):
        rows[:count] @ weight.T
    assert host_memory.held_bytes() - before < 200e6


def test_bfloat16_rows_on_a_cpu_are_padded_with_zeros_to_few_shapes():
    rows = torch.ones(3000, 2, dtype=torch.bfloat16)
    padded = [hardware.padded_rows([rows[:7], rows[7:count]]) for count in range(1000, 3000)]
    assert len({len(one) for one in padded}) < 30
    assert [int(one[:, 0].float().sum()) for one in padded] == list(range(1000, 3000))
    assert len(hardware.padded_rows([rows[:1001].float()])) == 1001
