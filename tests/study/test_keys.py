"""A run's key holds all that can change its numbers, and seeds never give copies."""

import shutil
import sys
from dataclasses import fields, replace

import pytest

import synprobe
from synprobe import ExtractSpec, ProbeSpec, SynprobeError, TreebankSpec, hardware
from synprobe.commands.probe_options import ProbeOptions
from synprobe.probe import training
from synprobe.specs.probing import flag_of
from synprobe.store.manifest import MANIFEST, encode_manifest
from synprobe.study.sweep.study_file import _Grid

BASES = {
    "standard": {"encodings": ["relative"]},
    "paper": {"encodings": ["relative"], "recipe": "paper", "epochs": 2},
    "lookup": {"encodings": ["levels"], "setups": ["lookup"]},
    "ftd": {"encodings": ["relative"], "setups": ["ftd"], "recipe": "paper", "epochs": 1},
    "depprobe": {"probes": ["depprobe"], "epochs": 1},
    "nap": {"strategies": ["top-down"], "epochs": 1, "beams": [2], "scores": ["joint"]},
}
CHANGES = {
    "layers": 2,
    "probes": ["structural"],
    "setups": ["rnd"],
    "seeds": [1],
    "recipe": "paper",
    "pool": "mean",
    "convention": "collins",
    "given": 0,
    "train_sentences": [20],
    "nonce": True,
    "encodings": ["4-bit"],
    "tags": ["xpos"],
    "decoder": "greedy",
    "hidden": 4,
    "control": True,
    "mdl": True,
    "rank": 4,
    "strategies": ["left-corner"],
    "beams": [3],
    "scores": ["actions"],
    "shift_pool": 1,
    "search": "none",
    "epochs": 3,
    "batch_sentences": 9,
    "keep_tuned": True,
    "precision": "bfloat16",
    "device": "cpu",
    "memory": "1MB",
    "batch_tokens": 50,
    "trust_remote_code": True,
}


@pytest.fixture(scope="module")
def small(tiny_model, tmp_path_factory):
    spec = ExtractSpec(
        model=tiny_model("bert"),
        treebank=TreebankSpec(max_sentences=50),
        seeds=[0, 1],
        precision="float32",
    )
    return synprobe.extract_features(spec, workspace=tmp_path_factory.mktemp("small"))


def probed(cache, **options):
    return synprobe.run_probes(ProbeSpec(**{"layers": 1, "setups": ["frz"]} | options), cache=cache)


def test_every_setting_is_tried_and_can_be_asked_for_everywhere():
    names = {field.name for field in fields(ProbeSpec)}
    assert CHANGES.keys() == names
    of_the_machine = {"precision", "device", "batch_tokens", "trust_remote_code"}
    flags = {"--" + name.replace("_", "-") for name in ProbeOptions.__annotations__} | {"--layer"}
    assert {flag_of(name) for name in names - of_the_machine} == flags
    assert names - of_the_machine - {"recipe", "nonce"} <= {*_Grid.__struct_fields__}


@pytest.mark.parametrize("base", BASES)
def test_either_the_key_changes_or_the_numbers_do_not(base, small, tiny_model):
    from synprobe.study.plan import plan_tasks

    def key(spec):
        return [t.on(small.manifest, spec.precision).run for t in plan_tasks(spec, small.manifest)]

    def numbers(spec):
        (record,) = synprobe.run_probes(spec, cache=small, model=tiny_model("bert"), force=True)
        for remark in ("training_seconds", "precision"):
            record["diagnostics"].pop(remark, None)
        return record["dev"], record["scores"], record["diagnostics"]

    spec = ProbeSpec(
        **{"layers": 1, "setups": ["frz"], "seeds": [0], "precision": "float32"} | BASES[base]
    )
    expected, unkeyed = numbers(spec), []
    for name, value in CHANGES.items():
        try:
            changed = replace(spec, **{name: value})
            if changed == spec or name == "nonce" or key(changed) != key(spec):
                continue
        except SynprobeError:  # it does not apply, and is refused
            continue
        unkeyed.append(name)
        assert numbers(changed) == expected, name
    assert "memory" in unkeyed


def test_auto_precision_is_resolved_in_the_key(small, monkeypatch):
    found = {}
    for has_it in (True, False):
        monkeypatch.setattr(hardware, "_has_bfloat16", lambda device, has_it=has_it: has_it)
        (found[has_it],) = probed(small, encodings=["relative"])
    assert [r["settings"]["precision"] for r in found.values()] == ["bfloat16", "float32"]
    monkeypatch.delitem(sys.modules, "torch")  # as in a new process, which need not import it
    monkeypatch.setattr(hardware.Hardware, "choose", None)
    assert probed(small, encodings=["relative"])[0]["name"] == found[False]["name"]


def test_a_shared_fits_version_is_in_the_key_of_all_who_use_it(small, monkeypatch):
    def names():
        return {
            r["probe"]: r["name"]
            for r in probed(small, probes=["linear", "structural", "depprobe"], epochs=1)
        }

    before = names()
    monkeypatch.setattr(training, "LOGISTIC_ALGORITHM", 99)
    assert {probe for probe, name in names().items() if name == before[probe]} == {"structural"}


def test_another_twin_of_the_same_seed_gets_its_own_result_and_probe(small, tmp_path):
    other = synprobe.Cache(shutil.copytree(small.path, tmp_path / "other"))
    other.manifest.twins["rnd-0"] = [0.5] * 8
    (other.path / MANIFEST).write_bytes(encode_manifest(other.manifest))
    first, second = (
        probed(c, setups=["rnd"], seeds=[0], **BASES["nap"])[0] for c in (small, other)
    )
    assert first["name"] != second["name"] and first["kept"] != second["kept"]


def test_seeds_that_change_nothing_give_one_run(small):
    def runs(**options):
        found = probed(small, encodings=["relative"], seeds=[0, 1, 2], setups=None, **options)
        assert len({record["fit"] for record in found}) == len(found)
        return [(record["setup"], record["seed"]) for record in found]

    twins = [("rnd", 0), ("rnd", 1)]
    assert runs() == [("frz", 0), *twins, ("lookup", 0)]
    assert runs(recipe="paper", epochs=1) == [
        ("frz", 0),
        ("frz", 1),
        ("frz", 2),
        *twins,
        ("lookup", 0),
    ]


def test_a_damaged_probe_is_fitted_again_and_a_missing_one_too(small):
    from pathlib import Path

    (first,) = probed(small, encodings=["relative"])
    Path(first["kept"]).write_bytes(b"cut")
    assert probed(small, encodings=["relative"], decoder="greedy")[0]["kept"] == first["kept"]
    Path(first["kept"]).unlink()
    assert Path(probed(small, encodings=["relative"])[0]["kept"]).stat().st_size > 100
