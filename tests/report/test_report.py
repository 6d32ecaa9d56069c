import csv
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import synprobe
from synprobe import ExtractSpec, ProbeSpec, TreebankSpec
from synprobe.report.series import series_of
from synprobe.report.tree_drawings import draw_arcs, draw_brackets
from synprobe.store.result_selection import find_result
from synprobe.syntax.trees import Bracket, ConstituentTree
from tests.support import conllu_text, written

AWKWARD = ["<script>", "=1+1", "$x$", "a_b&c"]
MODEL, TREEBANK = "_$x$ <script> a_b&c", "=1+1 $\\frac$ 100%"
SENTENCES = [
    [*AWKWARD, "secretword", "."],
    ["שלום", "לכל", "העולם", "הגדול", "הזה", "!"],
    ["我们", "喜欢", "猫", "我们", "喜欢", "猫"],
]


@pytest.fixture(scope="module")
def space(tiny_model, tmp_path_factory):
    """A workspace with every kind of result, and awkward text in every place that takes some."""
    folder = tmp_path_factory.mktemp("report")
    relations = ["root", *AWKWARD, "punct"]
    text = "".join(conllu_text([0, 1, 1, 3, 3, 1], words, relations) for words in SENTENCES * 7)
    path = written(folder, f"{TREEBANK}.conllu", text)
    model = str(shutil.copytree(tiny_model("bert"), folder / MODEL))
    spec = ExtractSpec(model=model, treebank=TreebankSpec(train=path, dev=path, test=path))
    cache = synprobe.extract_features(spec, workspace=folder)
    few = ExtractSpec(model=tiny_model("gpt2"), treebank=TreebankSpec(max_sentences=40))
    sample = synprobe.extract_features(few, workspace=folder)
    nap = {"strategies": ["top-down", "bottom-up"], "beams": [1, 2], "scores": ["joint"]}
    for source, options in (
        (cache, {"control": True, "mdl": True, "seeds": [0, 1]}),
        (cache, {"setups": ["ftd"], "epochs": 1, "layers": 1}),
        (cache, {"pool": "mean"}),
        (cache, {"recipe": "paper", "epochs": 1}),
        (cache, {"probes": ["structural", "depprobe"], "epochs": 1}),
        (sample, {"encodings": ["levels"]}),
        (sample, {**nap, "epochs": 1, "setups": ["frz", "noise"], "layers": 1}),
    ):
        spec = ProbeSpec(**{"layers": "0-1"} | options)
        synprobe.run_probes(
            spec, cache=source, workspace=folder, model=model if source is cache else None
        )
    return folder


@pytest.fixture(scope="module")
def report(space):
    return synprobe.write_report(workspace=space, examples=True)


def exported(report, pattern):
    return sorted(report.with_name("report-files").glob(pattern))


def test_results_that_do_not_compare_stay_apart(space):
    every = series_of(synprobe.load_results(space))
    linear = [series for series in every if series.first["encoding"] == "2-planar"]
    assert sorted((s.first["recipe"], s.variant, s.setups) for s in linear) == [
        ("paper", "", ["frz", "rnd", "lookup"]),
        ("standard", "pool first", ["frz", "rnd", "ftd", "lookup"]),
        ("standard", "pool mean", ["frz", "rnd", "lookup"]),
    ]
    for series in every:
        keys = [(record["setup"], record["layer"], record["seed"]) for record in series.records]
        assert len(keys) == len({*keys})


def test_the_best_layer_is_chosen_on_dev(space):
    records = [
        record | {"dev": 50 - record["layer"], "test": 50 + record["layer"]}
        for record in synprobe.load_results(space, encoding="levels", setup="frz,rnd")
    ]
    assert series_of(records)[0].best_layer == 0


def test_every_kind_of_table_and_figure_is_exported(report):
    for start in ("by-layer", "strategies", "error-reduction", "f1-by-displacement", "f1-by-span"):
        assert exported(report, f"{start}*.pdf")[0].read_bytes().startswith(b"%PDF")
        assert exported(report, f"{start}*.png")[0].read_bytes().startswith(b"\x89PNG")
    for start in ("best-layers", "frozen-and", "failure-rates", "control", "diagnostics", "f1-by"):
        assert len(exported(report, f"{start}*.csv")) == len(exported(report, f"{start}*.tex")) > 0


def test_csv_holds_the_scores_and_no_formula(report, space):
    for path in exported(report, "*.csv"):
        cells = [cell for row in csv.reader(path.open(encoding="utf-8-sig")) for cell in row]
        assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
    (path,) = exported(report, "best-layers-uuas*.csv")
    (row,) = csv.DictReader(path.open(encoding="utf-8-sig"))
    words, _, layer = (
        row["baseline"].replace("embeddings", "frz at layer 0").partition(" at layer ")
    )
    setup = {"random weights": "rnd", "word lookup": "lookup"}.get(words, words)
    frozen = find_result(workspace=space, probe="structural", layer=row["layer"])
    baseline = find_result(workspace=space, probe="structural", setup=setup, layer=layer or None)
    assert (row["treebank"], row["model"]) == (f"'{TREEBANK}", MODEL)
    assert [float(row[k]) for k in ("score", "score 95% CI low")] == [
        frozen["test"],
        frozen["ci"][0],
    ]
    assert float(row["gap"]) == pytest.approx(frozen["test"] - baseline["test"])


def test_latex_keeps_text(report, tmp_path):
    tables = "".join(path.read_text() for path in exported(report, "*.tex"))
    assert r"{\_\$x\$ \textless{}script\textgreater{} a\_b\&c}" in tables
    assert not re.search(r"(?<!\\)[$_^#]|\\frac", tables)
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("the rest needs pdflatex and pdftotext")
    preamble = r"\documentclass{article}\usepackage{booktabs}\extrafloats{99}\begin{document}"
    written(tmp_path, "all.tex", f"{preamble}\n{tables}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, check=True)
    assert "$x$" in subprocess.check_output(["pdftotext", tmp_path / "all.pdf", "-"], text=True)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_plots_keep_text(report):
    (path,) = exported(report, "error-reduction*uuas*.pdf")
    assert MODEL in subprocess.check_output(["pdftotext", path, "-"], text=True)


def test_sentences_appear_only_on_request_or_if_synthetic(report, space, cli, tmp_path):
    assert "secretword" in report.read_text()
    mine = written(tmp_path, "plain-files/mine.txt", "kept")
    out = ("report", "--workspace", space, "--out", tmp_path / "plain.html")
    page = Path(cli(*out, "--treebank", TREEBANK, "--probe", "structural").out.strip())
    for path in (page, *mine.parent.iterdir()):
        assert b"secretword" not in path.read_bytes()
    assert str(space) not in page.read_text() and list(mine.parent.glob("*uuas*"))
    cli(*out, "--model", "gpt2", "--encoding", "levels")
    assert 'class="word"' in page.read_text()
    assert mine.exists() and not list(mine.parent.glob("*uuas*"))
    assert "no results" in cli("report", fails=True).error


def test_errors_are_marked():
    def marked(drawing):
        wrong_lines = sum(line.role == "line wrong" for line in drawing.lines)
        return wrong_lines, sorted(text.text for text in drawing.texts if "wrong" in text.role)

    gold = [(1, 2, "det"), (2, 0, "root"), (3, 2, "nmod:poss"), (4, 2, "obj")]
    found = [(1, 3, "det"), (2, 0, "root"), (3, 2, "nmod"), (4, 2, "obl")]
    assert marked(draw_arcs("abcd", found, gold)) == (1, ["det", "obl"])
    top, phrase = Bracket("S", 0, 3), Bracket("NP", 0, 2)
    once, twice = (ConstituentTree("abc", "TTT", (top, *[phrase] * n)) for n in (1, 2))
    assert marked(draw_brackets("abc", once, twice)) == (0, [])
    assert marked(draw_brackets("abc", twice, once)) == (1, ["NP"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(report):
    from playwright.sync_api import sync_playwright

    requests, problems = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto(report.as_uri())
        assert page.locator("h2").first.inner_text() == "Findings"
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert {*AWKWARD, "猫"} <= {*page.locator("svg .word").all_text_contents()}
        assert {MODEL, TREEBANK, *AWKWARD} <= {*page.locator("td").all_text_contents()}

        def left_of(word):
            return page.locator("svg .word", has_text=word).first.bounding_box()["x"]

        assert left_of("לכל") < left_of("שלום") and left_of("我们") < left_of("喜欢")
        # An A4 page within its margins is 688 pixels wide.
        for media, width in (("screen", 1280), ("print", 688)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            overflow = "e => e.scrollWidth > e.clientWidth + 1"
            assert not page.evaluate(
                f"[...document.querySelectorAll('html, .scroll')].filter({overflow}).length"
            )
        assert page.pdf().startswith(b"%PDF")
        browser.close()
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
