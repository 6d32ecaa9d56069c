import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from synprobe import ProbeSpec
from synprobe.probe.descent import initial_weights
from synprobe.probe.features import Pooling
from synprobe.probe.finetune import FineTuner
from synprobe.probe.training.checkpoints import Checkpoint
from synprobe.specs.probing import Descent
from synprobe.store.workspace import Workspace
from synprobe.study.live_features import live_features
from synprobe.study.session import Session
from tests.probe.test_linear import matrix_of, relations, source_of
from tests.support import relative_error

FIRST = Pooling(pool="first", skip_space_marker=True)


def live(cache, model, layer, device="cpu"):
    spec = ProbeSpec(precision="float32", device=device, batch_tokens=60)
    session = Session(cache, spec, Workspace())
    return session, live_features(session, model, layer, FIRST)


@pytest.mark.parametrize("kind", ["xlmr", "gpt2", "gemma", "t5", "canine"])
@torch.no_grad()
def test_before_training_the_live_encoder_gives_the_cached_vectors(kind, sample_cache, tiny_model):
    _, sources = live(sample_cache(kind), tiny_model(kind), 2)
    assert (
        relative_error(matrix_of(sources["dev"]), matrix_of(source_of(sample_cache(kind), "dev")))
        < 1e-3
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_steps_equal_those_of_a_plain_loop_over_the_whole_model(device, sample_cache, tiny_model):
    cache = sample_cache("bert")
    session, sources = live(cache, tiny_model("bert"), 2, device)
    head, settings = relations(cache), Descent(rate=1e-3, dropout=0)
    tuner = FineTuner([head], sources["train"], settings, session.hardware, seed=0)
    tuner.train = lambda mode=True: None  # no dropout in the encoder either
    weights = initial_weights(
        head, 32, settings, 0, replace(session.hardware, device=torch.device("cpu"))
    )
    model = transformers.AutoModel.from_pretrained(tiny_model("bert")).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model("bert"))
    parameters = [weights, *model.parameters()]
    optimiser = torch.optim.AdamW(parameters, lr=1e-3, weight_decay=0)
    alignment = cache.alignment("train")
    for batch in (np.arange(20), np.arange(20, 40), np.arange(20)):
        ours = tuner.step(batch, np.random.default_rng(0), progress=0)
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


def test_the_standard_recipe_ends_at_the_best_epoch(sample_cache, tiny_model, tmp_path):
    cache = sample_cache("bert")
    session, sources = live(cache, tiny_model("bert"), 1)
    tuner = FineTuner([relations(cache)], sources["train"], Descent(epochs=3), session.hardware, 0)
    seen = []

    def dev_score(_):
        seen.append([parameter.detach().clone() for parameter in tuner.parameters()])
        return [10.0, 30.0, 20.0][len(seen) - 1]

    tuner.fit(Checkpoint(tmp_path / "checkpoint"), dev_score)
    assert all(map(torch.equal, tuner.parameters(), seen[1]))
    assert not all(map(torch.equal, tuner.parameters(), seen[2]))


def test_the_table_gains_a_reduction(ftd):
    table = ftd("--setup", "frz,rnd,ftd").out
    assert "error reduction (frz, ftd)" in table
    assert [line.split()[-1] == "-" for line in table.splitlines()[2:6]] == [
        True,
        True,
        True,
        False,
    ]


def test_refusals(ftd):
    assert "name that folder with --model" in ftd("--setup", "ftd", model=None, fails=True).error
    assert "not those that this cache" in ftd("--setup", "ftd", model="xlmr", fails=True).error
    assert "not --strategy" in ftd("--setup", "ftd", "--strategy", "top-down", fails=True).error
