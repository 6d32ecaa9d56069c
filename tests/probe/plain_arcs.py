"""The probes of arcs as their papers write them: one sentence at a time, through autograd."""

import math

import numpy as np
import torch
from torch.nn.functional import cross_entropy, dropout, normalize

from synprobe.probe.bilinear.fit import initial_maps
from synprobe.probe.bilinear.scores import Maps
from synprobe.probe.structural.fit import initial_map


def squared_distances(points):
    return (points[:, None] - points[None]).square().sum(-1)


def structural_loss(weights, members, objective):
    losses = (_distance_loss(rows @ weights.T, objective.distances[n]) for n, rows in members)
    return sum(losses) / len(members)


def _distance_loss(points, gold):
    gold = torch.from_numpy(gold).to(points.device)
    return (squared_distances(points) - gold).abs().sum() / len(points) ** 2


def polar_loss(weights, members, objective):
    of_distances, edges, relations = 0, [], []
    for number, rows in members:
        points, (heads, _, classes) = rows @ weights.T, objective.arcs.of([number])
        of_distances += _distance_loss(points, objective.distances[number]) / len(members)
        words = np.flatnonzero((heads > 0) & (classes >= 0))
        edges.append(points[heads[words] - 1] - points[words])
        relations += classes[words].tolist()
    units, relations = normalize(torch.cat(edges)), torch.tensor(relations, device=weights.device)
    errors = (units @ units.T - (relations[:, None] == relations).float()).square()
    return of_distances + objective.angle_weight * errors.sum() / max(errors.numel(), 1)


def plain_fit(train, dev, objectives, settings, seed, loss_of=structural_loss):
    """The same batches and schedule as `fit_map`."""
    members = [member for group in dev.in_order() for member in group]
    weights = initial_map(train.width, settings, seed).to(members[0][1].device).requires_grad_()
    optimiser = torch.optim.Adam([weights], lr=settings.rate)
    generator = np.random.default_rng(seed)
    best, history, stalls = None, [np.inf], 0
    while len(history) <= settings.epochs and stalls < settings.patience:
        for batch in _batches(train, generator, settings):
            optimiser.zero_grad()
            loss_of(weights, batch, objectives[0]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = float(loss_of(weights, members, objectives[1]))
        if loss < min(history):
            best = weights.detach().clone()
        if loss >= min(history) - settings.tolerance:
            stalls += 1
            optimiser.param_groups[0]["lr"] *= settings.plateau_factor
        history.append(loss)
    return best, history[1:]


def arc_scores(maps, rank, rows):
    """[words, 1 + words], and the two sides of the relations' scores."""
    dependents = rows @ maps.weight[0].T + maps.bias
    heads = torch.cat([maps.root[None], rows @ maps.weight[1].T])
    itself = torch.eye(len(heads), dtype=torch.bool, device=rows.device)[1:]
    arcs = (dependents[:, :rank] @ heads[:, :rank].T).masked_fill(itself, -torch.inf)
    return arcs, dependents[:, rank:], heads[:, rank:]


def bilinear_loss(maps, rows, number, gold):
    heads, _, classes = (torch.from_numpy(array).to(rows.device) for array in gold.of([number]))
    arcs, as_dependent, as_head = arc_scores(maps, len(maps.root) - gold.classes, rows)
    of_relations = cross_entropy(
        as_dependent + as_head[heads], classes, ignore_index=-1, reduction="sum"
    )
    return cross_entropy(arcs, heads, reduction="sum") + of_relations


def plain_bilinear_fit(train, dev, gold, settings, seed):
    """The same schedule as `fit_maps`, and without dropout the same batches."""
    members = [member for group in dev.in_order() for member in group]
    initial = initial_maps(train.width, gold[0].classes, settings, seed)
    maps = Maps(*(part.to(members[0][1].device).requires_grad_() for part in initial))
    optimiser = torch.optim.AdamW(maps, lr=settings.rate, weight_decay=settings.weight_decay)
    generator, history = np.random.default_rng(seed), []
    updates = math.ceil(len(train.row_counts) / settings.batch_sentences)
    passes = math.ceil(settings.fewest_updates / updates)
    falling = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, settings.epochs * passes * updates)
    for _ in range(settings.epochs):
        for batch in (b for _ in range(passes) for b in _batches(train, generator, settings)):
            optimiser.zero_grad()
            losses = (
                bilinear_loss(maps, dropout(rows, settings.dropout), number, gold[0])
                for number, rows in batch
            )
            (sum(losses) / sum(len(rows) for _, rows in batch)).backward()
            optimiser.step()
            falling.step()
        with torch.no_grad():
            loss = sum(bilinear_loss(maps, rows, number, gold[1]) for number, rows in members)
        history.append(float(loss) / dev.row_counts.sum())
    return Maps(*(part.detach() for part in maps)), history


def _batches(train, generator, settings):
    shuffled = [member for group in train.shuffled(generator) for member in group]
    size = settings.batch_sentences
    return [shuffled[first : first + size] for first in range(0, len(shuffled), size)]
