import json

import numpy as np
import pytest
import torch
import transformers

from synprobe import ExtractSpec, TreebankSpec, extract_features
from synprobe.extract.loading import LoadedModel
from synprobe.hardware import Hardware
from synprobe.probe.features import Features
from synprobe.probe.features.splits import text_of
from synprobe.probe.linear.finetune import FineTuner
from synprobe.probe.linear.settings import Descent
from synprobe.study.live import live_features
from tests import tiny_models
from tests.probe.test_linear import matrix_of, relations, source_of
from tests.support import relative_error


def live(cache, model, layer, device="cpu", precision="float32"):
    info, hardware = cache.manifest.model, Hardware.choose(device, precision)
    features = Features(
        cache="", setup="ftd", layer=layer, pool="first", skip_space_marker=True, batch_tokens=60
    )
    texts = {split: text_of(cache, split) for split in ("train", "dev")}
    loaded = LoadedModel.recorded(info, model, trust_remote_code=False)
    return hardware, live_features(loaded, info, hardware, features, texts)


@pytest.mark.parametrize("kind", ["xlmr", "gpt2", "gemma", "t5", "canine"])
@torch.no_grad()
def test_before_training_the_live_encoder_gives_the_cached_vectors(kind, sample_cache, tiny_model):
    _, sources = live(sample_cache(kind), tiny_model(kind), 2)
    assert (
        relative_error(matrix_of(sources["dev"]), matrix_of(source_of(sample_cache(kind), "dev")))
        < 1e-3
    )


@torch.no_grad()
def test_attention_with_large_biases_is_tuned_in_float32(tmp_path):
    def edit(model):
        for block in model.encoder.layer:
            block.attention.self.key.bias.fill_(300)

    model = str(tiny_models.build("bert", tmp_path / "model", edit=edit))
    few = TreebankSpec(max_sentences=50)
    cache = extract_features(
        ExtractSpec(model=model, treebank=few, setups=["frz"], layers=2, precision="float32")
    )
    _, sources = live(cache, model, 2, precision="bfloat16")
    assert relative_error(matrix_of(sources["dev"]), matrix_of(source_of(cache, "dev"))) < 0.02


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_steps_equal_those_of_a_plain_loop_over_the_whole_model(device, sample_cache, tiny_model):
    cache = sample_cache("bert")
    hardware, sources = live(cache, tiny_model("bert"), 2, device)
    head, settings = relations(cache), Descent(rate=1e-3, encoder_rate=1e-3, dropout=0)
    tuner = FineTuner([head], sources["train"], settings, hardware, seed=0)
    tuner.train = lambda mode=True: None  # no dropout in the encoder either
    weights = tuner.heads.classifiers[0].layers[0].detach().cpu().clone().requires_grad_()
    model = transformers.AutoModel.from_pretrained(tiny_model("bert")).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model("bert"))
    parameters = [weights, *model.parameters()]
    optimiser = torch.optim.AdamW(parameters, lr=1e-3, weight_decay=0)
    alignment = cache.alignment("train")
    for batch in (np.arange(20), np.arange(20, 40), np.arange(20)):
        ours = float(tuner.gather_gradient(batch, np.random.default_rng(0)))
        tuner.optimiser.step()
        tuner.optimiser.zero_grad()
        rows = []
        for number in batch:
            ids = tokenizer(" ".join(cache.sentences("train")[number].words), return_tensors="pt")
            states = model(ids.input_ids, output_hidden_states=True).hidden_states[2][0]
            rows.append(states[1 + alignment.words[alignment.words_of([number]), 0]])
        logits = torch.cat(rows) @ weights[:, :-1].T + weights[:, -1]
        loss = torch.nn.functional.cross_entropy(
            logits, torch.tensor(head.train[alignment.words_of(batch)])
        )
        assert ours / len(logits) == pytest.approx(loss.item(), rel=1e-4)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
    pretrained = transformers.AutoModel.from_pretrained(tiny_model("bert"))
    moved = [
        not torch.equal(ours.output.dense.weight.cpu(), theirs.output.dense.weight)
        for ours, theirs in zip(tuner.encoder.encoder.layer, pretrained.encoder.layer, strict=True)
    ]
    assert moved == [True, True, False]


@pytest.fixture
def ftd(cli, sample_cache, tiny_model):
    def run(*arguments, model="bert", **options):
        model = ("--model", tiny_model(model)) if model else ()
        cache = ("--cache", sample_cache("bert").path, "--encoding", "relative", "--epochs", 2)
        return cli("probe", *cache, *model, *arguments, **options)

    return run


@pytest.mark.parametrize("recipe", ["standard", "paper"])
def test_resuming_gives_the_same_result(recipe, ftd, ctrl_c_after_an_epoch, workspace):
    arguments = ("--setup", "ftd", "--recipe", recipe, "--json")
    ftd(*arguments, fails=True)
    finished = ftd(*arguments)
    assert "Resuming after epoch 1" in finished.notices
    (resumed,), (unbroken,) = json.loads(finished.out), json.loads(ftd(*arguments, "--force").out)
    assert (resumed["layer"], resumed["test"]) == (3, unbroken["test"])
    assert resumed["diagnostics"] == unbroken["diagnostics"]
    assert not list((workspace / "probes").iterdir())


def test_the_standard_recipe_stops_once_dev_has_stalled(ftd):
    (record,) = json.loads(ftd("--setup", "ftd", "--layer", 0, "--epochs", 99, "--json").out)
    errors = record["diagnostics"]["dev_error_by_epoch"]
    gains = [min(errors[:epoch]) - errors[epoch] for epoch in range(1, len(errors))]
    assert len(errors) < 99 and sum(gain <= 0.1 for gain in gains) == 4 and gains[-1] <= 0.1


def test_its_options_leave_the_frozen_probe_beside_it_alone(ftd, cli):
    options = ("--recipe", "paper", "--layer", 1, "--batch-sentences", 200, "--json")
    frozen, tuned = json.loads(ftd("--setup", "frz,ftd", *options).out)
    assert (frozen["settings"]["descent"]["epochs"], frozen["title"]) == (20, "relative")
    assert tuned["title"] == "relative, --epochs 2 --batch-sentences 200"
    assert "--epochs 2" in json.loads(ftd("--setup", "frz", *options).out)[0]["title"]


def test_a_tuned_model_is_kept_when_asked_and_then_serves_another_decoder(ftd):
    options = ("--setup", "ftd", "--layer", 1, "--json")
    (plain,) = json.loads(ftd(*options).out)
    (kept,) = json.loads(ftd(*options, "--keep-tuned").out)
    assert plain["kept"] is None and kept["kept"] and plain["test"] == kept["test"]
    reused = ftd(*options, "--decoder", "greedy", "--keep-tuned")
    assert "fine-tuning" not in reused.notices
    refitted = ftd(*options, "--decoder", "greedy", "--force")
    assert json.loads(reused.out)[0]["test"] == json.loads(refitted.out)[0]["test"]


def test_the_table_gains_a_reduction(ftd):
    table = ftd("--setup", "frz,rnd,ftd").out
    assert "error reduction (frz, ftd)" in table
    assert [line.split()[-1] == "-" for line in table.splitlines()[2:6]] == [
        True,
        True,
        True,
        False,
    ]


def test_a_model_that_the_budget_cannot_hold_is_refused(ftd, monkeypatch):
    monkeypatch.setattr("synprobe.probe.features.splits._NEGLIGIBLE_BYTES", 0)
    assert "give it more --memory" in ftd("--setup", "ftd", "--memory", "9MB", fails=True).error


def test_refusals(ftd):
    assert "name that folder with --model" in ftd("--setup", "ftd", model=None, fails=True).error
    assert "is not of --model" in ftd("--setup", "ftd", model="xlmr", fails=True).error
    assert (
        "nap has only --setup" in ftd("--setup", "ftd", "--strategy", "top-down", fails=True).error
    )
