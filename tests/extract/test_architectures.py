"""One table of today's architectures, each against transformers' own forward pass."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from synprobe import open_cache
from synprobe.errors import ModelError
from synprobe.extract.frozen import REST, FrozenModel
from synprobe.extract.loading import LoadedModel
from synprobe.extract.models import ModelSource
from synprobe.hardware import Hardware
from tests import tiny_models
from tests.extract.test_states import SENTENCES, extract, plain_model, plain_states, worst_error
from tests.support import relative_error

STREAMED = "cpu=0.001MB"
BIDIRECTIONAL = {"albert", "electra", "deberta", "modernbert", "xlm", "byt5", "t5", "convbert"}
WITHOUT_EMBEDDINGS = {"mamba", "falcon-mamba", "mamba2", "rwkv"}


def loaded(folder):
    return LoadedModel(ModelSource.resolve(str(folder)))


@torch.no_grad()
def expected_states(kind, folder):
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(folder), plain_model(folder)
    model = model.encoder if "t5" in kind else model
    own = slice(1 - ("t5" in kind), -1 if kind in BIDIRECTIONAL else None)
    found = []
    for words in SENTENCES:
        ids = tokenizer(" ".join(words))["input_ids"]
        needs_start = kind not in BIDIRECTIONAL and ids[0] != tokenizer.bos_token_id
        ids = torch.tensor([[tokenizer.bos_token_id] * needs_start + ids])
        states = list(model(ids, output_hidden_states=True, use_cache=False).hidden_states)
        if len(states) == 4 and kind in WITHOUT_EMBEDDINGS and not is_table(states[0], model, ids):
            states = [model.get_input_embeddings()(ids), *states[:2], states[-1]]
        found.append([state[0, own] for state in states])
    return found


def is_table(state, model, ids):
    return torch.equal(state, model.get_input_embeddings()(ids))


@pytest.mark.parametrize("kind", [*tiny_models.ARCHITECTURES, "t5", "gemma", "convbert"])
def test_loaded_or_streamed_it_gives_the_models_own_states(kind, tiny_model, tmp_path, capsys):
    both = {"setups": ["frz", "rnd"], "batch_tokens": 60}
    cache = extract(tiny_model(kind), tmp_path, test_only=True, **both)
    model = cache.manifest.model
    assert (model.causal, len(model.layers)) == (kind not in BIDIRECTIONAL, 4)
    assert worst_error(cache, expected_states(kind, tiny_model(kind))) < 1e-3
    assert "Streaming" not in capsys.readouterr().err
    streamed = extract(tiny_model(kind), tmp_path, test_only=True, device_map=STREAMED, **both)
    assert "each is read once" in capsys.readouterr().err
    assert streamed.manifest.arrays == cache.manifest.arrays


@pytest.mark.parametrize("kind", ["bert", "gpt2", "t5", "mixtral", "mamba", "rwkv"])
def test_a_twin_has_the_distribution_that_transformers_draws(kind, tiny_model):
    config = transformers.AutoConfig.from_pretrained(tiny_model(kind))
    torch.manual_seed(0)
    theirs = transformers.AutoModel.from_config(config)
    theirs = dict((theirs.encoder if kind == "t5" else theirs).named_parameters())
    ours = dict(loaded(tiny_model(kind)).encoder(random_seed=3).model.named_parameters())
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        found, wanted = (t.detach().square().mean().sqrt() for t in (values, theirs[name]))
        assert abs(found - wanted) <= 4 * wanted / values.numel() ** 0.5, name
        assert (values == 0).sum() == (theirs[name] == 0).sum(), name
    matrices = [
        tuple(v.flatten()[-4:].tolist()) for n, v in ours.items() if "weight" in n and v.dim() == 2
    ]
    assert len(set(matrices)) == len(matrices)


def test_a_twin_is_the_same_in_parts_and_on_any_number_of_threads(tmp_path):
    sizes = {"vocab_size": 3000, "intermediate_size": 40_000, "num_hidden_layers": 1}
    model = loaded(tiny_models.build("llama", tmp_path, config=sizes))
    whole = model.encoder(random_seed=0).model
    threads = torch.get_num_threads()
    torch.set_num_threads(threads + 2)
    try:
        twin = model.unloaded(random_seed=0)
        matrix = twin.read("layers.0.mlp.up_proj.weight")
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(matrix, whole.layers[0].mlp.up_proj.weight)
    assert matrix.std() == pytest.approx(0.1, rel=0.01) and len(matrix.unique(dim=0)) == 40_000
    ids = torch.tensor([5, 1024, 2999])
    assert torch.equal(twin.read("embed_tokens.weight", ids), whole.embed_tokens.weight[ids])


def test_a_deep_mixture_of_experts_is_causal_whatever_its_weights(tmp_path):
    model = tiny_models.build("mixtral", tmp_path, config={"num_hidden_layers": 32})
    assert loaded(model).info.causal


def test_a_model_whose_weights_hide_its_right_context_is_not_causal(tmp_path):
    def without_attention(model):
        for block in model.encoder.layer:
            block.attention.output.dense.weight.zero_()

    assert not loaded(tiny_models.build("bert", tmp_path, edit=without_attention)).info.causal


@pytest.mark.parametrize("kind", ["albert", "electra", "falcon", "mixtral", "mamba", "gpt2"])
def test_bfloat16_is_for_every_product_and_nothing_else(kind, tiny_model):
    encoder, hardware = loaded(tiny_model(kind)).unloaded(), Hardware.choose("cpu", "bfloat16")
    ids = np.arange(5, 12)
    frozen = FrozenModel(encoder, hardware, ids, top_layer=3)
    for block in (REST, *frozen.blocks):
        frozen.load(block, hardware.device)
    with torch.inference_mode():
        states = encoder.token_states([ids], range(4), hardware, 100)
    assert {state.dtype for state in states} == {torch.float32}
    wide = [n for n, p in encoder.model.named_parameters() if p.dim() > 1 and p.itemsize == 4]
    assert all(any(s in n for s in ("embed", "wte", "wpe", "gate.", "conv", "A_log")) for n in wide)
    with torch.no_grad():
        framed = [*encoder.info.prefix_ids, *ids, *encoder.info.suffix_ids]
        expected = plain_model(tiny_model(kind))(torch.tensor([framed])).last_hidden_state
    assert relative_error(states[-1], expected[0, 1:8]) < 0.1


def test_attention_with_large_biases_survives_bfloat16(tmp_path):
    def shifted_keys(model):  # the same for every key, so it cancels in exact arithmetic
        for block in model.encoder.layer:
            block.attention.self.key.bias.fill_(300)

    model = tiny_models.build("bert", tmp_path / "model", edit=shifted_keys)
    caches = [
        extract(model, tmp_path, test_only=True, precision="bfloat16", device_map=limit).manifest
        for limit in (STREAMED, None)
    ]
    assert caches[0].arrays == caches[1].arrays
    assert worst_error(open_cache(), plain_states(model, False)) < 0.02


def test_the_first_deberta_runs_in_bfloat16(tmp_path):
    model = tiny_models.build("deberta-1", tmp_path / "model")
    cache = extract(model, tmp_path, test_only=True, precision="bfloat16")
    assert worst_error(cache, plain_states(model, False)) < 0.1


def test_the_text_half_of_a_multimodal_model(tmp_path):
    tokenizer = tiny_models.gemma_like()
    text = tiny_models.SIZE | tiny_models.OTHER_KINDS["gemma"][2] | {"vocab_size": len(tokenizer)}
    vision = tiny_models.SIZE | {"intermediate_size": 16, "image_size": 8, "patch_size": 4}
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=4
    )
    transformers.Gemma3ForConditionalGeneration(config).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    cache = extract(tmp_path / "model", tmp_path, test_only=True, setups=["frz", "rnd"])
    assert worst_error(cache, expected_states("gemma", tmp_path / "model")) < 1e-3
    encoder = loaded(tmp_path / "model").unloaded()
    assert not encoder.model.language_model.config.use_cache
    frozen = FrozenModel(encoder, Hardware.choose("cpu"), np.arange(3), top_layer=3)
    assert frozen.blocks == [f"language_model.layers.{block}" for block in range(3)]


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_pickled_checkpoints_with_tied_weights(kind, zipped, tiny_model, tmp_path):
    model = tiny_models.build(kind, tmp_path / "model")
    weights = plain_model(model).state_dict()
    (model / "model.safetensors").unlink()
    torch.save(weights, model / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    cache = extract(model, tmp_path, test_only=True)
    assert worst_error(cache, expected_states(kind, tiny_model(kind))) < 1e-3


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "gptq"),
        ({"quantization_config": {"load_in_8bit": True}}, "bitsandbytes"),
        ({}, "I8"),
    ],
)
def test_quantised_checkpoints_are_refused_by_name(fields, named, tmp_path):
    model = tiny_models.build("llama", tmp_path / "model")
    config, file = model / "config.json", model / "model.safetensors"
    config.write_text(json.dumps(json.loads(config.read_text()) | fields))
    weights = load_file(file)
    save_file({n: w.to(torch.int8) if "proj" in n else w.clone() for n, w in weights.items()}, file)
    with pytest.raises(ModelError, match=f"is quantised .*{named}"):
        extract(model, tmp_path)


def test_a_cut_off_checkpoint_is_one_message(tmp_path):
    model = tiny_models.build("llama", tmp_path / "model", max_shard_size="30KB")
    shard = sorted(model.glob("*.safetensors"))[1]
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(ModelError, match=shard.name):
        extract(model, tmp_path)
    shard.unlink()
    with pytest.raises(ModelError, match=f"lacks its file {shard.name}"):
        extract(model, tmp_path)


@pytest.mark.hub
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.1)])
def test_pythia(precision, tolerance, tmp_path):
    name = "EleutherAI/pythia-70m"
    cache = extract(name, tmp_path, test_only=True, precision=precision)
    assert worst_error(cache, plain_states(name, True)) < tolerance
