import json
import shutil

import pytest

from synprobe import ExtractSpec, TreebankSpec, extract_features, load_treebank
from synprobe.syntax.tree_files import format_trees
from tests.support import written


@pytest.fixture(scope="module")
def caches(tiny_model, tmp_path_factory):
    """One of train, dev and test; and one whose test split is the first one's dev."""
    folder = tmp_path_factory.mktemp("transfer")
    for split, sentences in load_treebank().splits.items():
        for suffix, kind in (("conllu", "dependencies"), ("trees", "constituents")):
            text = format_trees(sentences[:60], (s.tree(kind) for s in sentences[:60]))
            written(folder / "source" / split, f"all.{suffix}", text)
    shutil.copytree(folder / "source/dev", folder / "target/test")
    shutil.copytree(folder / "source/test", folder / "target/train")

    def extracted(name, kind="gpt2", **options):
        treebank = TreebankSpec(path=folder / name)
        spec = ExtractSpec(
            model=tiny_model(kind), treebank=treebank, precision="float32", **options
        )
        return extract_features(spec, workspace=folder / f"work-{kind}-{len(options)}").path

    return extracted


@pytest.mark.parametrize(
    "probe",
    [
        "--encoding relative,levels --control",
        "--probe structural,depprobe --epochs 2",
        "--encoding relative --setup ftd --epochs 1",
        "--strategy left-corner --layer 1-2 --search all --setup frz --epochs 2 "
        "--batch-sentences 4 --beam 2 --score joint",
    ],
)
def test_the_test_split_comes_from_the_other_cache(probe, caches, cli, tiny_model, small_nap):
    common = ("probe", "--cache", caches("source"), "--model", tiny_model("gpt2"), "--layer", 1)
    common += (*probe.split(), "--precision", "float32")
    at_home = json.loads(cli(*common, "--json").out)
    finished = cli(*common, "--test-cache", caches("target"), "--json")
    for home, away in zip(at_home, json.loads(finished.out), strict=True):
        assert away["test"] == pytest.approx(home["dev"], abs=0.5) == away["dev"]
        assert home["dev"] > 0.5  # or a probe that learnt nothing would pass
        assert (home["test_treebank"], away["test_treebank"]) == (None, "target")
        assert home["result"] != away["result"]
    assert "train left-corner" not in finished.notices
    assert "source → target" in cli(*common, "--test-cache", caches("target")).out


def test_a_cache_that_does_not_fit_is_refused(caches, cli):
    def error(other):
        return cli("probe", "--cache", caches("source"), "--test-cache", other, fails=True).error

    assert "another model's vectors" in error(caches("target", "bert"))
    assert "does not hold layer 0" in error(caches("target", layers=1))
    assert "different --pool" in error(caches("target", layers=1, pool="mean"))
