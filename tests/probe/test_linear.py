import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from synprobe.hardware import Hardware
from synprobe.probe.features import CachedFeatures, Pooling
from synprobe.probe.features.scaling import measure
from synprobe.probe.linear.descent import descend
from synprobe.probe.linear.settings import Descent
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.dropout import dropout
from synprobe.probe.training.logistic import Head, Spectrum, fit_heads, predict
from tests.support import sentence_rows

CPU = Hardware.choose("cpu", "float32")


def source_of(cache, split, pool="first", memory=10**9):
    pooling = Pooling(pool=pool, skip_space_marker=True)
    alignment = cache.alignment(split)
    return CachedFeatures(
        cache, [f"frz/{split}/2"], alignment, pooling=pooling, hardware=CPU, memory=memory
    )


def matrix_of(source):
    matrix = torch.empty(len(source.alignment.words), source.width)
    for sentences, rows in source.blocks():
        matrix[source.alignment.words_of(sentences)] = rows.float()
    return matrix


def relations(cache):
    train, dev = (
        [relation for s in cache.sentences(split) for relation in s.dependencies.relations]
        for split in ("train", "dev")
    )
    names = sorted(set(train))
    train, dev = (np.array([names.index(name) for name in split]) for split in (train, dev))
    return Head(classes=len(names), train=train, dev=dev)


def standardised(cache, dtype=torch.float32):
    train, dev = source_of(cache, "train"), source_of(cache, "dev")
    moments, correlation = measure(train, correlation=True)
    train, dev = (source.standardised(moments, dtype) for source in (train, dev))
    return train, dev, Spectrum.of(correlation)


@pytest.mark.parametrize("pool", ["first", "last", "mean"])
@pytest.mark.parametrize("memory", [0, 10**9])
def test_word_vectors_come_from_the_right_tokens(pool, memory, sample_cache):
    cache = sample_cache("xlmr")
    alignment = cache.alignment("dev")
    expected = []
    for sentence in range(len(alignment.sentences)):
        rows = sentence_rows(cache, "frz/dev/2", sentence).astype(np.float32)
        for _, first, stop in alignment.words[alignment.words_of([sentence])]:
            span = rows[first:stop]
            expected.append({"first": span[0], "last": span[-1], "mean": span.mean(0)}[pool])
    found = matrix_of(source_of(cache, "dev", pool, memory))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("correlation", [False, True])
def test_moments_agree_with_numpy(correlation, sample_cache):
    source = source_of(sample_cache("bert"), "train")
    matrix = matrix_of(source).double().numpy()
    moments, scaled = measure(source, correlation=correlation)
    np.testing.assert_allclose(moments.mean, matrix.mean(0), atol=1e-5)
    np.testing.assert_allclose(moments.deviation, matrix.std(0), rtol=1e-4)
    np.testing.assert_allclose(scaled, np.corrcoef(matrix.T) if correlation else 1, atol=1e-4)


@pytest.mark.parametrize("memory", [0, 10**9])
def test_standardising_leaves_the_raw_vectors_as_they_were(memory, sample_cache):
    source = source_of(sample_cache("bert"), "train", memory=memory)
    raw = matrix_of(source)
    scaled = source.standardised(measure(source, correlation=False)[0], torch.float32)
    for _ in range(2):
        torch.testing.assert_close(
            matrix_of(scaled), (raw - raw.mean(0)) / raw.std(0, correction=0)
        )
        assert matrix_of(source).equal(raw)


@pytest.mark.parametrize("strength", [3e-2, 1e-3])
def test_the_fit_reaches_the_minimum_that_scikit_learn_finds(strength, sample_cache):
    cache = sample_cache("bert")
    head = relations(cache)
    train, dev, spectrum = standardised(cache)
    settings = Convergence(strengths=(strength,), tolerance=1e-8)
    (fit,) = fit_heads([head], train, dev, spectrum, settings)
    reference = LogisticRegression(C=1 / (strength * len(head.train)), tol=1e-8, max_iter=5000)
    reference.fit(matrix_of(train).double(), head.train)
    assert fit.diagnostics["converged"]
    np.testing.assert_allclose(fit.weights[:, :-1], reference.coef_, atol=0.01)
    (ours,) = predict([fit.weights], dev)
    assert (ours == reference.predict(matrix_of(dev).double())).mean() > 0.995


def test_bfloat16_products_converge_to_nearly_the_same_probe(sample_cache):
    cache = sample_cache("bert")
    found = []
    for dtype in (torch.float32, torch.bfloat16):
        train, dev, spectrum = standardised(cache, dtype)
        (fit,) = fit_heads([relations(cache)], train, dev, spectrum, Convergence(strengths=(1e-2,)))
        assert fit.diagnostics["converged"]
        found += predict([fit.weights], dev)
    assert (found[0] == found[1]).mean() > 0.98


def test_the_strength_is_the_best_on_dev(sample_cache):
    cache = sample_cache("bert")
    head = relations(cache)
    train, dev, spectrum = standardised(cache)

    def fitted(*strengths):
        (fit,) = fit_heads([head], train, dev, spectrum, Convergence(strengths=strengths))
        return (predict([fit.weights], dev)[0] == head.dev).mean(), fit.diagnostics["strength"]

    strengths = (10.0, 1.0, 1e-2)
    assert fitted(*strengths)[1] == max(map(fitted, strengths))[1]


def test_descent_equals_a_plain_torch_loop(sample_cache):
    cache = sample_cache("bert")
    head, train = relations(cache), source_of(cache, "train")
    settings = Descent(epochs=8, batch_sentences=400, dropout=0, rate=0.05)
    (fit,) = descend([head], train, train, settings, CPU, seed=3)

    start = torch.randn(head.classes, 33, generator=torch.Generator().manual_seed(3)) * 0.02
    layer = torch.nn.Linear(32, head.classes)
    layer.load_state_dict({"weight": start[:, :-1], "bias": torch.zeros(head.classes)})
    optimiser = torch.optim.AdamW(layer.parameters(), weight_decay=0)
    for step in range(8):
        optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / 8)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            layer(matrix_of(train)), torch.tensor(head.train)
        ).backward()
        torch.nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
        optimiser.step()
    torch.testing.assert_close(fit.layers[0][:, :-1], layer.weight.detach(), atol=1e-3, rtol=0)


def test_dropout_keeps_the_mean():
    dropped = dropout(torch.ones(999, 101), 0.1, np.random.default_rng(0))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.1, abs=0.005)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.005)
