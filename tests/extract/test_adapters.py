"""LoRA adapters, against peft's own forward pass."""

import shutil

import numpy as np
import peft
import pytest
import torch
import transformers

from synprobe import ExtractSpec, ModelObject, extract_features
from synprobe.errors import ModelError
from synprobe.store.model_folders import folder_digest
from tests import tiny_models
from tests.extract.test_architectures import STREAMED
from tests.extract.test_states import SENTENCES, extract, worst_error
from tests.support import treebank_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def adapted(base, folder, loader=transformers.AutoModelForCausalLM, **options):
    """The adapter is saved in the folder."""
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, lora_alpha=12, **options)
    model = peft.get_peft_model(loader.from_pretrained(base), config).eval()
    with torch.no_grad():
        for weights in model.parameters():
            weights += weights.requires_grad * 0.1 * torch.randn_like(weights)
    model.save_pretrained(folder)
    return model


@torch.no_grad()
def states_of(model, base):
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    inputs = [[tokenizer.bos_token_id, *tokenizer(" ".join(w)).input_ids] for w in SENTENCES]
    outputs = [model(input_ids=torch.tensor([ids]), output_hidden_states=True) for ids in inputs]
    return [[state[0, 1:] for state in output.hidden_states] for output in outputs]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("llama", {"use_rslora": True, "rank_pattern": {"layers.1.self_attn.v_proj": 2}}),
        ("llama", {"use_dora": True, "target_modules": "all-linear"}),
        (
            "llama",
            {"target_modules": ["embed_tokens", "lm_head"], "modules_to_save": ["model.norm"]},
        ),
        ("llama", {"loader": transformers.AutoModel, "target_modules": r"layers\.1\..*_proj"}),
        ("gpt2", {"bias": "all"}),
    ],
)
def test_an_adapter_folder(kind, options, tiny_model, tmp_path):
    model = adapted(tiny_model(kind), tmp_path / "lora", **options)
    cache = extract(tmp_path / "lora", tmp_path, test_only=True, device_map=STREAMED)
    assert worst_error(cache, states_of(model, tiny_model(kind))) < 1e-3
    assert cache.manifest.model.revision == folder_digest(tmp_path / "lora")


def test_an_adapter_beside_its_base_weights_or_as_an_object(tiny_model, tmp_path):
    model = adapted(tiny_model("llama"), tmp_path / "both")
    shutil.copytree(tiny_model("llama"), tmp_path / "both", dirs_exist_ok=True)
    expected = states_of(model, tiny_model("llama"))
    assert worst_error(extract(tmp_path / "both", tmp_path, test_only=True), expected) < 1e-3
    given = ModelObject(model, transformers.AutoTokenizer.from_pretrained(tiny_model("llama")))
    spec = ExtractSpec(model=given, treebank=treebank_of(tmp_path, SENTENCES), precision="float32")
    assert worst_error(extract_features(spec), expected) < 1e-3


def test_an_adapter_is_known_by_its_base_too(tmp_path):
    base = tiny_models.build("llama", tmp_path / "base")
    adapted(base, tmp_path / "lora")
    first = extract(tmp_path / "lora", tmp_path, test_only=True)
    tiny_models.build("llama", base, edit=lambda model: model.norm.weight.mul_(2))
    second = extract(tmp_path / "lora", tmp_path, test_only=True)
    assert first.path != second.path
    assert np.allclose(2 * first.array("frz/test/3"), second.array("frz/test/3"), atol=1e-2)


def test_adapters_that_cannot_be_applied_are_refused(tiny_model, tmp_path):
    base = tiny_models.build("llama", tmp_path / "base")
    prompts = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    peft.get_peft_model(model, prompts).save_pretrained(tmp_path / "prompts")
    with pytest.raises(ModelError, match="PROMPT_TUNING adapter"):
        extract(tmp_path / "prompts", tmp_path)
    adapted(base, tmp_path / "lora")
    for other in ({"num_hidden_layers": 2}, {"hidden_size": 16}):
        tiny_models.build("llama", base, config=other)
        with pytest.raises(ModelError, match=r"does not fit its base|cannot apply"):
            extract(tmp_path / "lora", tmp_path)
