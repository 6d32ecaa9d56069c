"""A kept probe gives the trees that were scored, and reads only its own model's vectors."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

import synprobe
from synprobe import SynprobeError, load_probe
from synprobe.extract import new_sentences
from synprobe.parsing import inputs
from synprobe.probe.training.checkpoints import load_tensors, save_tensors
from synprobe.store.files import digest
from synprobe.syntax.encodings import ENCODINGS
from tests.parsing.conftest import QUICK

SENTENCE = "The dog (a big one) didn't bark."


def as_scored(probe, cache, parses):
    """The predictions file that these parses make."""
    from synprobe.probe.features.splits import text_of

    gold = probe.family.gold(probe.trained.settings, text_of(cache, "test"))
    return probe.measure.format([*gold.values()], [parses[number].tree for number in gold])


@pytest.mark.parametrize("case", QUICK)
def test_the_test_splits_words_give_the_trees_that_were_scored(case, probed, tmp_path):
    record = probed.record(case)
    scored = Path(record["predictions"]).read_text()
    words = [sentence.words for sentence in probed.cache.sentences("test")]
    probe = load_probe(record, device="cpu")
    assert (probe.revision, probe.layer) == (record["revision"], record["layer"])
    assert as_scored(probe, probed.cache, probe.predict()) == scored

    saved = load_probe(probe.save(tmp_path / "my.probe"), model=probed.model, device="cpu")
    assert saved.trained.settings == probe.trained.settings
    parses = saved.parse(words)
    assert as_scored(saved, probed.cache, parses) == scored
    assert "<svg" in parses[0]._repr_svg_() and json.dumps(parses[0].as_record())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("recipe", ["standard", "paper"])
def test_every_encodings_probe_loads_again(encoding, recipe, probed, workspace):
    record = probed.run(workspace=workspace, encodings=[encoding], recipe=recipe)
    probe = load_probe(record, device="cpu")
    scored = Path(record["predictions"]).read_text()
    assert as_scored(probe, probed.cache, probe.predict(probed.cache)) == scored


def test_a_model_objects_pooled_cache_with_natural_spacing(probed, tiny_model, workspace):
    loaders = transformers.AutoModel, transformers.AutoTokenizer
    model = synprobe.ModelObject(*(x.from_pretrained(tiny_model("gpt2")) for x in loaders), "mine")
    spec = replace(probed.spec, model=model, setups=["frz"], pool="last", spacing="natural")
    cache = synprobe.extract_features(spec)
    probe = load_probe(probed.run(cache, workspace, **QUICK["greedy"]), model=model, device="cpu")
    assert probe.parse(cache.sentences("dev")) == probe.predict(split="dev")
    ((_, raw),), ((_, split),) = probe.inputs("dog, cat"), probe.inputs([["dog", ",", "cat"]])
    assert raw.tokens.ids.tolist() != split.tokens.ids.tolist()


def test_a_workspaces_own_file_decodes_as_its_result(probed):
    record = probed.record("nap")
    assert load_probe(record["kept"]).trained.settings == load_probe(record).trained.settings


def test_the_weights_and_scaling_give_the_predicted_tags(probed):
    probe = load_probe(probed.record("tags"), device="cpu")
    ((vectors, _),) = probe.inputs(SENTENCE)
    ((_, rows),), (mean, deviation) = vectors.blocks(), probe.scaling
    logits = (rows - mean) / deviation @ probe.weights["xpos.weight"].T + probe.weights["xpos.bias"]
    tags = tuple(probe.labels["classes"]["xpos"][best][0] for best in logits.argmax(1))
    assert probe.parse(SENTENCE)[0].tree == tags


def test_probes_of_one_model_share_its_run_and_a_block_at_a_time_is_read(probed, monkeypatch):
    probes = synprobe.load_probes(*map(probed.record, ("first layer", "constituents", "lookup")))
    runs, run, taken = [], new_sentences.sentence_vectors, []
    monkeypatch.setattr(
        new_sentences, "sentence_vectors", lambda *a, **k: runs.append(a[2]) or run(*a, **k)
    )
    monkeypatch.setattr(inputs, "_BLOCK_TOKENS", 12)
    found = synprobe.parse_sentences(probes, (taken.append(n) or ["a"] * 6 for n in range(4)))
    assert [parse.probe for parse in next(found)] == probes
    assert (runs, taken) == ([[0, 2]], [0, 1])
    assert len([*found]) == 3 and len(runs) == 2


def test_a_local_model_is_found_by_content(probed, tiny_model, tmp_path):
    record, lookup = probed.record("greedy"), probed.record("lookup")
    with pytest.raises(SynprobeError, match=r"trained on the vectors of tiny .* cannot read"):
        load_probe(record, model=tiny_model("gpt2"))
    moved = probed.model.rename(tmp_path / "moved")
    try:
        with pytest.raises(SynprobeError, match=r"no longer at .*tiny; name its folder"):
            load_probe(record).parse(SENTENCE)
        assert load_probe(record, model=moved).parse(SENTENCE)[0].words[0] == "The"
        assert load_probe(lookup).parse(SENTENCE)[0].words[-1] == "."
    finally:
        moved.rename(probed.model)


def test_another_models_twins_or_poolings_vectors_are_refused(probed, sample_cache):
    frozen, twin = (load_probe(probed.record(case)) for case in ("greedy", "rnd"))
    with pytest.raises(SynprobeError, match="cannot read those of gpt2"):
        frozen.predict(sample_cache("gpt2"))
    assert len(frozen.predict(sample_cache("bert"), "dev")) > 30  # other sentences, same model
    other = synprobe.Cache(probed.cache.path)
    other.manifest.twins["rnd-0"] = [0.5] * 8
    with pytest.raises(SynprobeError, match="another random model"):
        twin.predict(other)
    other.manifest.pool = "mean"
    with pytest.raises(SynprobeError, match="--pool mean"):
        frozen.predict(other)


def test_what_cannot_parse_says_why(probed, workspace):
    tuned = probed.record("ftd")
    unkept = json.loads(Path(tuned["result"]).read_text()) | {"kept": None}
    (workspace / "results").mkdir(parents=True)
    (workspace / "results/unkept.json").write_text(json.dumps(unkept))
    with pytest.raises(SynprobeError, match="--keep-tuned"):
        load_probe("unkept")
    with pytest.raises(SynprobeError, match=r"first release.*run its `synprobe probe` again"):
        load_probe(next(Path(__file__).parents[1].glob("store/version-1/*.json")))
    noise = load_probe(probed.run(**QUICK["nap"], setups=["noise"], layers=None))
    with pytest.raises(SynprobeError, match="random numbers"):
        noise.parse(SENTENCE)


def test_an_own_encoding_is_given_back(probed, workspace):
    class Absolute(synprobe.DependencyEncoding):
        name = "absolute"

        def structures_from_heads(self, heads):
            return [str(head) for head in heads]

        def heads_from_structures(self, structures, labelled_root):
            return [int(s) if int(s) <= len(structures) else None for s in structures], 0

    record = probed.run(workspace=workspace, encodings=[Absolute()])
    with pytest.raises(SynprobeError, match="own="):
        load_probe(record)
    probe = load_probe(record, own=Absolute(), model=probed.model)
    parses = probe.parse(probed.cache.sentences("test"))
    assert as_scored(probe, probed.cache, parses) == Path(record["predictions"]).read_text()


def test_a_sealed_cache_is_read_with_the_users_copy(probed, tmp_path):
    synprobe.export_cache(
        probed.cache, tmp_path / "sealed.zip", part=synprobe.Part(without_treebank=True)
    )
    probe = load_probe(probed.record("nap"))
    assert probe.predict(tmp_path / "sealed.zip", treebank=probed.spec.treebank) == probe.predict()


def edit(*path, to):
    def edited(tensors, notes):
        for key in path[:-1]:
            notes = notes[key]
        notes[path[-1]] = to

    return edited


@pytest.mark.parametrize(
    ("case", "change", "message"),
    [
        ("greedy", edit("version", to=2), "newer synprobe"),
        ("greedy", edit("family", to="os.system"), "register_family"),
        ("greedy", edit("origin", "features", "layer", to=99), "no such layer"),
        ("greedy", edit("labels", "classes", "relation", 0, to=["a\nb"]), "control character"),
        ("linear", edit("labels", "classes", "relation", to=[["dep"]]), "do not work together"),
        ("greedy", lambda t, _: t.update({"scaling.mean": torch.zeros(3)}), "another width"),
        ("greedy", lambda t, _: t["relation.bias"].fill_(torch.nan), "not a number"),
        ("greedy", lambda t, _: t.pop("relation.weight"), "do not work together"),
        ("greedy", edit("origin", "features", "layer", to=None), "names no vectors"),
        ("constituents", edit("labels", "classes", "depth", 0, to=["-99999999"]), "reaches past"),
        ("nap", edit("settings", "beam", to=10**12), "no kept probe"),
        ("nap", edit("settings", "fit", "size", "lstm", to=60_000), "do not work together"),
        ("nap", edit("labels", "longest_run", to=10**12), "do not work together"),
        ("rnd", edit("origin", "twin", to=[0.5] * 8), "cannot be drawn again"),
    ],
)
def test_a_strangers_file_is_data(case, change, message, probed, tmp_path):
    path = load_probe(probed.record(case)).save(tmp_path / "theirs.safetensors")
    tensors, notes = load_tensors(path)
    del notes["checksum"]
    change(tensors, notes)
    save_tensors(path, tensors, notes | {"checksum": digest(json.dumps(notes).encode())})
    with pytest.raises(SynprobeError, match=message):
        load_probe(path, model=probed.model).parse(SENTENCE)


def test_damage_is_noticed_and_saving_replaces_only_a_probe(probed, tmp_path):
    probe, path = load_probe(probed.record("greedy")), tmp_path / "mine.safetensors"
    content = probe.save(probe.save(path)).read_bytes()
    for damaged in (content[:-9], content.replace(b"nsubj", b"nsubk")):
        path.write_bytes(damaged)
        with pytest.raises(SynprobeError, match="damaged"):
            load_probe(path)
    shutil.copy(probed.model / "model.safetensors", path)
    with pytest.raises(SynprobeError, match="--force"):
        probe.save(path)
