import json
import zipfile
from pathlib import Path

import pytest

from synprobe import SynprobeError, compare_results, load_results
from synprobe.store.result_exports import export_results, import_results
from synprobe.store.result_selection import find_result
from synprobe.syntax.loading import source_digest
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tree_files import format_trees
from tests.report.built import store_released, store_result
from tests.support import written

FILES = ("result", "predictions", "gold", "kept")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(path, contents):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def test_an_export_carries_probes_and_predictions_and_no_path(cli, workspace, tmp_path):
    ours = [store_result(workspace, layer=n, kept="shared.safetensors") for n in (1, 2)]
    ours.append(store_released(workspace))
    store_result(workspace, setup="rnd")
    file, theirs = tmp_path / "out.zip", tmp_path / "theirs"
    assert "--without-treebank" in cli("results", "export", file, "--setup", "frz").notices
    assert "--force" in cli("results", "export", file, fails=True).error
    assert not any(str(tmp_path).encode() in content for content in members(file).values())
    assert "Imported 3" in cli("results", "import", file, "--workspace", theirs).out
    assert "Kept 3" in cli("results", "import", file, "--workspace", theirs).notices
    for record in ours:
        copy = find_result(record["name"], workspace=theirs)
        assert copy | dict.fromkeys(FILES) == record | dict.fromkeys(FILES)
        for part in filter(record.get, FILES[1:]):
            assert Path(copy[part]).read_bytes() == Path(record[part]).read_bytes()
    assert Path(find_result(file, probe="toy", layer=2)["kept"]).read_text().startswith("weights")
    assert compare_results(file, "rnd", probe="toy", layer=1).sentences == 40


def test_an_import_replaces_no_file_that_other_results_use(workspace, tmp_path):
    store_result(tmp_path / "theirs", kept="same.safetensors")
    export_results(tmp_path / "out.zip", workspace=tmp_path / "theirs")
    mine = Path(store_result(workspace, layer=5, kept="same.safetensors")["kept"])
    mine.write_text("mine")
    (new,) = import_results(tmp_path / "out.zip")
    assert mine.read_text() == "mine" and Path(new["kept"]).read_text().startswith("weights")


@pytest.mark.parametrize("fault", ["cut off", "path", "program", "too large", "missing", "text"])
def test_a_bad_export_is_refused_whole(fault, workspace, tmp_path):
    store_result(tmp_path / "theirs")
    file = tmp_path / "out.zip"
    export_results(file, workspace=tmp_path / "theirs")
    contents = members(file)
    names = json.loads(contents["0"])
    changes = {
        "path": {"0": json.dumps(["../escaped.conllu", *names[1:]])},
        "program": {"0": json.dumps(["conftest.py", *names[1:]])},
        "too large": {"1": bytes(10_000_000)},
        "missing": {"0": json.dumps([*names, "more.json"])},
    }
    repacked(file, contents | changes.get(fault, {}))
    if fault not in changes:
        file.write_bytes(file.read_bytes()[:500] if fault == "cut off" else b"hello")
    with pytest.raises(SynprobeError, match="is damaged, or is no export"):
        import_results(file)
    assert not workspace.exists()


def test_a_result_cannot_reach_for_a_file_that_it_did_not_bring(workspace, tmp_path, capsys):
    mine = store_result(workspace, kept="mine.safetensors")
    for layer in (2, 3, 4):
        store_result(tmp_path / "theirs", layer=layer)
    file = tmp_path / "out.zip"
    export_results(file, workspace=tmp_path / "theirs")
    contents = members(file)
    results = [name for name, content in contents.items() if b'"run"' in content]
    claims = {"kept": "mine.safetensors"}, {"predictions": Path(mine["predictions"]).name}
    for name, claim in zip(results, claims, strict=False):
        contents[name] = json.dumps(json.loads(contents[name]) | claim)
    repacked(file, contents)
    assert [record["layer"] for record in import_results(file)] == [4]
    assert capsys.readouterr().err.count("is left out") == 2


def test_a_sealed_export_opens_only_with_the_treebank(cli, workspace, tmp_path):
    def treebank(name, sentences):
        return written(tmp_path, name, format_trees(sentences, [s.dependencies for s in sentences]))

    sentences = sample_treebank().splits["test"]
    own, other = treebank("own.conllu", sentences), treebank("other.conllu", sentences[1:])
    known = {"treebank_source": source_digest(own), "kept": "words.safetensors"}
    record = store_result(workspace, **known)
    file = tmp_path / "sealed.zip"
    export = ("results", "export", file, "--without-treebank")
    assert "give your copy" in cli(*export, fails=True).error
    cli(*export, "--treebank", own)
    plain = b"".join(members(file).values())
    for secret in ("nsubj", "weights", record["test_digest"][:16], "counts"):
        assert secret.encode() not in plain
    theirs = ("results", "import", file, "--workspace", tmp_path / "theirs")
    assert "are sealed" in cli(*theirs, fails=True).error
    assert "does not open" in cli(*theirs, "--treebank", other, fails=True).error
    cli(*theirs, "--treebank", treebank("copy.conllu", sentences))
    (copy,) = load_results(tmp_path / "theirs")
    assert Path(copy["predictions"]).read_text() == Path(record["predictions"]).read_text()

    moved = {"test_treebank": "licensed", "test_source": "x", "settings": {"test_cache": "x"}}
    store_result(workspace, **known, **moved)
    assert "several" in cli(*export, "--treebank", own, "--force", fails=True).error


def test_a_cache_gives_the_key_of_its_results(sample_cache, tmp_path):
    cache = sample_cache("bert")
    space = tmp_path / "ours"
    (space / "caches").mkdir(parents=True)
    (space / "caches/linked").symlink_to(cache.path)
    store_result(space, cache=cache.manifest.identity)
    export_results(tmp_path / "sealed.zip", without_treebank=True, workspace=space)
    assert b"nsubj" not in b"".join(members(tmp_path / "sealed.zip").values())
    assert len(import_results(tmp_path / "sealed.zip")) == 1
