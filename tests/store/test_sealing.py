"""A cache without its treebank gives nobody its text, and only the treebank's owners vectors."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from synprobe import (
    Part,
    ProbeSpec,
    TreebankSpec,
    Vectors,
    export_cache,
    extract_features,
    import_cache,
    pull_cache,
    push_cache,
    run_probes,
)
from synprobe.errors import CacheError, SynprobeError
from synprobe.store import sharing
from synprobe.store.cache import Cache
from synprobe.store.files import digest
from synprobe.store.sealing import Key, new_salt
from synprobe.store.usage import in_use
from synprobe.store.workspace import Workspace
from synprobe.store.writer import CacheWriter
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tree_files import format_trees
from tests.store.helpers import chunk_place, files_of, rewrite_manifest
from tests.support import written

SEALED = Part(without_treebank=True)
ARRAY = "frz/train/2"
RELEASED = Path(__file__).parent / "version-1/cache.zip"


@pytest.fixture
def plain(pristine):
    return pristine("zarr")


@pytest.fixture
def sealed(plain, tmp_path):
    return import_cache(plain, SEALED, cache=tmp_path / "sealed")


def opened(cache, treebank):
    cache = Cache(cache.path)
    cache.supply_treebank(treebank)
    return cache


def assert_same_arrays(found, expected):
    assert found.manifest.identity == expected.manifest.identity
    for name in found.manifest.arrays:
        assert np.array_equal(found.array(name), expected.array(name)), name


def without_text(cache, path):
    """As the released synprobe shared it."""
    shutil.copytree(cache.path, path)

    def drop_text(fields):
        fields["arrays"] = {n: a for n, a in fields["arrays"].items() if "text" not in n}

    rewrite_manifest(path, drop_text)
    return Cache(path)


def test_nearest_neighbours_read_the_text_back_only_where_it_is_not_sealed(spec_for, tmp_path):
    cache = extract_features(spec_for("zarr", layers=0, setups=["frz"]))
    alignment = cache.alignment("test")
    ids = np.split(cache.token_ids("test"), alignment.first_tokens[1:])
    truth = np.concatenate([ids[sentence] for sentence in alignment.stored_order])
    table = cache.array("frz/test/0").astype(np.float64)  # more than a stranger would have

    def read_back(shared):
        chunks = shared.info("frz/test/0").chunks
        rows = np.concatenate([shared.stored_chunk("frz/test/0", chunk) for chunk in chunks])
        rows = np.where(np.isfinite(rows), rows, 0).astype(np.float64)
        return (truth[np.linalg.norm(rows[:, None] - table, axis=2).argmin(1)] == truth).mean()

    assert read_back(export_cache(cache, tmp_path / "open.zip")) == 1
    guessing = np.bincount(truth).max() / len(truth)
    assert read_back(export_cache(cache, tmp_path / "sealed.zip", SEALED)) < guessing + 0.15


@pytest.mark.parametrize("suffix", [".zip", ".h5"])
def test_nothing_of_the_text_is_public(suffix, plain, small_treebank, tmp_path, cli):
    first = export_cache(plain, tmp_path / f"first{suffix}", SEALED)
    unlocked = opened(first, small_treebank)
    assert_same_arrays(unlocked, plain)
    assert unlocked.manifest.treebank == plain.manifest.treebank
    telling = [
        d for s in plain.manifest.treebank.splits.values() for d in (s.digest, s.token_digest)
    ]
    telling += [hash_ for info in plain.manifest.arrays.values() for hash_ in info.hashes]
    samples = [plain.array(name).tobytes()[:48] for name in first.manifest.arrays]
    for file in (first.path, export_cache(unlocked, tmp_path / f"passed on{suffix}").path):
        content = file.read_bytes()
        assert not [x for x in (*map(str.encode, telling), *samples) if x in content]
    for read in (first.alignment, first.sentences, lambda split: first.array(f"frz/{split}/1")):
        with pytest.raises(CacheError, match="sealed; give your copy of licensed"):
            read("test")
    assert "is sound" in cli("cache", "verify", first.path).out
    assert json.loads(cli("cache", "info", first.path, "--json").out)["sealed"]
    cli("cache", "import", first.path)
    assert "sealed" in cli("cache", "ls").out


def test_a_nonce_serves_one_content_in_one_place(plain, sealed, tmp_path):
    other = export_cache(plain, tmp_path / "other.zip", SEALED)
    seals = [s for c in (sealed, other) for info in c.manifest.arrays.values() for s in info.seals]
    assert len({seal[:32] for seal in seals}) == 2  # salts
    assert len({seal[32:56] for seal in seals}) == len(seals)
    rows, salt = plain.chunk(ARRAY, 0), new_salt()
    cases = [(rows, "here"), (rows, "here"), (rows, "there"), (rows + 1, "here")]
    nonces = [plain.key.seal_rows(*case, salt)[1][32:56] for case in cases]
    assert nonces[0] == nonces[1] and len(set(nonces)) == 3


@pytest.mark.parametrize("source", [None, (ARRAY, 1), ("frz/train/1", 0)])
def test_a_changed_or_moved_chunk_is_refused_though_its_hash_fits(
    source, plain, sealed, small_treebank, cli, tmp_path
):
    rows = sealed.stored_chunk(*source or (ARRAY, 0))
    rows.view(np.uint8)[0, 0] ^= source is None
    chunk_place(sealed, ARRAY, 0)[0].write_bytes(rows.tobytes())

    def forge(fields):
        fields["arrays"][ARRAY]["hashes"][0] = digest(rows)
        name, chunk = source or (ARRAY, 0)
        fields["arrays"][ARRAY]["seals"][0] = sealed.info(name).seal_of(chunk)

    rewrite_manifest(sealed.path, forge)
    checked = cli("cache", "verify", sealed.path, "--treebank", small_treebank, fails=True)
    assert re.fullmatch(f"chunk 0 of {ARRAY} .*seal is broken.\n", checked.out)
    mine = import_cache(plain, Part(layers=1), cache=tmp_path / "mine")
    with pytest.raises(CacheError, match="seal is broken"):
        import_cache(Cache(sealed.path), cache=mine.path)
    assert files_of(import_cache(plain, cache=mine.path).path) == files_of(plain.path)


def test_a_sealed_cache_cannot_list_an_open_chunk(sealed):
    rewrite_manifest(sealed.path, lambda fields: fields["arrays"][ARRAY].pop("seals"))
    with pytest.raises(CacheError, match="do not fit"):
        Cache(sealed.path)


@pytest.mark.parametrize(
    ("split", "pattern", "replacement", "message"),
    [
        ("dev", r" \w+\)", " zebra)", "dev split has the right size, but other words"),
        ("test", r"\(NP ", "(XP ", "test split has the right size, but other trees"),
        ("train", r".*\n", "", "train split differs .it has 23 sentences"),
    ],
)
def test_a_wrong_copy_is_told_where_it_differs(
    split, pattern, replacement, message, sealed, small_treebank, tmp_path
):
    file = shutil.copytree(small_treebank, tmp_path / "mine") / f"{split}.trees"
    file.write_text(re.sub(pattern, replacement, file.read_text(), count=1))
    with pytest.raises(CacheError, match=message):
        opened(sealed, file.parent)


def test_an_open_cache_names_the_sentence_that_differs(plain, small_treebank, tmp_path):
    file = shutil.copytree(small_treebank, tmp_path / "mine") / "dev.trees"
    file.write_text(re.sub(r"\(\w+ \w+\)", r"(N zebra) \g<0>", file.read_text(), count=1))
    with pytest.raises(CacheError, match=r"dev split.*in sentence 1, word 1 is 'zebra'"):
        opened(plain, file.parent)
    with pytest.raises(CacheError, match=r"dev split.*sentence 1 has \d+ words"):
        opened(without_text(plain, tmp_path / "bare"), file.parent)


def test_a_sealed_nonce_cache_is_found_with_the_real_treebank(spec_for, tmp_path, workspace):
    for split, sentences in sample_treebank().splits.items():
        text = format_trees(sentences[:12], [s.dependencies for s in sentences[:12]])
        text = re.sub(r"(?m)^(\d+\t[^\t]+\t[^\t]+\t)[^\t]+", r"\1NOUN", text)
        mine = written(tmp_path / "mine", f"{split}.conllu", text).parent
    spec = spec_for("hdf5", layers=1, setups=["frz"], nonce=True)
    real = extract_features(replace(spec, treebank=TreebankSpec(path=mine)))
    for cache in Workspace(workspace).caches():
        shared = import_cache(cache, SEALED, workspace=tmp_path / "theirs")
        public = (shared.path / "manifest.json").read_text()
        assert real.manifest.treebank.splits["test"].digest not in public
    probe = ProbeSpec(nonce=True, precision="float32", setups=["frz"])
    found = run_probes(probe, workspace=tmp_path / "theirs", treebank=mine)
    assert [record["test"] for record in found] == [r["test"] for r in run_probes(probe)]


@pytest.mark.parametrize(
    "probe",
    [(), ("--strategy", "top-down", "--epochs", 1, "--beam", 2), ("--setup", "ftd", "--epochs", 1)],
    ids=["linear", "nap", "ftd"],
)
def test_a_sealed_test_cache(probe, plain, spec_for, small_treebank, tiny_model, tmp_path, cli):
    file, spec = small_treebank / "dev.trees", spec_for("hdf5", layers=1, setups=["frz"])
    other = extract_features(replace(spec, treebank=TreebankSpec(test=file)))
    shared = export_cache(other, tmp_path / "a.zip", SEALED)
    frozen = () if "ftd" in probe else ("--layer", 1, "--setup", "frz")
    command = ("probe", "--cache", plain.path, "--model", tiny_model("bert"), *frozen, *probe)
    assert "--test-treebank" in cli(*command, "--test-cache", shared.path, fails=True).error
    found, expected = (
        json.loads(cli(*command, "--json", "--force", "--test-cache", *tested).out)[0]["scores"]
        for tested in ((shared.path, "--test-treebank", file), (other.path,))
    )
    assert found == expected


def test_a_copy_saved_in_another_way_is_the_same_key(plain, sealed, small_treebank, tmp_path):
    for file in small_treebank.iterdir():
        text = file.read_text().replace(" (", "\r\n  (")
        written(tmp_path / "mine", f"x-{file.name}", "\ufeff" + text)
    found = Vectors(sealed, 2, split="dev", pool="mean", treebank=tmp_path / "mine")
    assert np.array_equal(found[3], Vectors(plain, 2, split="dev", pool="mean")[3])


def test_what_could_be_guessed_gets_no_hint_and_is_no_key(spec_for, small_treebank, tmp_path):
    thinned = TreebankSpec(path=small_treebank, max_sentences=9)
    cache = extract_features(replace(spec_for("zarr", layers=1, setups=["frz"]), treebank=thinned))
    shared = export_cache(cache, tmp_path / "a.zip", SEALED)
    assert list(shared.manifest.seal.hints) == ["train"]
    with pytest.raises(CacheError, match=r"files are the right ones.*thinned from 24 to 6"):
        opened(shared, small_treebank)
    assert_same_arrays(opened(shared, thinned), cache)
    short = min(cache.sentences("train"), key=lambda sentence: len(sentence.words))
    with pytest.raises(CacheError, match="could be guessed"):
        Key.of({"train": [short] * 100}, ["constituents"])


def test_sealed_parts_add_up_and_are_mended_without_the_key(
    backend, plain, small_treebank, tmp_path
):
    parts = [
        export_cache(plain, tmp_path / f"{layer}.zip", replace(SEALED, layers=layer))
        for layer in (1, 2)
    ]
    for part in parts:
        whole = import_cache(part, backend=backend)
    path, offset = chunk_place(whole, ARRAY, 1)
    path.write_bytes(path.read_bytes()[:offset] + b"?" * 9 + path.read_bytes()[offset + 9 :])
    assert len(whole.verify()) == 1
    whole = import_cache(export_cache(plain, tmp_path / "third.h5", SEALED))
    assert whole.manifest.seal and whole.manifest.layers_by_feature_set()["frz"] == [1, 2]
    assert_same_arrays(opened(whole, small_treebank), plain)


def test_sealed_and_open_copies_of_one_cache_add_up(backend, pristine, sealed, tmp_path):
    plain = pristine(backend)
    mine = import_cache(plain, Part(layers=1), cache=tmp_path / "open first")
    assert files_of(import_cache(sealed, cache=mine.path).path) == files_of(plain.path)

    mine = import_cache(sealed, cache=tmp_path / "sealed first", backend=backend)
    with in_use(mine.path):
        mine = import_cache(plain, Part(layers=1), cache=mine.path)
    assert mine.manifest.holds_treebank and mine.info(ARRAY).seals
    assert_same_arrays(mine, plain)
    assert not export_cache(mine, tmp_path / "open.zip").manifest.has_seals
    assert_same_arrays(Cache(tmp_path / "open.zip"), plain)
    assert files_of(import_cache(plain, cache=mine.path).path) == files_of(plain.path)


def test_an_interrupted_unsealing_carries_on(plain, sealed, monkeypatch):
    write = CacheWriter.write_chunk

    def interrupted(writer, name, chunk, *rest):
        if (name, chunk) == (ARRAY, 2):
            raise KeyboardInterrupt
        write(writer, name, chunk, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CacheWriter, "write_chunk", interrupted)
        import_cache(plain, cache=sealed.path)
    assert files_of(import_cache(plain, cache=sealed.path).path) == files_of(plain.path)


def test_a_version_1_cache_is_sealed_under_its_own_identity(tmp_path):
    old = import_cache(Cache(RELEASED), cache=tmp_path / "old")
    before, shared = files_of(old.path), export_cache(old, tmp_path / "a.zip", SEALED)
    assert (shared.manifest.version, shared.manifest.identity) == (2, old.manifest.identity)
    shutil.rmtree(old.path / "arrays.zarr/frz")
    assert files_of(import_cache(shared, cache=old.path).path) == before


def test_an_open_cache_without_text_is_sealed_with_your_copy(plain, small_treebank, tmp_path, cli):
    bare, file = without_text(plain, tmp_path / "bare"), tmp_path / "a.zip"
    assert_same_arrays(opened(bare, small_treebank), plain)
    export = ("cache", "export", bare.path, file, "--without-treebank")
    assert "give your copy" in cli(*export, fails=True).error
    cli(*export, "--treebank", small_treebank)
    assert Cache(file).manifest.seal
    assert_same_arrays(opened(Cache(file), small_treebank), plain)


def test_vectors_that_are_not_sealed_count_as_text(hub, plain, tmp_path):
    with pytest.raises(SynprobeError, match="everyone can read"):
        push_cache(without_text(plain, tmp_path / "bare"), "lab/cache", public=True)
    assert not hub.sent


def test_a_sealed_push_resumes_and_is_pulled_in_parts(
    hub, own_cache, small_treebank, workspace, monkeypatch
):
    monkeypatch.setattr(sharing, "_STAGED_BYTES", 50_000)
    upload = hub.api.upload_folder.side_effect

    def cut_off(**options):
        upload(**options)
        raise ConnectionError

    hub.api.upload_folder.side_effect = cut_off
    with pytest.raises(SynprobeError, match="carries on"):
        push_cache(own_cache, "lab/cache", SEALED, public=True)
    hub.api.upload_folder.side_effect = upload
    push_cache(own_cache, "lab/cache", SEALED, public=True)
    assert len(hub.sent) == len(set(hub.sent)) and not list(workspace.iterdir())
    sample = own_cache.chunk(ARRAY, 0).tobytes()[:48]
    assert not any(sample in content for content in hub.commits[-1].values())
    assert list(
        pull_cache("lab/cache", Part(layers=2)).manifest.layers_by_feature_set()["frz"]
    ) == [2]
    assert_same_arrays(opened(pull_cache("lab/cache"), small_treebank), own_cache)


@pytest.mark.parametrize("earlier", ["finished", "cut short", "cut short over a sealed one"])
def test_a_sealed_push_never_lies_beside_open_files(earlier, hub, plain):
    if "sealed" in earlier:
        push_cache(plain, "lab/cache", SEALED)
    upload = hub.api.upload_folder.side_effect

    def cut_short(*, folder_path, **_):
        upload(folder_path=folder_path, allow_patterns=["*/frz/test/*"])
        raise KeyboardInterrupt

    hub.api.upload_folder.side_effect = upload if earlier == "finished" else cut_short
    with suppress(KeyboardInterrupt):
        push_cache(plain, "lab/cache")
    sent = list(hub.sent)
    with pytest.raises(CacheError, match="not sealed"):
        push_cache(plain, "lab/cache", SEALED)
    assert hub.sent == sent


def test_sealed_on_s3(s3, pristine, small_treebank):
    cache, part = pristine("hdf5"), replace(SEALED, layers=1, setups=["frz"])
    push_cache(cache, "s3://sealed/a", part)
    assert_same_arrays(opened(pull_cache("s3://sealed/a"), small_treebank), cache)
    s3.put_object(Bucket="sealed", Key="b/arrays/frz/test/0.h5", Body=b"of an unsealed push")
    with pytest.raises(CacheError, match="not sealed"):
        push_cache(cache, "s3://sealed/b", part)


def test_an_open_push_never_lies_beside_sealed_files(hub, plain, sealed):
    push_cache(sealed, "lab/cache", public=True)
    with pytest.raises(CacheError, match="would not replace"):
        push_cache(plain, "lab/cache", Part(layers=1), publish_treebank=True)
    push_cache(plain, "lab/cache", publish_treebank=True)
    assert files_of(pull_cache("lab/cache").path) == files_of(plain.path)


def test_the_documented_reader_needs_no_synprobe(spec_for, tmp_path):
    for split, sentences in sample_treebank().splits.items():
        kept = sentences[:8]
        text = format_trees(kept, [sentence.dependencies for sentence in kept])
        written(tmp_path / "my-copy", f"{split}.conllu", text)
    spec = spec_for("zarr", layers=2, setups=["frz"])
    cache = extract_features(replace(spec, treebank=TreebankSpec(path=tmp_path / "my-copy")))
    import_cache(cache, SEALED, cache=tmp_path / "cache")
    page = (Path(__file__).parents[2] / "docs/cache-format.md").read_text()
    (example,) = [c for c in re.findall(r"```python\n(.*?)```", page, re.S) if "AESGCM" in c]
    code = f"{example}\nimport sys; assert 'synprobe' not in sys.modules; print(vectors.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert json.loads(printed) == Vectors(cache, 2, split="test")[3].tolist()

    file = tmp_path / "my-copy/dev.conllu"
    file.write_text(file.read_text().replace("\t_\t", "\tlemma\t", 1))
    with pytest.raises(CacheError, match="dev split has the right words and trees"):
        opened(Cache(tmp_path / "cache"), file.parent)


def test_bytes_open_only_with_their_key_and_label(plain):
    sealed = plain.key.seal_bytes(b"predictions", "a file")
    assert plain.key.open_bytes(sealed, "a file") == b"predictions"
    other = Key(msgspec.json.encode("other"))
    for key, content, label in (
        (other, sealed, "a file"),
        (plain.key, sealed, "another"),
        (plain.key, sealed[:-1], "a file"),
        (plain.key, sealed[:5], "a file"),
    ):
        with pytest.raises(ValueError):
            key.open_bytes(content, label)
