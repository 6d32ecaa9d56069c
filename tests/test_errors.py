"""A full disk or a lack of memory is one message, whichever library meets it."""

import errno
import zipfile
from pathlib import Path

import numpy as np
import pytest

from synprobe.errors import CacheError, as_message
from synprobe.stopping import ending_cleanly
from synprobe.store.cache import reading

FULL = "/dev/full"


def message_of(fail):
    with pytest.raises(SystemExit) as stop, ending_cleanly():
        fail()
    return stop.value.code


def zipped():
    with zipfile.ZipFile(FULL, "w") as archive:
        archive.writestr("a", bytes(10**5))


@pytest.mark.skipif(not Path(FULL).exists(), reason=f"needs {FULL}")
@pytest.mark.parametrize("write", [zipped, lambda: Path(FULL).write_bytes(bytes(10**5))])
def test_a_full_disk(write):
    assert "the disk is full" in message_of(write)


def test_no_memory():
    import torch

    for allocate in (np.empty, torch.empty, bytearray):
        assert "out of memory" in message_of(lambda allocate=allocate: allocate(2**58))


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (Exception("Error while serializing: I/O error: File too large (os error 27)"), "disk"),
        (
            RuntimeError("Can't flush (errno = 28, error message = 'No space left on device')"),
            "disk",
        ),
        (OSError(errno.EDQUOT, "Quota dépassé", "a"), "disk"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB)"), "GPU"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"), "GPU"),
        (RuntimeError("could not create a primitive"), "memory"),
        (RuntimeError("can't start new thread"), "memory"),
        (ImportError("libtorch_cpu.so: failed to map segment from shared object"), "memory"),
    ],
)
def test_as_other_libraries_word_it(error, words):
    hiding = ValueError("clean-up failed too")
    hiding.__context__ = error
    assert words in as_message(error) and as_message(hiding) == as_message(error)


def test_other_errors_are_not_taken_for_these():
    for error in (
        KeyError("a bug"),
        RuntimeError("could not create a primitive descriptor for a matmul primitive"),
        FileNotFoundError(errno.ENOENT, "No such file", "out of memory.conllu"),
        CacheError("the device is out of memory; use --device-map"),
    ):
        assert as_message(error) is None


def test_no_memory_is_not_taken_for_damage():
    with pytest.raises(OSError, match="allocate"), reading("a chunk"):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")
