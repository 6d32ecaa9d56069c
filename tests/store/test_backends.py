"""One conformance suite for every back end, in a folder and in one file."""

import numpy as np
import pytest

from synprobe.store.backends import backend_class
from synprobe.store.manifest import ArrayInfo

NAME = "frz/train/0"


@pytest.fixture(params=[False, True], ids=["folder", "one file"])
def stored(request, backend, tmp_path):
    """Writes arrays, last chunk first, and gives a fresh reader."""

    def store(arrays):
        target = backend_class(backend)(tmp_path / "cache", one_file=request.param)
        for name, (info, rows) in arrays.items():
            target.create(name, info)
            for chunk in reversed(info.chunks):
                target.write_chunk(name, info, chunk, rows[info.rows_of(chunk)])
        if request.param:
            target.finish_file(b"{}", "card")
        reader = backend_class(backend)(tmp_path / "cache", one_file=request.param)
        assert not request.param or reader.read_manifest() == b"{}"
        return reader

    return store


def array(rows, dtype="float16", scale=100):
    values = (np.random.default_rng(rows).random((rows, 40)) * scale).astype(dtype)
    return ArrayInfo.planned(rows, 40, dtype), values


def read_all(reader, name, info):
    return np.concatenate([reader.read_chunk(name, info, chunk) for chunk in info.chunks])


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64", "uint8"])
def test_rows_come_back(dtype, stored):
    arrays = {
        NAME: array(1, dtype),
        "frz/train/1": array(503, dtype),
        "a/b/c": array(300, dtype, 0),
    }
    reader = stored(arrays)
    for name, (info, rows) in arrays.items():
        found = read_all(reader, name, info)
        assert found.dtype == dtype and np.array_equal(found, rows)


@pytest.mark.parametrize(
    ("name", "rows", "dtype"),
    [("frz/dev/0", 503, "float16"), (NAME, 504, "float16"), (NAME, 503, "float32")],
)
def test_another_array_is_never_read_as_this_one(name, rows, dtype, stored):
    reader = stored({NAME: array(503)})
    with pytest.raises((OSError, ValueError)):
        reader.read_chunk(name, array(rows, dtype)[0], 0)


def test_an_array_can_be_replaced_and_its_files_are_listed(backend, tmp_path):
    target = backend_class(backend)(tmp_path, one_file=False)
    for info, rows in (array(503), array(200, "float32")):
        target.create(NAME, info)
        for chunk in info.chunks:
            target.write_chunk(NAME, info, chunk, rows[info.rows_of(chunk)])
        assert np.array_equal(read_all(target, NAME, info), rows)
    listed = target.files_of(NAME, info, info.chunks)
    found = {
        str(path.relative_to(tmp_path)): path for path in tmp_path.rglob("*") if path.is_file()
    }
    assert found.keys() == listed.keys()
    assert all(path.stat().st_size <= listed[name] for name, path in found.items())
