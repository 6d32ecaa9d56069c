"""The examples in the README and docs/ run as they are written, a page at a time.

A path comes before a published name, so folders with those names stand in for the real models and
treebanks: tiny models, and a few of the sample's sentences.
"""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from synprobe.probe.linear.settings import FINETUNING
from synprobe.probe.nap.settings import NAP_RECIPES, NapTraining
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tags import format_tags
from synprobe.syntax.tree_files import format_trees
from tests import tiny_models
from tests.support import written

ROOT = Path(__file__).parents[1]
# The format's readers must run without synprobe, and have a test of their own.
PAGES = [p for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if p.stem != "cache-format"]
BLOCK = re.compile(r"```(sh|python|toml)\n(.*?)```", re.S)
MODELS = {
    "xlm-roberta-base": "xlmr",
    "bert-base-multilingual-cased": "bert",
    "gpt2": "gpt2",
    "distilgpt2": "gpt2",
}
TREEBANKS = {
    "UD_Welsh-CCG@2.9": ("dependencies", ".conllu"),
    "my-copy": ("dependencies", ".conllu"),
    "UD_Armenian-ArmTDP@2.9": ("dependencies", ".conllu"),
    "gum": ("constituents", ".ptb"),
    "craft": ("constituents", ".ptb"),
}
# These install, test or time the project, or need a cluster.
NOT_RUN = re.compile(r"make |source |pip |python -m benchmarks|.*--slurm|$")


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(tiny_models.SIZE, "num_hidden_layers", 9)
        for name, kind in MODELS.items():
            tiny_models.build(kind, folder / name)
    for name, (kind, suffix) in TREEBANKS.items():
        for split, sentences in sample_treebank().splits.items():
            first = 20 * ("Armenian" in name or name == "craft")
            few = sentences[first : first + (12 if split == "train" else 2)]
            text = format_trees(few, [sentence.tree(kind) for sentence in few])
            written(folder / name, split + suffix, text)
    written(folder, "dev.conllu", (folder / "my-copy/dev.conllu").read_text())
    written(folder, "sentences.txt", "The dog barks.\nCats sleep.\n")
    for split, sentences in sample_treebank().splits.items():
        numbers = ({"feats:Number": [f"N{len(w) % 2}" for w in s.words]} for s in sentences)
        text = "".join(map(format_tags, sentences[:12], numbers))
        written(folder, f"UD_English-EWT@2.16/{split}.conllu", text)
    for name in ("blimp/pairs.csv", "syntaxgym/pairs.csv", "my-pairs.csv"):
        written(folder, name, "good,bad\nCats sleep.,Cats sleeps.\n")
    times = "word\tzone\titem\tmeanItemRT\nIf\t1\t1\t300\nA\t1\t2\t310\nyou\t2\t1\t320\n"
    written(folder, "naturalstories_RTS/processed_wordinfo.tsv", times)
    return folder


@pytest.fixture
def brief_training(small_nap, monkeypatch):
    """The examples need only run, and not learn."""
    for name, recipe in NAP_RECIPES.items():
        brief = replace(recipe, training=NapTraining(epochs=1), min_words=1)
        monkeypatch.setitem(NAP_RECIPES, name, brief)
    monkeypatch.setitem(FINETUNING, "standard", replace(FINETUNING["standard"], fewest_updates=1))


@pytest.mark.parametrize(
    "page", sorted(p for p in PAGES if BLOCK.search(p.read_text())), ids=lambda page: page.stem
)
def test_examples_run(page, cli, stand_ins, brief_training, tmp_path, monkeypatch):
    for path in stand_ins.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            written(tmp_path, "study.toml", code)
        else:
            for line in (line for line in code.splitlines() if not NOT_RUN.match(line)):
                program, *arguments = shlex.split(line, comments=True)
                assert program in ("synprobe", "cli")
                cli(*arguments)


def test_the_notebook_runs(stand_ins, tmp_path, monkeypatch):
    for path in stand_ins.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads((ROOT / "docs/tutorial.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["gap"].second["setup"] == "lookup" and names["both"]["conditional"]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
