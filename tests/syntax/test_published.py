"""Treebanks by name, from a server on loopback that is laid out like GitHub's archives."""

import zipfile

import pytest

from synprobe import SynprobeError, TreebankSpec, load_treebank
from synprobe.syntax.published import FOLDER_VARIABLE, HOST_VARIABLE
from tests.support import conllu_text, served, written

ARCS = conllu_text([0, 1])
PHRASES = "(ROOT (S (NN a) (NN b)))\n"
SPLITS = "# Splits\n\n## dev\n\n  * GUM_a_d\n  * GUM_reddit_r\n\n## test\n\n  * GUM_a_t\n\n"
SPLITS += "## test2\n\n  * GENTLE_g_g\n\n## train\n\n  * GUM_a_x\n  * GUM_b_y\n"
ARCHIVES = {
    "UniversalDependencies/UD_Old_Welsh-X/archive/r2.9.zip": {
        **{f"cy-ud-{split}.conllu": ARCS for split in ("train", "dev", "test")},
        "not-to-release/more-train.conllu": ARCS,
        "../../outside-train.conllu": ARCS,
        "LICENSE.txt": "CC BY-SA 4.0",
    },
    "amir-zeldes/gum/archive/V11.1.0.zip": {
        **{f"const/GUM_{name}.ptb": PHRASES for name in ("a_d", "a_t", "a_x", "b_y")},
        "const/GUM_reddit_r.ptb": "(ROOT (S (NN ___) (VB __)))",
        "_build/src/const/GUM_a_x.ptb": PHRASES,
        "const/GENTLE_g_g.ptb": PHRASES,
        "dep/GUM_a_x.conllu": ARCS,
        "splits.md": SPLITS,
        "LICENSE.md": "CC BY 4.0",
    },
    "ajb129/KeyakiTreebank/archive/master.zip": {
        "treebank/a.psd": "".join(f"( (IP-MAT (N 猫) (NUM {n})) (ID {n}))\n" for n in range(20)),
        "LICENSE": "CC BY 4.0",
    },
    "UCDenver-ccp/CRAFT/archive/v5.0.2.zip": {
        **{
            f"structural-annotation/treebank/penn/{n}.tree": f"( (S (NP (-NONE- *)) (CD {n})) )"
            for n in range(1, 6)
        },
        "structural-annotation/dependency/conllu/1.conllu": ARCS,
        "articles/ids/craft-ids-train.txt": "1\r\n4\r\n",
        "articles/ids/craft-ids-dev.txt": "2\n",
        "articles/ids/craft-ids-test.txt": "3",
        "LICENSE.txt": "CC BY 3.0",
    },
    "UniversalDependencies/UD_Blank-X/archive/r2.9.zip": {"a.conllu": conllu_text([0, 1], "__")},
}


@pytest.fixture
def host(tmp_path, monkeypatch):
    for name, files in ARCHIVES.items():
        with zipfile.ZipFile(written(tmp_path / "host", name, b""), "w") as archive:
            for path, text in files.items():
                archive.writestr(f"top-folder/{path}", text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "treebanks"))
    with served(tmp_path / "host") as server:
        monkeypatch.setenv(HOST_VARIABLE, server.url)
        yield server


@pytest.mark.parametrize(
    ("name", "sizes", "left_out"),
    [
        ("UD_Old_Welsh-X@2.9", [1, 1, 1], 2),
        ("gum", [2, 1, 1], 3),
        ("keyaki", [16, 2, 2], 0),
        ("craft", [2, 1, 1], 1),
    ],
)
def test_a_treebank_is_downloaded_once_with_its_licence(name, sizes, left_out, host, capsys):
    treebank = load_treebank(name)
    assert list(map(len, treebank.splits.values())) == sizes
    notices = capsys.readouterr().err
    assert "CC BY" in notices and f"{left_out} other tree file(s)" in notices
    assert load_treebank(name) == treebank and len(host.requests) == 1
    assert "LICENSE.txt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "repository", "inner"),
    [
        ("gum", "amir-zeldes", "const"),
        ("craft", "UCDenver", "structural-annotation/treebank/penn"),
        ("keyaki", "ajb129", "treebank"),
    ],
)
def test_a_plain_clone_gives_the_same_splits_as_its_name(name, repository, inner, host, tmp_path):
    (files,) = (files for address, files in ARCHIVES.items() if address.startswith(repository))
    for path, text in files.items():
        written(tmp_path / "unpacked/clone", path, text)
    named = load_treebank(name)
    for path in ("unpacked", "unpacked/clone", f"unpacked/clone/{inner}"):
        clone = load_treebank(path)
        assert (clone.splits, clone.origins) == (named.splits, named.origins)


@pytest.mark.parametrize("name", ["gum@6.0.0", "gum@8.1.0", "craft@3.1"])
def test_a_release_that_lists_no_splits_is_refused_before_the_download(name, host):
    with pytest.raises(SynprobeError, match="does not list its splits"):
        load_treebank(name)
    assert not host.requests


def test_what_cannot_be_had_gets_a_message_and_leaves_nothing(host, tmp_path):
    written(tmp_path / "host", "UniversalDependencies/UD_Cut-X/archive/r2.9.zip", b"PK")
    for name, message in (
        ("UD_Old_Welsh-X", "name a release"),
        ("UD_Old_Welsh-X@9.9", "404"),
        ("UD_Cut-X@2.9", "not a zip"),
    ):
        with pytest.raises(SynprobeError, match=message):
            load_treebank(name)
    assert not [path for path in (tmp_path / "treebanks").glob("*") if path.is_dir()]
    with pytest.raises(SynprobeError, match="blanked out"):
        load_treebank("UD_Blank-X@2.9")


def test_a_folder_of_that_name_comes_first(host, tmp_path):
    written(tmp_path, "gum/a.ptb", PHRASES)
    assert load_treebank("gum").name == "gum" and not host.requests


def test_thinning_keeps_each_split_apart_and_says_so():
    whole, thin = load_treebank(), load_treebank(TreebankSpec(max_sentences=56))
    for split, sentences in thin.splits.items():
        assert len(sentences) == len(whole.splits[split]) // 10
        assert {*sentences} <= {*whole.splits[split]}
    assert "thinned from 100 to 10" in " ".join(thin.notes())


def test_a_copy_that_is_linked_under_a_published_name_keeps_that_name(tmp_path, monkeypatch):
    own = written(tmp_path, "my-copy/all.conllu", ARCS).parent
    (tmp_path / "treebanks").mkdir()
    (tmp_path / "treebanks/UD_Mine-X@2.9").symlink_to(own)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "treebanks"))
    assert load_treebank("UD_Mine-X@2.9").name == "UD_Mine-X@2.9"
