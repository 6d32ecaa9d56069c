"""Export, import, and the commands that manage a workspace."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import msgspec
import pytest

from synprobe import Part, export_cache, extract_features, import_cache
from synprobe.errors import CacheError
from synprobe.store.cache import Cache
from synprobe.store.card import dataset_card
from synprobe.store.results import read_result
from synprobe.store.writer import writing
from tests.store.helpers import files_of, rewrite_manifest, scores
from tests.support import written

RELEASED = Path(__file__).parent / "version-1"
suffixes = pytest.mark.parametrize("suffix", [".zip", ".h5"])


@suffixes
def test_an_export_gives_the_same_scores_in_place_imported_and_converted_back(
    suffix, backend, own_cache, cli, tmp_path
):
    expected, file = scores(own_cache), tmp_path / f"shared{suffix}"
    cli("cache", "export", own_cache.path, file)
    assert "--force" in cli("cache", "export", own_cache.path, file, fails=True).error
    assert scores(file) == expected
    elsewhere = tmp_path / "elsewhere"
    cli("cache", "import", file, "--workspace", elsewhere)
    assert scores(None, workspace=elsewhere) == expected
    back = cli("cache", "import", file, "--format", backend, "--cache", tmp_path / "back").out
    assert files_of(back.strip()) == files_of(own_cache.path)
    assert str(tmp_path.parent).encode() not in file.read_bytes()


def test_both_back_ends_hold_the_same_cache(pristine):
    zarr, hdf5 = pristine("zarr").manifest, pristine("hdf5").manifest
    assert msgspec.structs.replace(hdf5, backend="zarr") == zarr


@suffixes
def test_parts_add_up(suffix, own_cache, tmp_path):
    for layer, setups in ((2, ["frz"]), (1, None)):
        part = export_cache(
            own_cache, tmp_path / f"{layer}{suffix}", Part(layers=layer, setups=setups)
        )
        imported = import_cache(part)
    assert imported.manifest.layers_by_feature_set() == {"frz": [1, 2], "rnd-0": [1]}
    with pytest.raises(CacheError, match="not 3"):
        export_cache(own_cache, tmp_path / f"3{suffix}", Part(layers=3))


@suffixes
@pytest.mark.parametrize("damage", ["flipped", "truncated", "not that format"])
def test_import_verifies(suffix, damage, own_cache, cli, tmp_path):
    file = export_cache(own_cache, tmp_path / f"a{suffix}").path
    content = bytearray(file.read_bytes())
    content[content.index(own_cache.chunk("frz/test/2", 0).tobytes())] ^= 1
    file.write_bytes({"flipped": content, "truncated": content[:-5000]}.get(damage, b"hello"))
    assert "damaged" in cli("cache", "import", file, fails=True).error
    assert all(e["state"] == "unfinished" for e in json.loads(cli("cache", "ls", "--json").out))


@pytest.mark.parametrize("backend", ["zarr"])
def test_without_the_treebank(own_cache, small_treebank, spec_for, tiny_model, cli, tmp_path):
    def probed(cache, *arguments):
        found = json.loads(cli("probe", "--cache", cache, *arguments, "--json", "--force").out)
        return [record["test"] for record in found]

    bare = tmp_path / "bare.zip"
    cli("cache", "export", own_cache.path, bare, "--without-treebank")
    assert not any(name.startswith("text/") for name in Cache(bare).manifest.arrays)
    words = {word for s in own_cache.sentences("train") for word in s.words if len(word) > 6}
    assert words and not [word for word in words - {"model"} if word.encode() in bare.read_bytes()]
    assert "give your copy of licensed" in cli("probe", "--cache", bare, fails=True).error

    mine = shutil.copytree(small_treebank, tmp_path / "my copy")
    own = ("--treebank", mine, "--model", tiny_model("bert"))
    nap = ("--strategy", "top-down", "--epochs", 1, "--beam", 2, "--setup", "frz")
    assert probed(bare, *own[:2]) == probed(own_cache.path)
    assert probed(bare, *own, *nap) == probed(own_cache.path, *nap)
    tuned = ("--setup", "ftd", "--epochs", 1, *own[2:])
    assert probed(bare, *own[:2], *tuned) == probed(own_cache.path, *tuned)
    written(mine, "dev.trees", "(S (N other))")
    assert "the dev split" in cli("probe", "--cache", bare, *own, "--force", fails=True).error

    restored = extract_features(spec_for(None), cache=import_cache(Cache(bare)).path)
    assert restored.manifest == own_cache.manifest


def test_ls_info_and_rm(own_cache, cli, tmp_path):
    path = import_cache(own_cache).path
    assert path.name in cli("cache", "ls").out
    assert json.loads(cli("cache", "info", path.name, "--json").out)["layers"]["frz"] == [1, 2]
    thesis = written(tmp_path, "thesis/manifest.json", "{}")
    (tmp_path / "link").symlink_to(path)
    for other in (
        thesis,
        thesis.parent,
        path.parent,
        "..",
        written(tmp_path, "a.zip", "x"),
        tmp_path / "link",
    ):
        cli("cache", "rm", other, fails=True)
        assert thesis.exists() and path.exists() and (tmp_path / "a.zip").exists()
    (path / "manifest.json").write_text("broken")
    assert "unreadable" in cli("cache", "ls").out
    cli("cache", "rm", path.name)
    assert not path.exists()
    written(own_cache.path, "notes.txt", "mine")
    cli("cache", "rm", own_cache.path)
    assert list(files_of(own_cache.path)) == ["notes.txt"]


def test_names_stay_text_in_the_card(pristine):
    manifest = pristine("zarr").manifest
    treebank = msgspec.structs.replace(manifest.treebank, name="<script>|[a](b)")
    card = dataset_card(msgspec.structs.replace(manifest, treebank=treebank))
    assert "<script>" not in card and "[a]" not in card and "frz 1,2" in card


@pytest.mark.parametrize("name", ["cache.zip", "cache.h5"])
def test_version_1_caches_still_open_whole(name, tmp_path):
    stored = read_result(next(RELEASED.glob("*.json")))
    for cache in (Cache(RELEASED / name), import_cache(Cache(RELEASED / name))):
        assert not cache.verify()
        assert cache.manifest.identity == stored.run.cache
        assert cache.manifest.at_precision(cache.manifest.precision) == cache.manifest
        assert scores(cache) == [pytest.approx(stored.test)]


def test_a_version_1_cache_keeps_its_bytes_when_copied(tmp_path):
    imported = import_cache(Cache(RELEASED / "cache.zip"))
    with zipfile.ZipFile(RELEASED / "cache.zip") as archive:
        released = {name: archive.read(name) for name in archive.namelist() if name != "README.md"}
    assert files_of(imported.path) == released
    with zipfile.ZipFile(export_cache(imported, tmp_path / "again.zip").path) as archive:
        assert archive.read("manifest.json") == released["manifest.json"]


def test_a_version_1_cache_gets_its_origins_from_its_notes():
    cache = import_cache(Cache(RELEASED / "cache.zip"))
    notes = ["train: the rest of all sentences.", "Read as the gum dialect; removed no leaves."]
    rewrite_manifest(cache.path, lambda fields: fields["treebank"].update(notes=notes))
    assert Cache(cache.path).manifest.treebank.origins == {"train": "the rest of all sentences"}


def test_vectors_of_two_extractions_never_mix():
    old = import_cache(Cache(RELEASED / "cache.zip"))
    before, identities = files_of(old.path), {old.manifest.identity}
    for extraction in (1, 2):
        new = msgspec.structs.replace(old.manifest, version=2, extraction=extraction)
        new = new.at_precision(new.precision)
        identities.add(new.identity)
        with pytest.raises(CacheError, match="earlier synprobe"), writing(old.path, new):
            pass
    assert len(identities) == 3 and files_of(old.path) == before


@pytest.mark.parametrize(("library", "backend"), [("zarr", "zarr"), ("h5py", "hdf5")])
def test_the_documented_readers_need_no_synprobe(library, own_cache):
    page = (Path(__file__).parents[2] / "docs/cache-format.md").read_text()
    (example,) = [
        c for c in re.findall(r"```python\n(.*?)```", page, re.S) if f"import {library}" in c
    ]
    code = f"{example}\nimport sys; assert 'synprobe' not in sys.modules; print(vectors.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=own_cache.path.parent)
    alignment = own_cache.alignment("test")
    rows = alignment.first_rows[3] + alignment.words[alignment.words_of([3]), 1]
    assert json.loads(printed.splitlines()[-1]) == own_cache.array("frz/test/2")[rows].tolist()
