from pathlib import Path
from types import SimpleNamespace

import pytest

from synprobe import SynprobeError
from synprobe.specs.values import select_layers
from synprobe.study.sweep.study_file import read_study
from tests.support import conllu_text, written

STUDIES = Path(__file__).parents[3] / "studies"
START = 'models = ["m"]\ntreebanks = ["gum"]\n'


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ('encoding = ["levels"]', "unknown key 'encoding' in the study; did you mean 'encodings'?"),
        ("[[grid]]\n[[grid]]\nseed = [1]", "in grid 2; did you mean 'seeds'?"),
        ("[slurm.probe]\ntime-minute = 9", r"in \[slurm.probe\]; did you mean 'time_minutes'?"),
        ("[extract]\nshard = 2", "did you mean 'shards'?"),
        ('[grid]\ntreebanks = [{ path = "a", dialekt = "b" }]', "did you mean 'dialect'?"),
        ("trust_remote_code = true", "unknown key"),
        ('encodings = ["level"]', "unknown encoding 'level'"),
        ('encodings = "levels"', "Expected `array | null`, got `str` - at `encodings`"),
        ("seeds = []", "length >= 1"),
        ('layers = "x"', "cannot read layer"),
        ("beams = [5]", "is for --probe nap"),
        ('[slurm]\npartition = "a\\nrm x"', "partition"),
        ('[slurm.options]\n"a=1\\nb" = "c"', "options"),
        ("slurm = { probe = 3 }", "must be a table"),
        ("seeds = [1", "line 3|end of document"),
        pytest.param("x = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 2**21, "larger than 1 MB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_file(rest, message, tmp_path):
    with pytest.raises(SynprobeError, match=message) as raised:
        read_study(written(tmp_path, "study.toml", START + rest))
    assert "study.toml" in str(raised.value)


def test_grids_inherit_and_stages_override(tmp_path):
    text = (
        START + 'seeds = [1, 2]\nprecision = "float32"\n[[grid]]\nrecipes = ["paper", "standard"]\n'
    )
    text += '[[grid]]\nseeds = [3]\nlayers = [1, 5]\ntreebanks = ["here"]\n'
    text += "[slurm]\ncpus = 7\n[slurm.probe]\ngpus = 0\n"
    study = read_study(written(tmp_path, "a.toml", "\ufeff" + text.replace("\n", "\r\n")))
    assert [
        (c.probe.recipe, c.probe.seeds, c.probe.layers, c.treebank.path) for c in study.cells
    ] == [
        ("paper", [1, 2], None, "gum"),
        ("standard", [1, 2], None, "gum"),
        ("standard", [3], "1,5", tmp_path / "here"),
    ]
    assert {(c.probe.precision, c.extract.precision) for c in study.cells} == {("float32",) * 2}
    assert [(r.cpus, r.gpus) for r in study.resources.values()] == [(7, 1), (7, 0), (1, 0)]


def test_globs_revisions_and_a_folder_of_treebanks(tmp_path, monkeypatch):
    for step in (1000, 500, 20):
        (tmp_path / f"run/checkpoint-{step}").mkdir(parents=True)
    for name in ("UD_A", "UD_B"):
        for split in ("train", "test"):
            written(tmp_path / "ud" / name, f"x-ud-{split}.conllu", conllu_text([0]))
    branches = [SimpleNamespace(name=name) for name in ("step1000", "main", "step8")]
    monkeypatch.setattr(
        "huggingface_hub.list_repo_refs", lambda _: SimpleNamespace(branches=branches, tags=[])
    )
    text = 'models = ["run/checkpoint-*", { name = "a/b", revisions = ["v1", "step*"] }]\n'
    text += 'treebanks = ["ud", { path = "ud/*_B", max_sentences = 7 }]\nmax_sentences = 9\n'
    cells = read_study(written(tmp_path, "a.toml", text)).cells
    assert [c.extract.revision or Path(c.extract.model).name for c in cells[:6]] == [
        "checkpoint-20", "checkpoint-500", "checkpoint-1000", "v1", "step8", "step1000",
    ]  # fmt: skip
    assert [(c.treebank.path.name, c.treebank.max_sentences) for c in cells[::6]] == [
        ("UD_A", 9), ("UD_B", 9), ("UD_B", 7),
    ]  # fmt: skip
    with pytest.raises(SynprobeError, match="nothing fits 'walk/"):
        read_study(written(tmp_path, "a.toml", text.replace("run/", "walk/")))


@pytest.mark.parametrize(
    ("text", "layers"),
    [
        ("0-12:4", [0, 4, 8, 12]),
        ("50%", [6]),
        ("25%-75%:3,last", [3, 6, 9, 12]),
        ("all:5", [0, 5, 10]),
    ],
)
def test_layers_by_step_and_share(text, layers):
    assert select_layers(text, count=13) == layers


def test_the_papers_studies_are_valid():
    studies = {path.stem: read_study(path) for path in STUDIES.glob("*.toml")}
    assert len(studies) >= 4
    probes = [cell.probe for cell in studies["sequence-labelling"].cells]
    assert sum(len(probe.encodings) * len(probe.setups) for probe in probes) == 588
