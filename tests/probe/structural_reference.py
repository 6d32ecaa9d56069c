"""The structural probe as its paper writes it: one sentence at a time, through autograd."""

import numpy as np
import torch

from synprobe.probe.structural.fit import initial_map


def squared_distances(weights, rows):
    points = rows @ weights.T
    return (points[:, None] - points[None]).square().sum(-1)


def sentence_loss(weights, rows, gold):
    gold = torch.from_numpy(gold).to(rows.device)
    return (squared_distances(weights, rows) - gold).abs().sum() / len(rows) ** 2


def plain_fit(train, dev, distances, settings, seed):
    """The same batches and schedule as `fit_map`."""
    members = [member for group in dev.in_order() for member in group]
    weights = initial_map(train.width, settings, seed).to(members[0][1].device).requires_grad_()
    optimiser = torch.optim.Adam([weights], lr=settings.rate)
    generator = np.random.default_rng(seed)
    best, history, stalls = None, [np.inf], 0
    while len(history) <= settings.epochs and stalls < settings.patience:
        shuffled = [member for group in train.shuffled(generator) for member in group]
        for first in range(0, len(shuffled), settings.batch_sentences):
            batch = shuffled[first : first + settings.batch_sentences]
            optimiser.zero_grad()
            for number, rows in batch:
                (sentence_loss(weights, rows, distances[0][number]) / len(batch)).backward()
            optimiser.step()
        with torch.no_grad():
            loss = np.mean([float(sentence_loss(weights, r, distances[1][n])) for n, r in members])
        if loss < min(history):
            best = weights.detach().clone()
        if loss >= min(history) - settings.tolerance:
            stalls += 1
            optimiser.param_groups[0]["lr"] *= settings.plateau_factor
        history.append(loss)
    return best, history[1:]
