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
        **{f"const/GUM_{name}.ptb": PHRASES for name in ("a_d", "a_t", "a_x", "b_y", "reddit_r")},
        "const/GENTLE_g_g.ptb": PHRASES,
        "dep/GUM_a_x.conllu": ARCS,
        "splits.md": SPLITS,
        "LICENSE.md": "CC BY 4.0",
    },
    "ajb129/KeyakiTreebank/archive/master.zip": {
        "treebank/a.psd": "".join(f"( (IP-MAT (N 猫) (NUM {n})) (ID {n}))\n" for n in range(20)),
        "LICENSE": "CC BY 4.0",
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
    [("UD_Old_Welsh-X@2.9", [1, 1, 1], 2), ("gum", [2, 1, 1], 2), ("keyaki", [16, 2, 2], 0)],
)
def test_a_treebank_is_downloaded_once_with_its_licence(name, sizes, left_out, host, capsys):
    treebank = load_treebank(name)
    assert list(map(len, treebank.splits.values())) == sizes
    notices = capsys.readouterr().err
    assert "CC BY" in notices and f"{left_out} other tree file(s)" in notices
    assert load_treebank(name) == treebank and len(host.requests) == 1
    assert "LICENSE.txt" in capsys.readouterr().err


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
