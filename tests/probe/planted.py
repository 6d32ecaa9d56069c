"""A small synthetic problem for the logistic fit: labels that are noisy linear functions."""

from types import SimpleNamespace

import numpy as np
import torch

from synprobe.probe.training.logistic import UNSEEN, Head, Problem, Spectrum

WIDTH = 8


class Vectors:
    """Sentences of one word each, in shuffled blocks."""

    width = WIDTH

    def __init__(self, matrix, device, dtype):
        self.matrix, self.passes = matrix, 0
        self.alignment = SimpleNamespace(words=matrix, words_of=np.asarray)
        order = np.random.default_rng(0).permutation(len(matrix))
        self.parts = [
            (part, torch.from_numpy(matrix[part]).to(dtype).to(device))
            for part in np.array_split(order, 3)
        ]

    def blocks(self):
        self.passes += 1
        return iter(self.parts)


def planted_problem(seed, device="cpu", dtype=torch.float32):
    """The last head is for a third of the words alone."""
    generator = np.random.default_rng(seed)
    matrix = generator.normal(size=(400, WIDTH)) @ generator.normal(size=(WIDTH, WIDTH)) / 3
    heads = []
    for classes, share in ((3, 1), (7, 1), (4, 1 / 3)):
        scores = matrix @ generator.normal(size=(WIDTH, classes))
        labels = (scores + generator.gumbel(size=scores.shape)).argmax(1)
        labels[generator.random(len(labels)) > share] = UNSEEN
        heads.append(Head(classes=classes, train=labels[:300], dev=labels[300:]))
    spectrum = Spectrum.of(torch.from_numpy(np.cov(matrix[:300].T)).float().to(device))
    train, dev = (Vectors(rows, device, dtype) for rows in np.split(matrix, [300]))
    return Problem(heads, train, dev, spectrum)
