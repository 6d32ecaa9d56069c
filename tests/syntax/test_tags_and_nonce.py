import conllu
import pytest

from synprobe import SynprobeError, TreebankSpec, load_treebank
from synprobe.extract.text import build_text
from synprobe.syntax.nonce import nonce_treebank
from synprobe.syntax.tags import format_tags, tags_of
from synprobe.syntax.tree_files import format_trees
from tests.support import conllu_text, read, shared, written


def rows(*lines):
    return "".join((x if x[0] == "#" else x.replace(" ", "\t")) + "\n" for x in lines) + "\n"


TEST = rows(
    "# text = Owls eat an apple, Jo's.",
    "# text_de = Eulen",
    "1 Owls owl NOUN NNS Case=Nom|Number=Plur 2 nsubj _ _",
    "2 eat eat VERB VBP _ 0 root _ _",
    "3 an a DET _ _ 4 det _ _",
    "4 apple apple NOUN NN Number=Sing 2 obj _ Gloss=apple|SpaceAfter=No",
    "5 , , PUNCT , _ 6 punct _ _",
    "6-7 Jo's _ _ _ _ _ _ _ SpaceAfter=No",
    "6 Jo Jo PROPN NNP _ 4 appos _ _",
    "7 's 's PART POS _ 6 case _ _",
    "8 . . PUNCT . _ 2 punct _ _",
)
TRAIN = rows(
    "1 Then then ADV RB _ 3 advmod _ _",
    "2 cats cat NOUN NNS Case=Nom|Number=Plur 3 nsubj _ _",
    "3 ate eat VERB VBD _ 0 root _ _",
    "4 pear pear NOUN NN Number=Sing 3 obj _ _",
    "5 egg egg NOUN NN Number=Sing 3 obj _ _",
    "6 ink ink NOUN NN Number=Sing 3 obl _ _",
    "7 Al Al PROPN NNP _ 4 appos _ _",
)


def test_tags_come_from_columns_features_and_bracketed_trees(tmp_path):
    (sentence,) = read(written(tmp_path, "a.conllu", TEST)).sentences
    assert tags_of(sentence, "upos")[5:] == ["PROPN", "PART", "PUNCT"]
    assert tags_of(sentence, "xpos")[:3] == ["NNS", "VBP", None]
    assert tags_of(sentence, "feats:Number") == ["Plur", None, None, "Sing", *[None] * 4]
    (bracketed,) = read(written(tmp_path, "a.mrg", "(S (NN a) (VB b))")).sentences
    assert tags_of(bracketed, "xpos") == ["NN", "VB"] and tags_of(bracketed, "upos") == [None] * 2
    assert conllu.parse(format_tags(bracketed, {"xpos": ["X", "Y"]}))[0][1]["xpos"] == "Y"
    for name in ("pos", "feats:", "upos:Number", "feats:Number=Sing"):
        with pytest.raises(SynprobeError, match="unknown tags"):
            tags_of(sentence, name)


def test_predicted_tags_replace_only_their_own(tmp_path):
    (sentence,) = read(written(tmp_path, "a.conllu", TEST)).sentences
    own = {name: tags_of(sentence, name) for name in ("upos", "xpos", "feats:Number")}
    assert format_tags(sentence, own) == TEST
    text = format_tags(sentence, {"feats:Case": ["Acc", None, None, "Dat", *[None] * 4]})
    expected = TEST.replace("=Nom", "=Acc").replace("\tNumber=Sing", "\tCase=Dat|Number=Sing")
    assert text == expected


@pytest.mark.parametrize("seed", range(4))
def test_nonce_words_fit_their_places(seed, tmp_path):
    for split, text in {"train": TRAIN.replace("egg", "ant"), "dev": TRAIN, "test": TEST}.items():
        written(tmp_path, f"{split}.conllu", text)
    nonce = nonce_treebank(load_treebank(tmp_path), seed)
    expected = TEST.replace("# text_de = Eulen\n", "").replace("Gloss=apple|", "")
    for old, new in (("Owls", "Cats"), ("owl", "cat"), ("apple", "egg")):
        expected = expected.replace(old, new)
    assert nonce.splits["test"] == read(written(tmp_path, "a.txt", expected)).sentences
    assert nonce.is_test_only and "Swapped 2 of 4 content words; 2 could not" in nonce.notes()[-1]


def test_nonce_sentences_keep_both_trees_and_follow_the_seed():
    sample = load_treebank()
    nonce = nonce_treebank(sample)
    assert nonce == nonce_treebank(sample) and nonce.splits != nonce_treebank(sample, 1).splits
    assert nonce.source != sample.source
    every = [*sample.splits["dev"], *sample.splits["test"]]
    known = {
        (w.lower(), t) for s in every for w, t in zip(s.words, s.constituents.tags, strict=True)
    }
    changed = set()
    for old, new in zip(sample.splits["test"], nonce.splits["test"], strict=True):
        phrases = new.constituents
        assert new.dependencies == old.dependencies and new.words[0].istitle()
        assert (phrases.brackets, phrases.leaves) == (old.constituents.brackets, new.words)
        for before, after, tag in zip(old.words, new.words, phrases.tags, strict=True):
            assert (after.lower(), tag) in known
            changed |= {tag[:2]} if before != after else set()
    assert {"NN", "VB", "JJ"} <= changed <= {"NN", "VB", "JJ", "RB"}


def test_real_nonce_sentences_are_sound_conllu_that_spells_its_text(tmp_path):
    treebank = load_treebank(TreebankSpec(test=shared("data/ewt/en_ewt-ud-dev.conllu")))
    nonce = nonce_treebank(treebank).splits["test"]
    text = format_trees(nonce, [sentence.dependencies for sentence in nonce])
    again = read(written(tmp_path, "a.conllu", text)).sentences
    assert [s.words for s in again] == [s.words for s in nonce]
    for sentence in again:
        written_text = build_text(sentence, natural=True, unspaced=False).string
        assert f"# text = {written_text}\n" in sentence.conllu.replace("\xa0", " ")


def test_a_treebank_without_tags_gives_no_nonce_sentences(tmp_path):
    path = written(tmp_path, "a.conllu", conllu_text([0, 1, 1]))
    with pytest.raises(SynprobeError, match="can be swapped"):
        nonce_treebank(load_treebank(TreebankSpec(test=path)))
