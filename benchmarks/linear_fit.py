"""One linear fit, against scikit-learn's LogisticRegression on the same objective.

Both sides start from the same word vectors in memory, standardise them, and fit the two heads
of one encoding at one strength. scikit-learn keeps its default solver and tolerance.
"""

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from synprobe.probe.tasks import LabellingTask

from benchmarks.common import print_ratio, timed
from benchmarks.inputs import frozen_features
from synprobe import ProbeSpec
from synprobe.probe.linear import Fitter
from synprobe.probe.training.logistic import predict
from synprobe.specs.probing import LINEAR_RECIPES, Convergence
from synprobe.syntax.encodings import get_encoding

STRENGTH = 3e-3


def matrix_of(source):
    matrix = torch.empty(len(source.alignment.words), source.width)
    for sentences, rows in source.blocks():
        matrix[source.alignment.words_of(sentences)] = rows.cpu()
    return matrix.numpy()


def main(inputs):
    session = inputs.session("mBERT", "Welsh", ProbeSpec(layers=8))
    sources = frozen_features(session)
    task = LabellingTask(get_encoding("relative"), session.splits, LINEAR_RECIPES["standard"])
    heads = list(task.heads.values())
    train, test = matrix_of(sources["train"]), matrix_of(sources["test"])

    def scikit_learn():
        scaler = StandardScaler()
        rows = scaler.fit_transform(train)
        options = {"C": 1 / (STRENGTH * len(rows)), "max_iter": 10_000}
        return scaler, [LogisticRegression(**options).fit(rows, head.train) for head in heads]

    def score(classes):
        return session.score(task.kind, session.splits["test"], task.decode("test", classes).trees)

    settings = Convergence(strengths=(STRENGTH,))
    ours = timed(lambda: Fitter(sources, settings, session.hardware).fit(heads, seed=0))
    theirs = timed(scikit_learn)
    scaler, models = theirs.outcome
    our_score = score(predict([fit.weights for fit in ours.outcome], sources["test"]))
    their_score = score([model.predict(scaler.transform(test)) for model in models])
    check = f"LAS {our_score:.2f} against {their_score:.2f}"
    print_ratio("One linear fit", ours, "scikit-learn's LogisticRegression", theirs, check)
