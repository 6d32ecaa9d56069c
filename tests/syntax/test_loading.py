import pytest

from synprobe import SynprobeError, TreebankSpec, load_treebank
from synprobe.store.files import digest
from synprobe.syntax.tree_files import format_trees
from synprobe.syntax.treebank import deserialise_sentences, serialise_sentences
from tests.support import conllu_text, shared, written


def numbered(prefix, count):
    return "".join(conllu_text([0], [f"{prefix}{index}"]) for index in range(count))


def sizes(**fields):
    return [len(split) for split in load_treebank(TreebankSpec(**fields)).splits.values()]


def test_splits_from_file_names(tmp_path):
    for name, count in {"x-ud-train": 3, "x-ud-dev": 2, "x-ud-test": 1, "latest": 9}.items():
        written(tmp_path, f"{name}.conllu", numbered(name, count))
    written(tmp_path, "._x-ud-train.conllu", b"\xff\x00")
    assert sizes(path=tmp_path) == [3, 2, 1]
    assert "Left out 1 file" in load_treebank(tmp_path).notes()[0]


def test_a_folder_name_outranks_a_file_name(tmp_path):
    for name, count in {"train/test_tubes": 3, "valid/a": 2, "test/b": 1}.items():
        written(tmp_path, f"{name}.conllu", numbered(name, count))
    assert sizes(path=tmp_path) == [3, 2, 1]


def test_one_named_file_among_unnamed_ones_is_refused(tmp_path):
    written(tmp_path, "a.conllu", numbered("a", 20))
    written(tmp_path, "b_test.conllu", numbered("b", 20))
    with pytest.raises(SynprobeError, match="names no split"):
        sizes(path=tmp_path)
    assert sizes(train=tmp_path) == [32, 4, 4]


def test_missing_splits_never_come_out_of_a_given_test_split(tmp_path):
    first, test = (written(tmp_path, name, numbered(name, 50)) for name in ("a.conllu", "b.conllu"))
    assert sizes(train=first, test=test) == sizes(dev=first, test=test) == [45, 5, 50]


def test_a_seeded_split_keeps_repeats_together():
    folder = shared("data/ud-2.9/UD_Bhojpuri-BHTB")
    first, again, other = (
        load_treebank(TreebankSpec(path=folder, split_seed=s)) for s in (0, 0, 1)
    )
    assert first.splits == again.splits != other.splits
    assert sum(map(len, first.splits.values())) == 357
    texts = [{sentence.words for sentence in split} for split in first.splits.values()]
    assert sum(map(len, texts)) == len(set().union(*texts)) == 357 - 89
    assert "seed 0" in first.origins["test"]


def test_overlap_of_given_splits_is_reported(tmp_path):
    path = written(tmp_path, "a.conllu", numbered("a", 4))
    treebank = load_treebank(TreebankSpec(train=path, dev=path, test=path))
    assert "4 test sentences also stand in train." in treebank.notes()


def test_an_empty_split_is_refused(tmp_path):
    written(tmp_path, "train.conllu", numbered("a", 4))
    written(tmp_path, "test.conllu", "\n")
    with pytest.raises(SynprobeError, match=r"test split is empty: .*test\.conllu"):
        sizes(path=tmp_path)


def test_both_kinds_of_file_merge_when_their_words_agree(tmp_path):
    sample = load_treebank(TreebankSpec())
    for split, sentences in sample.splits.items():
        for kind, suffix in (("dependencies", "conllu"), ("constituents", "trees")):
            trees = [sentence.tree(kind) for sentence in sentences]
            written(tmp_path, f"{split}.{suffix}", format_trees(sentences, trees))
    loaded = load_treebank(TreebankSpec(path=tmp_path))
    for kind in ("dependencies", "constituents"):
        ours, theirs = ([s.tree(kind) for s in t.splits["dev"]] for t in (loaded, sample))
        assert ours == theirs
    written(tmp_path, "dev.trees", "(S (N a))\n" * 60)
    with pytest.raises(SynprobeError, match=r"dev\.conllu:1: the words differ"):
        sizes(path=tmp_path)


def test_the_sample_is_fixed_ambiguous_and_has_unseen_words():
    sample = load_treebank(TreebankSpec())
    assert sample.synthetic
    assert sample.overlap() == {"dev": 0, "test": 0}
    train, test = sample.splits["train"], sample.splits["test"]
    assert digest(serialise_sentences(test)) == "874d44f2c579ca9fbb4fb0be31262ef9"
    assert deserialise_sentences(serialise_sentences(test)) == list(test)
    seen = {pair for s in train for pair in zip(s.words, s.constituents.tags, strict=True)}
    assert {word for word, tag in seen if tag == "NN"} & {word for word, tag in seen if tag == "VB"}
    words = [word for sentence in test for word in sentence.words]
    known = {word for word, _ in seen}
    assert sum(word not in known for word in words) / len(words) > 0.1
