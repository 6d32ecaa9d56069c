"""Models side by side, and figures and tables that are fit for a paper."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import bootstrap, ttest_rel

from synprobe import write_report
from synprobe.store.given_names import GivenName
from synprobe.store.workspace import Workspace
from synprobe.syntax.metrics import Counts
from synprobe.syntax.significance import holm, pairwise_tests, reduction_interval
from tests.report.built import file_of, rows_of, store_result
from tests.support import written


def counts(matched):
    return [Counts.of((right, 20, 20) for right in matched)]


def of_model(name, **given):
    revision = name.encode().hex().ljust(32, "0")[:32]
    return {"model": name, "revision": revision, "cache": name, "analyses": {}} | given


def figure(drawn, start):
    (found,) = [figure for title, figure in drawn.items() if title.startswith(start)]
    return found


def curves(axes):
    return {line.get_label().strip(): line.get_xydata().tolist() for line in axes.lines}


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.6])
    assert holm([0.7, 0.8]) == [1, 1]


def test_all_pairs_and_error_reduction_agree_with_scipy():
    systems = np.random.default_rng(3).binomial(20, [[0.6], [0.585], [0.58]], (3, 400))
    found = pairwise_tests([*map(counts, systems)])
    expected = holm([ttest_rel(systems[a], systems[b]).pvalue for a, b in found])
    assert [test.p for test in found.values()] == pytest.approx(expected, abs=0.03)

    def reduction(before, after, axis):
        return 100 * (after - before).sum(axis) / (20 - before).sum(axis)

    interval = bootstrap(systems[:2], reduction, paired=True, method="percentile", rng=0)
    found = reduction_interval(*map(counts, systems[:2]))
    assert found == pytest.approx(tuple(interval.confidence_interval), abs=0.3)
    assert reduction_interval(counts([20] * 30), counts([9] * 30)) is None
    assert pairwise_tests([counts([1]), counts([9])])[0, 1].p is None


@pytest.fixture
def three_models(workspace):
    for name, last, causal, right in (
        ("a_b", 4, False, 80),
        ("big", 8, False, 79),
        ("c", 2, True, 40),
    ):
        model = of_model(name, last_layer=last, causal=causal)
        for layer, share in ((0, 0.3), (last // 2, 1)):
            store_result(workspace, right * share, layer=layer, **model)
        store_result(workspace, right, **model | {"cache": name * 2, "treebank": "other"})


def test_models_share_a_table_a_plot_and_a_heat_map(three_models, quick_figures, cli):
    page = Path(cli("report", "--name", "big=Big One", "--name", "other=Zulu").out.strip())
    rows = rows_of(page, "models-trees*")
    assert [(row["model"], row["layer"], row["above"]) for row in rows] == [
        ("a_b", "2", "3"),
        ("Big One", "4", "3"),
        ("c†", "1", ""),
    ]
    assert [row["corrected p"][0] for row in rows_of(page, "pairs-of-models-trees*")][1:] == [
        "<"
    ] * 2
    lines = curves(figure(quick_figures, "Models by depth").axes[0])
    for name, row in zip(("a_b", "Big One", "c (causal)"), rows, strict=True):
        assert lines[name][1] == [50, pytest.approx(float(row["test"]))]
    scores, _ = figure(quick_figures, "Treebanks by model").axes
    assert {label.get_text() for label in scores.get_yticklabels()} == {"trees", "Zulu"}
    assert f"{float(rows[2]['test']):.1f}" in [text.get_text() for text in scores.texts]
    assert page.read_text().index("Which model?") < page.read_text().index("<table>")
    assert "nothing here is called 'bog'" in cli("report", "--name", "bog=B", fails=True).error
    assert "OLD=NEW" in cli("report", "--name", "big", fails=True).error


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_fit_a_two_column_paper(three_models, quick_figures, tmp_path):
    page = write_report()
    narrow = file_of(page, "models-trees*.tex")
    assert r"\begin{table}" in narrow.read_text() and "40 test sentences" in narrow.read_text()
    tables = "".join(path.read_text() for path in narrow.parent.glob("*.tex"))
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\extrafloats{99}"
    written(tmp_path, "paper.tex", rf"{preamble}\begin{{document}}text{tables}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper"]
    log = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert rf"\newlabel{{tab:{narrow.stem}}}" in (tmp_path / "paper.aux").read_text()
    assert "Overfull" not in log


def test_checkpoints_of_one_run_make_a_curve(workspace, quick_figures):
    for run, steps in (("runA", (1000, 50, 500)), ("runB", (500,))):
        for step in steps:
            name = f"checkpoint-{step}"
            model = of_model(f"{run}{step}", model=name, step=step, checkpoint=name)
            given = {"content": model["revision"], "name": name, "given": f"/x/{run}/{name}"}
            Workspace(workspace).names.add(GivenName(kind="model", **given))
            store_result(workspace, step / 11, **model)
    page = write_report()
    (axes,) = figure(quick_figures, "By training step: runA/checkpoint-* on").axes
    assert [step for step, _ in curves(axes)["best layer on dev"]] == [50, 500, 1000]
    models = [row["model"] for row in rows_of(page, "models-*")]
    assert models == ["checkpoint-1000", "runB/checkpoint-500"]


def test_one_layer_of_strategies_is_bars_with_intervals(workspace, quick_figures):
    records = [
        store_result(workspace, right, strategy=name, title=name, setup=setup, unit="token", beam=9)
        for setup, right in (("frz", 70), ("noise", 40))
        for name in ("bottom-up", "top-down")
    ]
    write_report()
    (axes,) = figure(quick_figures, "Strategies by beam").axes
    assert [bar.get_width() for bar in axes.patches] == [record["test"] for record in records]
    assert [[*line.get_xdata()] for line in axes.lines] == [record["ci"] for record in records]
    assert [bars.get_label().strip() for bars in axes.containers] == ["frozen", "noise"]


def test_span_lengths_are_pooled_in_bins(workspace, quick_figures):
    cases = {"1": (5, 10, 10), "5": (6, 6, 6), "6": (0, 6, 2), "30": (1, 9, 1), "40": (0, 0, 5)}
    columns = ("matched", "gold", "predicted")
    lengths = {key: dict(zip(columns, row, strict=True)) for key, row in cases.items()}
    store_result(workspace, analyses={"span_length": lengths})
    write_report()
    (axes,) = figure(quick_figures, "F1 by span length").axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "5–6"]
    assert curves(axes)["tiny, layer 1"] == [[0, 50], [1, 60]]
