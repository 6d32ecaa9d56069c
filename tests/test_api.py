"""What a notebook does."""

import copy

import numpy as np
import pytest
import torch
import transformers

import synprobe
from synprobe import ExtractSpec, ModelObject, ProbeSpec, SynprobeError, Vectors
from tests.support import relative_error


def test_every_name_of_the_api_imports():
    assert all(getattr(synprobe, name).__name__ == name for name in synprobe.__all__)


def test_vectors_are_the_models_own(sample_cache, tiny_model):
    cache, folder = sample_cache("bert"), tiny_model("bert")
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens, words = (Vectors(cache, 2, split="test", pool=pool) for pool in (None, "mean"))
    assert len(tokens) == len(list(words)) == 100
    for number in (0, 57, -1):
        sentence = list(cache.sentences("test")[number].words)
        inputs = tokenizer(sentence, is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            states = model(**inputs, output_hidden_states=True).hidden_states[2][0]
        owners = np.array(inputs.word_ids())
        assert relative_error(tokens[number], states[1:-1]) < 1e-3
        means = torch.stack([states[owners == word].mean(0) for word in range(len(sentence))])
        assert relative_error(words.tensor(number), means) < 1e-3
    assert not np.allclose(Vectors(cache, 2, split="test", setup="rnd")[0], tokens[0])
    with pytest.raises(SynprobeError, match="does not hold frz/train/9"):
        Vectors(cache, 9)


def test_a_loaded_model_gives_its_own_vectors_and_stays_as_it_was(sample_cache, tiny_model):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model("gpt2")).train()
    given = ModelObject(model, transformers.AutoTokenizer.from_pretrained(tiny_model("gpt2")), "my")
    before = repr(model), copy.deepcopy(model.state_dict())

    def extracted():
        return synprobe.extract_features(ExtractSpec(model=given, layers=3, precision="float32"))

    cache = extracted()
    assert cache.manifest.model.name == "my"
    for name in ("frz/test/3", "rnd-0/test/3"):
        assert relative_error(cache.array(name), sample_cache("gpt2").array(name)) < 1e-3
    assert extracted().path == cache.path
    (tuned,) = synprobe.run_probes(
        ProbeSpec(setups=["ftd"], encodings=["relative"], epochs=1), cache=cache, model=given
    )
    assert tuned["setup"] == "ftd" and model.training and repr(model) == before[0]
    torch.testing.assert_close(model.state_dict(), before[1], rtol=0, atol=0)

    model.transformer.h[0].mlp.c_proj.register_forward_hook(lambda *call: call[2] * 0)
    ablated = extracted()
    assert ablated.path != cache.path
    assert relative_error(ablated.array("frz/test/3"), cache.array("frz/test/3")) > 0.05


class Absolute(synprobe.DependencyEncoding):
    name = "absolute"

    def structures_from_heads(self, heads):
        return list(map(str, heads))

    def heads_from_structures(self, structures, labelled_root):
        return [int(s) if int(s) <= len(structures) else None for s in structures], 0


def test_an_encoding_of_ones_own_is_never_taken_for_an_earlier_version(sample_cache):
    def record(encoding):
        spec = ProbeSpec(encodings=[encoding], layers=1, setups=["frz"])
        return synprobe.run_probes(spec, cache=sample_cache("bert"))[0]

    class Careless(Absolute):
        def heads_from_structures(self, structures, labelled_root):
            return [None] * len(structures), 0

    class Short(Absolute):
        def labels_from_tree(self, tree):
            return super().labels_from_tree(tree)[1:]

    class Impostor(Absolute):
        name = "relative"

    first = record(Absolute())
    assert first["encoding"] == "absolute" and first["diagnostics"]["ceiling"] == 100
    assert record(Careless())["test"] < first["test"]
    with pytest.raises(SynprobeError, match="each word one label"):
        record(Short())
    with pytest.raises(SynprobeError, match="is taken"):
        record(Impostor())


def test_a_strategy_of_ones_own(sample_cache, small_nap):
    def record(strategy):
        spec = ProbeSpec(
            strategies=[strategy], setups=["frz"], epochs=1, beams=[2], scores=["joint"]
        )
        return synprobe.run_probes(spec, cache=sample_cache("gpt2"))[0]

    eager = record(synprobe.Strategy("mine", lambda children, height, depth: 0))
    assert eager["strategy"] == "mine"
    assert eager["diagnostics"]["action_loss"] == record("top-down")["diagnostics"]["action_loss"]
    mixed = record(synprobe.Strategy("mine", lambda children, height, depth: int(height > 1)))
    assert mixed["kept"] != eager["kept"]
    assert mixed["diagnostics"]["failure_rate"] == 0


def test_results_as_a_frame(sample_cache):
    records = synprobe.run_probes(ProbeSpec(layers="0-1"), cache=sample_cache("bert"))
    frame = synprobe.results_frame(synprobe.load_results(model="bert")).set_index("name")
    assert len(frame) == len(records) == 10
    for record in records:
        row = frame.loc[record["name"]]
        assert row["ci_low"] == record["ci"][0]
        assert record["setup"] == "lookup" or row["layer"] == record["layer"]
        assert row["diagnostics.ceiling"] == record["diagnostics"]["ceiling"]
    assert synprobe.results_frame(synprobe.load_results(model="other")).empty
