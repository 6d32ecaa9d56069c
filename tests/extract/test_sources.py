"""Checkpoints, the Hub, loaded models, and what caches record of them."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import MethodType

import huggingface_hub
import msgspec
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants

from synprobe import ExtractSpec, ModelObject, TreebankSpec, extract_features, load_treebank
from synprobe.errors import ModelError
from synprobe.extract.checkpoints import CheckpointWeights
from synprobe.extract.encoder import Encoder
from synprobe.extract.loading import LoadedModel
from synprobe.extract.new_sentences import sentence_vectors
from synprobe.extract.twins import TwinWeights
from synprobe.store.model_folders import folder_digest, training_step
from synprobe.store.workspace import Workspace
from synprobe.study.sweep.outlines import Outlines
from synprobe.syntax.nonce import nonce_treebank
from synprobe.syntax.trees import Sentence
from tests import tiny_models
from tests.extract.test_adapters import adapted, states_of
from tests.extract.test_states import SENTENCES, extract, plain_states, worst_error
from tests.support import treebank_of, written

COMMIT = "c" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A function that puts a model among those already fetched."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    def fetched(folder, name, commit=COMMIT, revision="main"):
        root = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(folder, root / "snapshots" / commit)
        written(root, f"refs/{revision}", commit)

    return fetched


@pytest.fixture
def requests(monkeypatch):
    """Every request to the Hub is noted here, and fails."""
    sent = []

    def send(_, request, **__):
        sent.append(request.url)
        raise huggingface_hub.errors.OfflineModeIsEnabled

    monkeypatch.setattr(type(huggingface_hub.get_session()), "send", send)
    return sent


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("step1000", 1000),
        ("checkpoint-500", 500),
        ("global_step0", 0),
        ("stage1-step20k-tokens84B", 20_000),
        ("iter_0003000", 3000),
        ("pythia-70m", None),
        ("step-3b", None),
        ("jupiter2", None),
    ],
)
def test_the_step_in_a_name(name, step):
    assert training_step(name) == step


def test_a_fetched_commit_takes_no_request(hub, requests, tiny_model, tmp_path):
    hub(tiny_model("bert"), "lab/model")
    cache = extract("lab/model", tmp_path, revision=COMMIT, setups=["frz", "rnd"])
    assert worst_error(cache, plain_states(tiny_model("bert"), False)) < 1e-3
    assert (cache.manifest.model.revision, cache.manifest.model.checkpoint) == (COMMIT, None)
    LoadedModel.recorded(cache.manifest.model, None, trust_remote_code=False).encoder()
    assert not requests


def test_an_adapter_on_the_hub_keeps_its_bases_commit(hub, requests, tiny_model, tmp_path):
    hub(tiny_model("llama"), "lab/base", "b" * 40)
    model = adapted(tiny_model("llama"), tmp_path / "lora")
    config = tmp_path / "lora" / "adapter_config.json"
    config.write_text(config.read_text().replace(tiny_model("llama"), "lab/base"))
    hub(tmp_path / "lora", "lab/lora")
    requests.clear()
    cache = extract("lab/lora", tmp_path, revision=COMMIT, test_only=True)
    assert (cache.manifest.model.base, requests) == ("b" * 40, [])
    assert worst_error(cache, states_of(model, tiny_model("llama"))) < 1e-3


def test_an_outline_reads_no_weights_and_its_job_remembers_the_revision(
    hub, requests, tiny_model, tmp_path, monkeypatch
):
    hub(tiny_model("gpt2"), "lab/model", revision="step1000")
    spec = ExtractSpec(model="lab/model", revision="step1000", precision="float32", layers=1)
    with monkeypatch.context() as patch:
        for weights in (CheckpointWeights, TwinWeights):
            patch.setattr(weights, "__init__", None)
        pinned, outline = Outlines(Workspace()).of(spec, treebank_of(tmp_path, SENTENCES))
    requests.clear()
    found = extract_features(pinned).manifest
    assert (found.identity, found.model, requests) == (outline.identity, outline.model, [])
    assert (found.model.revision, found.model.checkpoint, found.model.step) == (
        COMMIT,
        "step1000",
        1000,
    )


def test_checkpoints_of_one_config_share_their_twin(tmp_path, monkeypatch):
    def checkpoint(step, **options):
        folder = tmp_path / "run" / f"checkpoint-{step}"
        tiny_models.build("llama", folder, edit=lambda m: m.norm.weight.add_(step), **options)
        return extract(folder, tmp_path, test_only=True, force=False, setups=["frz", "rnd"])

    first, batches, token_states = checkpoint(1), [], Encoder.token_states
    monkeypatch.setattr(Encoder, "token_states", lambda *a: batches.append(1) or token_states(*a))
    second = checkpoint(2, dtype=torch.bfloat16)
    assert (second.manifest.model.checkpoint, second.manifest.model.step) == ("checkpoint-2", 2)
    assert len(batches) == 1 and not second.verify()
    assert np.array_equal(second.array("rnd-0/test/3"), first.array("rnd-0/test/3"))
    other = checkpoint(3, config={"hidden_act": "relu"})  # the same weights, but another twin
    assert not np.allclose(other.array("rnd-0/test/3"), first.array("rnd-0/test/3"), atol=0.01)


def test_a_folders_digest_is_as_released_and_covers_what_changes_vectors(tmp_path):
    written(tmp_path, "config.json", "{}")
    written(tmp_path, "model.safetensors", "weights")
    digests = [folder_digest(tmp_path)]
    for name in ("optimizer.pt", "README.md", "bpe.codes", "adapter_model.bin"):
        written(tmp_path, name, "more")
        digests.append(folder_digest(tmp_path))
    assert digests[:3] == ["19ee313b990e0b1feab585feebbdfa47"] * 3 and len(set(digests)) == 3


def test_no_kernel_is_fetched_or_kept(tiny_model, tmp_path, monkeypatch):
    pytest.importorskip("kernels")

    def for_cuda_alone(*_, **__):
        raise RuntimeError("a kernel from the Hub")

    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model("llama"))
    expected = states_of(model, tiny_model("llama"))
    attention = model.model.layers[0].self_attn
    for part in (model.model.norm, *getattr(attention, "_kernel_funcs", {}).values()):
        monkeypatch.setitem(vars(part), "forward", MethodType(for_cuda_alone, part))
    model.model._use_kernels = True
    monkeypatch.setattr(transformers.modeling_utils, "kernelize", for_cuda_alone, raising=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model("llama"))
    for given in (ModelObject(model, tokenizer), tiny_model("llama")):
        treebank = treebank_of(tmp_path, SENTENCES)
        cache = extract_features(ExtractSpec(model=given, treebank=treebank, precision="float32"))
        assert worst_error(cache, expected) < 1e-3
        again = LoadedModel.recorded(cache.manifest.model, given, trust_remote_code=False)
        assert not again.encoder().model.train().use_kernels


def test_a_cache_records_where_its_splits_came_from(tiny_model, tmp_path):
    path = treebank_of(tmp_path, [[word] for word in tiny_models.COMMON]).test
    spec = ExtractSpec(model=tiny_model("bert"), treebank=path, setups=["frz"], layers=0)
    drawn, treebank = extract_features(spec).manifest, load_treebank(path)
    assert (drawn.treebank.source, drawn.treebank.origins) == (treebank.source, treebank.origins)
    alone = extract_features(replace(spec, treebank=TreebankSpec(test=path))).manifest
    assert (list(alone.treebank.splits), alone.treebank.origins) == (["test"], {})
    assert alone.extraction == 2


def test_nonce_sentences_get_a_cache_like_the_real_one(tiny_model, cli, tmp_path):
    options = ("--model", tiny_model("bert"), "--layer", 2, "--seed", 1, "--pool", "last")
    real = Path(cli("extract", *options, "--nonce", "--cache", tmp_path / "real").out.strip())
    real, (nonce,) = Workspace().open(real).manifest, Workspace().caches()
    assert nonce.manifest.treebank.nonce_of == real.treebank.splits["test"].digest
    assert nonce.manifest.layers_by_feature_set() == {"frz": [2], "rnd-1": [2]}
    assert (nonce.manifest.twins, nonce.manifest.pool) == (real.twins, "last")
    swapped = nonce_treebank(load_treebank(None)).splits["test"]
    assert [s.words for s in nonce.sentences("test")] == [s.words for s in swapped]


@pytest.mark.parametrize(("kind", "pool"), [("bert", "mean"), ("gpt2", None)])
def test_new_sentences_get_the_vectors_that_the_cache_has(kind, pool, tiny_model, tmp_path):
    model = tiny_model(kind)
    cache = extract(model, tmp_path, pool=pool, precision="bfloat16", setups=["frz", "rnd"])
    manifest = msgspec.structs.replace(cache.manifest, arrays={})
    sentences = [Sentence(words=tuple(words)) for words in SENTENCES]
    for name in ("frz", "rnd-0"):
        found = sentence_vectors(manifest, sentences, [3, 1], feature_set=name, model=model)
        assert np.array_equal(found.ids, cache.token_ids("test"))
        assert np.array_equal(found.alignment.sentences, cache.alignment("test").sentences)
        assert all(np.array_equal(found.rows[n], cache.array(f"{name}/test/{n}")) for n in (1, 3))
    manifest.twins = {"rnd-0": [1.0] * 8}
    with pytest.raises(ModelError, match="cannot be drawn again"):
        sentence_vectors(manifest, sentences, [1], feature_set="rnd-0", model=model)
    with pytest.raises(ModelError, match="not those that this cache was made with"):
        sentence_vectors(manifest, sentences, [1], model=tiny_model("llama"))
