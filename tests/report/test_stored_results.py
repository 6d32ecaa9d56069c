import json
from pathlib import Path

import msgspec
import pytest

from synprobe import SynprobeError
from synprobe.report.score_tables import format_result_list
from synprobe.store.results import ResultStore, read_result
from synprobe.syntax.metrics import FEWEST_SENTENCES, Counts, paired_test
from tests.report.built import RELEASED, run_of, store_released, store_result
from tests.support import written

NAP = {"probe": "nap", "encoding": None, "strategy": "top-down", "beam": 10, "score": "joint"}


def test_a_released_result_keeps_all_but_an_interval_from_too_few_sentences():
    stored = json.loads(RELEASED.read_text())
    found = json.loads(msgspec.json.encode(read_result(RELEASED)))
    assert len(stored["counts"]) < FEWEST_SENTENCES and stored.pop("ci") and not found["ci"]
    assert found["run"].items() >= stored.pop("run").items() and found.items() >= stored.items()
    assert (found["title"], found["unit"], found["directed"]) == ("2-planar", "word", True)


def test_released_results_gain_what_their_probe_implied(workspace):
    kept = {"trained_probe": "p.safetensors"}
    nap = store_released(workspace, run=NAP, incremental=False, diagnostics=kept)
    assert "NAP top-down, joint score, beam 10, non-incremental" in format_result_list([nap])
    assert (nap["unit"], nap["kept"]) == ("token", str(workspace / "probes/p.safetensors"))
    assert not store_released(workspace, run={"probe": "structural", "encoding": None})["directed"]
    assert "overlap, thinning and drawn splits not recorded" in nap["caveats"]

    def fits(**changes):
        return len({store_released(workspace, run={"seed": s}, **changes)["fit"] for s in (0, 1)})

    assert (fits(), fits(settings={"rate": 0.002})) == (1, 2)


def test_a_released_result_takes_its_sample_from_its_cache(workspace):
    identity = json.loads(RELEASED.read_text())["run"]["cache"]
    notes = ["test: as given; thinned from 90 to 3 with seed 0."]
    notes.append("1,002 dev sentences also stand in train.")
    splits = {split: {"sentences": 2000, "words": 9} for split in ("train", "dev", "test")}
    model, treebank = {"causal": True, "layers": [{}] * 4}, {"notes": notes, "splits": splits}
    manifest = json.dumps({"identity": identity, "model": model, "treebank": treebank})
    written(workspace, f"caches/m--t--{identity[:10]}-zarr/manifest.json", manifest)
    record = store_released(workspace)
    assert (record["causal"], record["last_layer"]) == (True, 3)
    assert record["caveats"][:2] == [
        "1,002 of 2,000 dev sentences also stand in train",
        "test: thinned from 90 to 3 with seed 0",
    ]


@pytest.mark.parametrize("part", ["result", "predictions", "gold"])
@pytest.mark.parametrize("damage", ["cut", "cut between sentences", "emptied", "deleted"])
def test_a_damaged_result_counts_as_not_done(part, damage, workspace, capsys):
    record, store = store_result(workspace), ResultStore(workspace / "results")
    assert store.find(run_of(record)).test == record["test"]
    path = Path(record[part])
    content = path.read_bytes()
    ends = {"cut": 300, "cut between sentences": content.find(b"\n\n") + 2, "emptied": 0}
    path.write_bytes(content[: ends[damage]]) if damage in ends else path.unlink()
    assert store.find(run_of(record)) is None and store.find(run_of(record)) is None
    assert capsys.readouterr().err.count(path.name) == ((part, damage) != ("result", "deleted"))


def test_a_newer_result_is_not_taken_for_damage(workspace):
    record = store_result(workspace)
    Path(record["result"]).write_text('{"format": "synprobe-result", "version": 99}')
    with pytest.raises(SynprobeError, match="newer synprobe"):
        ResultStore(workspace / "results").find(run_of(record))


def test_too_few_sentences_give_no_interval_and_no_p():
    rows = [(number % 5, 5, 5) for number in range(FEWEST_SENTENCES)]
    few = Counts.of([*rows[1:], *[(0, 0, 0)] * 50])
    assert few.interval() is None and paired_test([few], [few]) == (0, None, None)
    low, high = Counts.of(rows).interval()
    assert low < 40 < high
