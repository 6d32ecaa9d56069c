"""A cache from a stranger is data: it runs nothing, reaches nothing outside, and cannot lie."""

import json
import shutil
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest

from synprobe import export_cache, extract_features, import_cache
from synprobe.errors import CacheError
from synprobe.store.cache import Cache
from synprobe.store.files import as_column
from synprobe.store.writer import writing
from tests.store.helpers import chunk_place, files_of, rewrite_manifest, scores

ARRAY = "frz/train/2"
zarr_only = pytest.mark.parametrize("backend", ["zarr"])
hdf5_only = pytest.mark.parametrize("backend", ["hdf5"])


def huge(fields, chunk_rows):
    fields["treebank"]["splits"]["train"]["tokens"] = 10**10
    for name, info in fields["arrays"].items():
        if name.endswith(("train/1", "train/2", "train/token_ids")):
            info["shape"][0], info["chunk_rows"] = 10**10, chunk_rows
            info["hashes"] = info["hashes"][:1] * (10**10 // chunk_rows)


LIES = {
    "a path in a name": lambda m: m["arrays"].update({"../../x/0": m["arrays"][ARRAY]}),
    "an absolute name": lambda m: m["arrays"].update({"/tmp/0": m["arrays"][ARRAY]}),
    "a path as identity": lambda m: m.update(identity="../../../escape"),
    "a back end to import": lambda m: m.update(backend="os.system"),
    "an object array": lambda m: m["arrays"][ARRAY].update(dtype="object"),
    "one huge chunk": lambda m: huge(m, 10**10),
    "many rows": lambda m: huge(m, 10**6),
    "a huge width": lambda m: m["model"]["layers"][2].update(width=10**7),
    "no rows in a chunk": lambda m: m["arrays"][ARRAY].update(chunk_rows=0),
    "terminal codes": lambda m: m["model"].update(name="\x1b]0;owned\x07"),
    "a missing split": lambda m: m["treebank"]["splits"].pop("dev"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_lying_manifest_is_refused_cheaply(lie, own_cache, workspace):
    scores(own_cache)  # so that imports are not counted below
    rewrite_manifest(own_cache.path, LIES[lie])
    tracemalloc.start()
    with pytest.raises(CacheError, match="damaged"):
        scores(own_cache.path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_a_deeply_nested_manifest(own_cache):
    (own_cache.path / "manifest.json").write_text('{"a":' * 100_000)
    with pytest.raises(CacheError, match="damaged"):
        Cache(own_cache.path)


def edited_trees(cache, **fields):
    rows = json.loads(cache.array("text/test/sentences").tobytes())
    return as_column(json.dumps([rows[0] | fields, *rows[1:]]).encode())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("alignment/test/sentences", lambda c: c.array("alignment/test/sentences") * [1, 10**9, 1]),
        ("alignment/test/words", lambda c: c.array("alignment/test/words") * 10**9),
        ("text/test/sentences", lambda c: edited_trees(c, brackets=[["S", 0, 10**12]])),
        ("text/test/sentences", lambda c: edited_trees(c, words=7)),
    ],
)
def test_well_hashed_nonsense_is_refused(name, content, own_cache):
    rows = content(own_cache)
    with writing(own_cache.path, own_cache.manifest) as writer:
        del writer.manifest.arrays[name]
        writer.put(name, rows)
    assert Cache(own_cache.path).verify()
    with pytest.raises(CacheError, match="damaged"):
        scores(own_cache.path)


@pytest.mark.parametrize("linked", ["file", "folder"])
def test_links_are_neither_read_nor_written_through(linked, backend, own_cache, spec_for, tmp_path):
    inside = chunk_place(own_cache, ARRAY, 0)[0]
    inside = inside if linked == "file" else inside.parent
    (tmp_path / "outside").mkdir()
    inside.symlink_to(inside.rename(tmp_path / "outside" / "target"))
    before = files_of(tmp_path / "outside")
    with pytest.raises(CacheError, match="link"):
        scores(own_cache.path)
    with pytest.raises(CacheError, match="link"):
        extract_features(spec_for(backend), cache=own_cache.path, force=True)
    assert files_of(tmp_path / "outside") == before


@zarr_only
@pytest.mark.parametrize(
    "edit",
    [{"codecs": [{"name": "numcodecs.pickle"}]}, {"zarr_format": 2}, {"shape": [10**12, 32]}],
)
def test_zarr_metadata_is_allow_listed(edit, own_cache):
    path = own_cache.path / f"arrays.zarr/{ARRAY}/zarr.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    with pytest.raises(CacheError, match="not the plain, uncompressed array"):
        own_cache.array(ARRAY)


@hdf5_only
@pytest.mark.parametrize(
    "trick", ["external link", "soft link", "storage", "virtual", "filter", "sparse"]
)
@pytest.mark.parametrize("one_file", [False, True])
def test_hdf5_holds_plain_datasets_only(trick, one_file, own_cache, tmp_path):
    rows, info = own_cache.array(ARRAY), own_cache.info(ARRAY)
    inside = own_cache.path / f"arrays/{ARRAY}.h5"
    outside = str(shutil.copy(inside, tmp_path / "outside.h5"))
    target = export_cache(own_cache, tmp_path / "a.h5").path if one_file else own_cache.path
    chunks = (info.chunk_rows, 32)
    with h5py.File(target if one_file else inside, "r+") as file:
        file.move(ARRAY, "moved")
        if trick.endswith("link"):
            file[ARRAY] = (
                h5py.SoftLink("/moved") if "soft" in trick else h5py.ExternalLink(outside, ARRAY)
            )
        elif trick == "storage":
            file.create_dataset(ARRAY, data=rows, external=[(tmp_path / "raw", 0, rows.nbytes)])
        elif trick == "virtual":
            layout = h5py.VirtualLayout(rows.shape, rows.dtype)
            layout[:] = h5py.VirtualSource(outside, ARRAY, rows.shape)
            file.create_virtual_dataset(ARRAY, layout)
        elif trick == "filter":
            file.create_dataset(ARRAY, data=rows, chunks=chunks, compression="gzip")
        else:
            file.create_dataset(ARRAY, rows.shape, rows.dtype, chunks=chunks)
        assert trick == "sparse" or np.array_equal(file[ARRAY], rows)  # h5py itself goes along
    with pytest.raises(CacheError, match=r"link|not a plain dataset|every chunk"):
        Cache(target).array(ARRAY)


@zarr_only
def test_a_zip_is_never_unpacked_and_cannot_be_a_bomb(own_cache, tmp_path, workspace):
    def zipped(name, extra):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in (files_of(own_cache.path) | extra).items():
                archive.writestr(member, content)
        return Cache(tmp_path / name)

    imported = import_cache(zipped("slip.zip", {"../../../escaped": b"x"}))
    assert files_of(imported.path) == files_of(own_cache.path)
    assert not list(tmp_path.rglob("escaped"))
    with pytest.raises(CacheError, match="bytes, not"):
        zipped("chunk.zip", {f"arrays.zarr/{ARRAY}/c/0/0": bytes(10**7)}).array(ARRAY)
    with pytest.raises(CacheError, match="larger than"):
        zipped("manifest.zip", {"manifest.json": b" " * 10**8})
    rewrite_manifest(own_cache.path, lambda fields: huge(fields, 10**6))
    with pytest.raises(CacheError, match="far too small"):
        zipped("sizes.zip", {})
