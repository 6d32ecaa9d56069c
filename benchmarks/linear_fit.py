"""One linear fit, against scikit-learn's LogisticRegression on the same objective.

Both sides start from the same word vectors in memory, standardise them, and fit the two heads
of one encoding at one strength. scikit-learn keeps its default solver and tolerance.
"""

import msgspec
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import print_ratio, timed
from benchmarks.inputs import score_of
from synprobe import ProbeSpec
from synprobe.probe.linear.classes import Classes
from synprobe.probe.linear.trained import LinearProbe
from synprobe.probe.training.convergence import Convergence

STRENGTH = 3e-3


def matrix_of(source):
    matrix = torch.empty(len(source.alignment.words), source.width)
    for sentences, rows in source.blocks():
        matrix[source.alignment.words_of(sentences)] = rows.cpu()
    return matrix.numpy()


def main(inputs):
    spec = ProbeSpec(layers=8, encodings=["relative"], setups=["frz"], decoder="greedy")
    task, data, resources = inputs.opened(inputs.cache("mBERT", "Welsh", 8), spec)
    convergence = Convergence(strengths=(STRENGTH,))
    settings = msgspec.structs.replace(task.settings, convergence=convergence)
    classes = Classes.learnt(settings, {"train": data["train"].text})
    heads = classes.heads(data["train"].text, data["dev"].text)
    train, _ = matrix_of(data["train"].vectors), matrix_of(data["dev"].vectors)

    def scikit_learn():
        scaler = StandardScaler()
        rows = scaler.fit_transform(train)
        options = {"C": 1 / (STRENGTH * len(rows)), "max_iter": 10_000}
        weights = {"scaling.mean": scaler.mean_, "scaling.deviation": scaler.scale_}
        for name, head in zip(classes.of_heads, heads, strict=True):
            model = LogisticRegression(**options).fit(rows, head.train)
            weights |= {f"{name}.weight": model.coef_, f"{name}.bias": model.intercept_}
        device = resources.hardware.device
        weights = {name: torch.tensor(part).float().to(device) for name, part in weights.items()}
        labels = classes.to_keep()
        return LinearProbe(settings=settings, weights=weights, labels=labels, resources=resources)

    ours = timed(lambda: task.family.fit([settings], data["train"], data["dev"], resources)[0])
    theirs = timed(scikit_learn)
    scores = [score_of(timing.outcome, task, data["test"]) for timing in (ours, theirs)]
    check = f"LAS {scores[0]:.2f} against {scores[1]:.2f}"
    print_ratio("One linear fit", ours, "scikit-learn's LogisticRegression", theirs, check)
