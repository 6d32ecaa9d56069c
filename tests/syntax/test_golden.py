"""Labels, decodings and scores against the output of dep2label, tree2labels and EVALB."""

import pytest

from synprobe.syntax.label_files import decode_labels, encode_trees
from synprobe.syntax.metrics import bracket_counts
from synprobe.syntax.scoring import score_files
from synprobe.syntax.tree_files import format_trees
from tests.support import read, shared, written

FILE_NAMES = {"2-planar": "2-planar-brackets-greedy", "levels": "const"}


def golden(stem, encoding, ending):
    return shared(f"golden/{stem}.{FILE_NAMES.get(encoding, encoding)}.{ending}")


def rows(text):
    return [line for line in text.split("\n") if line and not line.startswith(("-BOS-", "-EOS-"))]


@pytest.mark.parametrize("encoding", ["relative", "2-planar", "arc-hybrid"])
@pytest.mark.parametrize("stem", ["welsh_dev150", "nonproj60", "dropped_arcs4"])
def test_dependency_labels(stem, encoding):
    ours = encode_trees(shared(f"golden/{stem}.conllu"), encoding)
    assert rows(ours) == rows(golden(stem, encoding, "tsv").read_text())


@pytest.mark.parametrize(
    ("stem", "encoding", "noise", "scores"),
    [
        ("welsh_dev150", "2-planar", "", (100, 100, 100)),
        ("welsh_dev150", "arc-hybrid", "", (99.89, 99.89, 99.81)),
        ("nonproj60", "2-planar", "", (100, 100, 100)),
        ("nonproj60", "arc-hybrid", "", (92.79, 92.79, 91.06)),
        ("dropped_arcs4", "2-planar", "", (95.86, 95.86, 94.64)),
        ("dropped_arcs4", "arc-hybrid", "", (78.70, 78.70, 72.32)),
        ("nonproj60", "2-planar", "noisy.", (59.42, 45.64, 44.04)),
        ("nonproj60", "arc-hybrid", "noisy.", (59.61, 52.34, 49.43)),
    ],
)
def test_dependency_decodings_and_scores(stem, encoding, noise, scores, tmp_path):
    gold = shared(f"golden/{stem}.conllu")
    labels = golden(stem, encoding, f"{noise}tsv")
    text = decode_labels(labels, encoding, gold=gold)
    decoded = written(tmp_path, "decoded.conllu", text)
    ours = [
        f"{word}\t{head}\t{relation}"
        for s in read(decoded).sentences
        for word, head, relation in zip(
            s.words, s.dependencies.heads, s.dependencies.relations, strict=True
        )
    ]
    assert ours == rows(golden(stem, encoding, f"{noise}decoded.tsv").read_text())
    found = score_files(gold, decoded)
    assert [found["UAS"], found["LAS"], found["CLAS"]] == pytest.approx(scores, abs=0.005)


def test_gum_normalisation():
    sentences = read(shared("golden/gum100.raw.trees")).sentences
    ours = format_trees(sentences, [sentence.constituents for sentence in sentences])
    assert ours == shared("golden/gum100.trees").read_text()


def test_golden_trees_are_the_corpus_trees():
    ids = [row.split("\t") for row in rows(shared("golden/gum100.ids.tsv").read_text())]
    paths = {path.stem: path for path in shared("data/gum").rglob("*.ptb")}
    documents = {name: read(paths[name]).sentences for name in {name for name, _ in ids}}
    ours = [documents[name][int(number) - 1] for name, number in ids]
    assert ours == read(shared("golden/gum100.trees")).sentences


def test_levels_labels():
    ours = encode_trees(shared("golden/gum100.trees"), "levels")
    assert rows(ours) == rows(golden("gum100", "levels", "tsv").read_text())


@pytest.mark.parametrize(
    ("labels", "trees"), [("tsv", "trees"), ("noisy.tsv", "const.noisy.decoded.trees")]
)
def test_levels_decoding(labels, trees):
    gold = shared("golden/gum100.trees")
    ours = decode_labels(golden("gum100", "levels", labels), "levels", gold=gold)
    assert ours == shared(f"golden/gum100.{trees}").read_text()


@pytest.mark.parametrize(
    ("convention", "f1", "totals"),
    [
        ("evalb", 51.98, [743, 1585, 1274]),
        ("collins", 58.85, [838, 1585, 1263]),
        ("spmrl", 51.98, [743, 1585, 1274]),
    ],
)
def test_bracket_scores(convention, f1, totals):
    paths = shared("golden/gum100.trees"), shared("golden/gum100.const.noisy.decoded.trees")
    gold, predicted = ([s.constituents for s in read(path).sentences] for path in paths)
    assert bracket_counts(gold, predicted, convention).rows.sum(axis=0).tolist() == totals
    assert score_files(*paths, convention=convention)["F1"] == pytest.approx(f1, abs=0.005)


def test_arc_hybrid_ceiling_on_ancient_greek(tmp_path):
    gold = shared("data/ud-2.9/UD_Ancient_Greek-Perseus/grc_perseus-ud-dev.conllu")
    labels = written(tmp_path, "labels.tsv", encode_trees(gold, "arc-hybrid"))
    decoded = decode_labels(labels, "arc-hybrid", gold=gold)
    found = score_files(gold, written(tmp_path, "decoded.conllu", decoded))
    assert found["LAS"] == pytest.approx(87.57, abs=0.005)
