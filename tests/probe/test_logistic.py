from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import rosen, rosen_der
from sklearn.linear_model import LogisticRegression

from synprobe.hardware import Hardware
from synprobe.probe.training.convergence import Convergence
from synprobe.probe.training.lbfgs import HISTORY, Point, minimise
from synprobe.probe.training.logistic import UNSEEN, fit_heads, fit_layers
from tests.probe.planted import planted_problem

CPU = Hardware.choose("cpu", "float32")


def test_a_word_without_a_target_is_left_out_of_that_heads_loss():
    problem = planted_problem(0)
    fits = fit_heads(*problem, Convergence(strengths=(0.01,), tolerance=1e-8))
    for head, fit in zip(problem.heads, fits, strict=True):
        seen = head.train != UNSEEN
        reference = LogisticRegression(C=100 / seen.sum(), tol=1e-9, max_iter=5000)
        reference.fit(problem.train.matrix[seen], head.train[seen])
        np.testing.assert_allclose(fit.weights[:, :-1], reference.coef_, atol=0.01)


def test_heads_with_nothing_to_learn_converge():
    problem = planted_problem(0)
    head = problem.heads[0]
    unseen = replace(head, train=np.full_like(head.train, UNSEEN))
    constant = replace(head, classes=1, train=0 * head.train, dev=0 * head.dev)
    problems = [problem._replace(heads=heads) for heads in ([], [unseen, constant])]
    none, fits = fit_layers(problems, Convergence(), CPU)
    assert none == [] and len(fits) == 2
    assert all(fit.diagnostics["converged"] and not fit.weights.any() for fit in fits)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_layers_fit_depends_neither_on_other_layers_nor_on_the_cores(dtype):
    problems = [planted_problem(seed, dtype=dtype) for seed in range(3)]
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        (alone,) = fit_layers(problems[1:2], Convergence(), CPU)
        torch.set_num_threads(2)
        beside = fit_layers(problems, Convergence(), CPU)[1]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    for ours, theirs in zip(alone, beside, strict=True):
        assert torch.equal(ours.weights, theirs.weights) and ours.diagnostics == theirs.diagnostics


def test_lbfgs_follows_a_valley_past_failed_trials_and_a_full_history():
    losses = []

    def at(weights):
        losses.append(rosen(weights.numpy()))
        return Point(weights, torch.tensor(losses[-1]), torch.tensor(rosen_der(weights.numpy())))

    def evaluate(weights):
        yield from ()
        return at(weights)

    start = torch.zeros(8, dtype=torch.float64)
    search = minimise(at(start), evaluate, torch.ones_like(start), tolerance=1e-12, max_steps=200)
    with pytest.raises(StopIteration) as finished:
        request = next(search)
        while True:
            request = search.send(request.values.tolist())
    point, steps, converged = finished.value.value
    assert converged and HISTORY < steps < 100 and (np.diff(losses) > 0).any()
    np.testing.assert_allclose(point.weights, 1, atol=1e-4)
