"""What is averaged, what stands together, and what a gap is taken from."""

from statistics import mean

import pytest

from synprobe.report.columns import format_columns
from synprobe.report.score_tables import format_records, format_result_list
from synprobe.report.series import series_of
from synprobe.store.results import Control
from tests.report.built import store_released, store_result

BORROWED = [(0, 0), (0, 1), (0, 2)]  # twin, seed


def test_no_spread_is_made_of_copies(workspace):
    records = [
        store_released(workspace, run={"setup": setup, "feature_set": features, "seed": seed})
        for setup, features in (("frz", "frz"), ("rnd", "rnd-0"))
        for seed in range(3)
    ]
    shown = format_records(records)
    assert "SD" not in shown and "seeds" not in shown


@pytest.mark.parametrize("settings", [{"strengths": [1]}, {"rate": 0.1}], ids=["convex", "seeded"])
def test_each_twin_counts_once(settings, workspace):
    records = [
        store_released(
            workspace,
            run={"setup": "rnd", "feature_set": f"rnd-{twin}", "seed": seed},
            settings=settings,
            test=10.0 * twin,
        )
        for twin, seed in [*BORROWED, (1, 1), (2, 2)]
    ]
    (series,) = series_of(records)
    assert (series.best.mean("test"), series.best.deviation("test")) == (10, 10)
    assert "of 3 seeds (rnd)" in format_records(records)


def test_one_fit_still_has_a_control_task_for_each_seed(workspace):
    def control(seed):
        return Control(accuracy=9, control_accuracy=9 - seed, selectivity=seed, ci=None)

    records = [store_result(workspace, seed=s, fit="one", control=control(s)) for s in (0, 1, 5)]
    (series,) = series_of(records)
    assert series.best.deviation("test") is None and series.best.mean("control", "selectivity") == 2


def test_released_results_are_never_averaged_with_new_ones(workspace):
    old = store_released(workspace)
    same = ("cache", "probe", "encoding", "layer", "model", "revision", "treebank", "synthetic")
    new = store_result(workspace, seed=1, settings=old["settings"], **{k: old[k] for k in same})
    assert [(s.variant, len(s.best)) for s in series_of([old, new])] == [
        ("format 1", 1),
        ("format 2", 1),
    ]


def test_runs_that_lack_a_setting_join_every_series_that_they_fit(workspace):
    def tuned(epochs):
        return store_result(workspace, setup="ftd", settings={"finetune": {"epochs": epochs}})

    records = [
        tuned(1),
        tuned(8),
        store_result(workspace, setup="lookup", without=["pool"]),
        store_result(workspace, setup="lookup", without=["pool"], settings={"train_sentences": 9}),
        *(
            store_result(workspace, settings={"pool": pool, "fit": {"epochs": 20}})
            for pool in ("first", "mean")
        ),
    ]
    assert [(s.variant.split(", ")[:2], s.setups) for s in series_of(records)] == [
        (
            ["train sentences none", "pool first"],
            ["frz", "ftd (epochs 1)", "ftd (epochs 8)", "lookup"],
        ),
        (["train sentences none", "pool mean"], ["frz", "lookup"]),
        (["train sentences 9"], ["lookup"]),
    ]
    first, second = format_result_list(records).splitlines()[1:3]
    assert "(epochs 1)" in first and "(epochs 8)" in second


@pytest.mark.parametrize("strongest", ["lookup", "noise", "rnd layer 2", "frz layer 0"])
def test_the_gap_is_against_the_baseline_that_is_strongest_on_dev(strongest, workspace):
    def stored(name, right, **given):
        # On test the chosen one is the weakest of all.
        return store_result(workspace, 5 if name == strongest else right, **given)

    places = {"lookup": {}, "noise": {}, "rnd layer 2": {"layer": 2}, "frz layer 0": {"layer": 0}}
    baselines = {
        name: stored(name, 40, setup=name.split()[0], dev=50.0 + (name == strongest), **place)
        for name, place in places.items()
    }
    best, beside = store_result(workspace, 90), store_result(workspace, 30, setup="rnd")
    gap = best["test"] - baselines[strongest]["test"]
    line = format_records([best, beside, *baselines.values()]).splitlines()[-2]
    assert line.startswith(f"Gap {gap:+.1f} [") and f"] against {strongest} (" in line


def test_the_loss_chooses_where_not_all_parsed_dev(workspace):
    records = [
        store_result(workspace, setup=setup, dev=dev, diagnostics={"dev_loss": loss})
        for setup, dev, loss in (("frz", 80.0, 1), ("rnd", 30.0, 3), ("noise", None, 2))
    ]
    (series,) = series_of(records)
    assert [baseline.name for baseline in series.baselines()] == ["noise", "rnd layer 1"]
    assert series.best.mean("test") == mean([records[0]["test"]])


def test_columns_line_up_in_any_script():
    rows = [["猫", "1"], ["e\u0301", "2"], ["a\u200cb", "3"], ["abc", "4"]]
    assert format_columns(rows, left=1) == "猫   1\ne\u0301    2\na\u200cb   3\nabc  4"
