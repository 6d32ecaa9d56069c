"""Which files of a folder are read, as what, and what is said of the others."""

import pytest

from synprobe import SynprobeError, TreebankSpec, load_treebank
from synprobe.syntax.loading import source_digest, treebanks_in, whole_treebank
from tests.support import conllu_text, written

SPLITS = ("train", "dev", "test")


def laid_out(folder, names):
    """Each file holds one tree, whose one word is the file's name."""
    for name in names:
        is_arcs = ".conll" in name
        written(folder, name, conllu_text([0], [name]) if is_arcs else f"(S (N {name}))\n")
    return folder


def each_split(pattern):
    return [pattern.format(split) for split in SPLITS]


def read_files(spec):
    return [s.words[0] for split in load_treebank(spec).splits.values() for s in split]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([*each_split("cy/cy-ud-{}.conllu"), "bho/bho-ud-test.conllu"], ["bho", "cy"]),
        (["UD_A/a.conllu", "UD_B/b.conllu"], ["UD_A", "UD_B"]),
        (["a/a-ud-train.conllu", "b/b-ud-test.conllu"], ["a", "b"]),
        ([*each_split("en/{}/x.mrg"), *each_split("de/{}/x.mrg")], ["de", "en"]),
        (["a/x.psd", "a/LICENSE", "b/y.psd", "b/LICENSE.txt"], ["a", "b"]),
        (["ud/a/test.conllu", "ud/b/test.conllu", "c/x.psd"], ["c", "ud/a", "ud/b"]),
    ],
)
def test_a_folder_of_treebanks_is_listed_and_never_pooled(names, expected, tmp_path):
    found = treebanks_in(laid_out(tmp_path, names))
    assert found == [tmp_path / name for name in expected]
    with pytest.raises(SynprobeError, match=f"holds {len(found)} treebanks") as refusal:
        load_treebank(tmp_path)
    assert all(str(path) in str(refusal.value) for path in found)


def test_linked_treebanks_are_found(tmp_path):
    (tmp_path / "links").mkdir()
    for name in "ab":
        (tmp_path / "links" / name).symlink_to(laid_out(tmp_path / name, ["test.conllu"]))
    (tmp_path / "a/loop").symlink_to(tmp_path / "a")
    assert treebanks_in(tmp_path / "links") == [tmp_path / "links/a", tmp_path / "links/b"]


@pytest.mark.parametrize(
    "names",
    [
        each_split("{}/news/a.mrg") + each_split("{}/web/a.mrg"),
        [*each_split("cs-ud-{}.conllu"), "cs-ud-train-b-2.conllu"],
        each_split("{}-1.conllu") + each_split("{}-2.conllu"),
        ["cs-ud-train.conllu", "dev/a.conllu", "test.conllu"],
        ["news/a.psd", "fiction/a.psd", "fiction/b.penn"],
        ["wsj/02/wsj_0201.mrg", "wsj/03/wsj_0301.mrg", "wsj/22/wsj_2201.mrg"],
    ],
)
def test_one_treebank_in_many_files_is_read_whole(names, tmp_path):
    assert treebanks_in(laid_out(tmp_path, names)) == [tmp_path]
    assert sorted(read_files(tmp_path)) == sorted(names)


@pytest.mark.parametrize(
    "names",
    [
        ["en_pud-ud-test.conllu", "de_pud-ud-test.conllu"],
        each_split("en-{}.mrg") + each_split("de-{}.mrg"),
        [*each_split("{}.conllu"), "old/train.conllu"],
        each_split("{}.conllu") + each_split("{}.conll"),
        ["v2/wsj_0201.mrg", "v3/wsj_0201.mrg", "v3/wsj_2301.mrg"],
    ],
)
def test_treebanks_or_copies_side_by_side_get_a_question(names, tmp_path):
    with pytest.raises(SynprobeError, match="which is meant"):
        load_treebank(laid_out(tmp_path, names))


def test_a_clone_of_universal_dependencies_gives_its_release_alone(tmp_path):
    release = each_split("xx_y-ud-{}.conllu")
    drafts = ["not-to-release/xx_y-ud-dev.conllu", "merge/test/a.conllu", "xx_y-ud-dev-old.conllu"]
    assert read_files(laid_out(tmp_path, release + drafts)) == release
    assert load_treebank(tmp_path).notes() == [
        "Left out 3 file(s) that are not part of the release."
    ]
    assert drafts[0] not in read_files(TreebankSpec(train=tmp_path))


def test_a_clone_of_icepahc_gives_its_finished_texts(tmp_path):
    finished = ["finished/1150.a.sci-lin.psd", "finished/2008.b.nar-sag.psd"]
    laid_out(tmp_path, [*finished, "parsing/test.psd", "additions/2013/c.psd"])
    assert sorted(read_files(tmp_path)) == finished
    assert "Left out 2 file(s) outside finished/." in load_treebank(tmp_path).notes()


def test_a_test_split_named_alone_stays_whole(tmp_path):
    text = "".join(conllu_text([0], [f"w{n}"]) for n in range(30))
    path = written(tmp_path, "x-ud-test.conllu", text)
    named = whole_treebank(TreebankSpec(test=path))
    assert [len(split) for split in named.splits.values()] == [0, 0, 30] and named.is_test_only
    drawn = whole_treebank(tmp_path)
    assert [len(split) for split in drawn.splits.values()] == [24, 3, 3]
    assert drawn.origins["train"].startswith("the rest of all sentences")
    assert drawn.source == named.source


def test_the_source_follows_content_and_splits_alone(tmp_path):
    first = laid_out(tmp_path / "a", each_split("{}.conllu"))
    for split in SPLITS:
        text = (first / f"{split}.conllu").read_text()
        written(tmp_path / "b", f"{split}/x.conllu", "\ufeff" + text.replace("\n", "\r\n"))
    copy = TreebankSpec(path=tmp_path / "b", split_seed=3, max_sentences=1)
    source = source_digest(first)
    assert source == source_digest(copy) == load_treebank(copy).source
    swapped = TreebankSpec(path=first, dev=first / "test.conllu", test=first / "dev.conllu")
    assert source_digest(swapped) != source
    written(first, "dev.conllu", conllu_text([0], ["edited"]))
    assert source_digest(first) != source
    assert source_digest(None) == load_treebank().source
