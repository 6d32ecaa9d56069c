"""What reaches the page and its files, from results that are built by hand."""

import os
import threading
from pathlib import Path

import pytest

from synprobe import write_report
from synprobe.store.results import Conditional, Sample
from synprobe.syntax.sample import sample_treebank
from tests.report.built import file_of, rows_of, store_released, store_result
from tests.support import written

BARE = {"analyses": {}}  # so that no figure is drawn


pytestmark = pytest.mark.usefixtures("quick_figures")


def test_what_weakens_a_score_travels_with_it(cli, workspace):
    weak = Sample(
        sentences={"train": 50, "dev": 7, "test": 12},
        words={},
        also_in_train={"test": 11},
        origins={"dev": "10% of all sentences, drawn with seed 3", "test": "as given; thinned"},
    )
    few = sample_treebank().splits["test"][:12]
    for setup in ("frz", "rnd"):
        record = store_result(workspace, setup=setup, sample=weak, sentences=few, **BARE)
    store_result(workspace, cache="sound", treebank="zero", treebank_source="0", **BARE)
    page = write_report()
    weakened, sound = rows_of(page, "best-layers*")
    latex = file_of(page, "best-layers*.tex").read_text()
    shown = [cli("results").out, cli("compare", "frz", "rnd", "--treebank", "trees").out]
    for text in (*shown, page.read_text(), latex, weakened["note"], str(record["caveats"])):
        for words in ("11 of 12 test sentences also", "drawn with seed 3", "test: thinned"):
            assert words in text
    assert "50 train, 7 dev, 12 test" in latex and r"& {(1)} \\" in latex
    assert sound["note"] == "400 train, 60 dev, 40 test sentences"
    assert weakened["gap"] and not weakened["score 95% CI low"] and "p" not in weakened


def test_an_unknown_family_lists_and_reports(cli, workspace):
    own = {"metric": "whimsy", "title": "a toy", "scores": {"whimsy": 1.0, "charm": 2.5}}
    diagnostics = {"wobble_rate": 7.5, "mood": "good", "parts": {"a": 1}, "failure_rate": None}
    for setup, layer, right in (("frz", 1, 99), ("frz", 2, 50), ("odd", 1, 9), ("lookup", None, 9)):
        given = {"setup": setup, "layer": layer, "diagnostics": diagnostics}
        store_result(workspace, right, sample=None, gold=None, **own | given | BARE)
    assert cli("results").out.count("a toy") == 4
    page = write_report(examples=True)
    (best,) = rows_of(page, "best-layers-whimsy*")
    assert (best["probe"], best["baseline"], best["p"]) == ("a toy", "word lookup", "<0.0005")
    assert rows_of(page, "diagnostics*")[0]["test wobble %"] == "7.5"
    assert rows_of(page, "related*")[0]["test charm"] == "2.5"
    assert file_of(page, "by-layer*.png")


def test_conditional_curve_transfer_and_tag_results_are_shown(workspace):
    whole = store_result(workspace, 80)
    for size in (100, 10):
        store_result(workspace, size // 2, settings={"train_sentences": size}, **BARE)
    elsewhere = {"test_treebank": "trees (nonce)", "settings": {"test_cache": "n"}}
    nonce = store_result(workspace, 60, **elsewhere, **BARE)
    gain = Conditional(given=0, test_alone=40, bits_gained=0.4321, ci=(0.4, 0.456))
    store_result(workspace, settings={"given": 0}, conditional=gain, **BARE)
    tags = {"tag": {"NOUN": {"matched": 3, "gold": 4, "predicted": 4, "F1": 75.0}}}
    store_result(workspace, probe="tags", title="upos", metric="accuracy", analyses=tags)
    page = write_report(examples=True)
    assert [row["training sentences"] for row in rows_of(page, "learning*")] == ["10", "100", "400"]
    (moved,) = rows_of(page, "transfer*")
    assert float(moved["change"]) == pytest.approx(nonce["test"] - whole["test"])
    assert "{0.432} & {[0.400, 0.456]}" in file_of(page, "conditional*.tex").read_text()
    assert rows_of(page, "f1-by-tag*")[0]["F1 tiny"] == "75.0"
    assert file_of(page, "f1-by-displacement-and-depth*.pdf") and file_of(page, "learning*.pdf")
    assert "<h3>tiny on trees, upos" not in page.read_text() and "<h3>tiny" in page.read_text()


def test_damaged_predictions_cost_only_their_drawings(cli, workspace):
    old = store_released(workspace, **BARE)
    for record in (store_result(workspace, **BARE), store_result(workspace, encoding="b", **BARE)):
        assert record["gold"]
    cut = Path(record["predictions"])
    cut.write_text(cut.read_text().partition("\n\n")[0] + "\n\n")
    finished = cli("report", "--examples")
    page = Path(finished.out.strip()).read_text()
    assert cut.name in finished.notices and page.count("<h3>tiny") == 1 and old["title"] in page


def test_a_report_replaces_only_what_it_wrote(cli, workspace, tmp_path):
    store_result(workspace, **BARE)
    mine = written(tmp_path, "mine.html", "<p>mine")
    assert "--force" in cli("report", "--out", mine, fails=True).error
    assert mine.read_text() == "<p>mine" and not (tmp_path / "mine-files").exists()
    assert "is a folder" in cli("report", "--out", tmp_path, fails=True).error
    cli("report", "--out", mine, "--force")
    table, stale = file_of(mine, "best-layers*.tex"), file_of(mine, "related*.tex")
    for edited in (table, stale):
        edited.write_text("edited")
    cli("results", "rm", "--all")
    store_result(workspace, scores={}, **BARE)
    assert table.name in cli("report", "--out", mine).notices
    assert table.read_text() == stale.read_text() == "edited"
    assert not stale.with_suffix(".csv").exists()
    mine.write_text(mine.read_text().replace("Findings", "What we found"))
    cli("report", "--out", mine, fails=True)
    cli("report", "--out", mine, "--force")
    assert "tabular" in table.read_text()


def test_a_released_report_is_replaced(workspace):
    store_result(workspace, **BARE)
    old = "<title>synprobe report</title><h1>synprobe report</h1><h2>Sources</h2>"
    written(workspace, "report.html", old)
    stale = written(workspace, "report-files/old.csv", "stale")
    written(workspace, "report-files/.written", "old.csv\nold.tex")
    assert "Findings" in write_report().read_text() and not stale.exists()


def test_a_link_and_a_pipe_stay_what_they_are(workspace, tmp_path):
    store_result(workspace, **BARE)
    link, pipe, read = tmp_path / "link.html", tmp_path / "pipe.html", []
    link.symlink_to(tmp_path / "target.html")
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: read.append(pipe.read_text()), daemon=True)
    reader.start()
    for out in (link, link, pipe):
        write_report(out=out)
    reader.join(60)
    assert link.is_symlink() and pipe.is_fifo()
    assert "Findings" in read[0] and "Findings" in (tmp_path / "target.html").read_text()
