"""One linear fit, against scikit-learn's LogisticRegression on the same objective.

Both sides start from the same word vectors in memory, standardise them, and fit the two heads
of one encoding at one strength. scikit-learn keeps its default solver and tolerance.
"""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import arguments, describe, timed
from synprobe import ProbeSpec
from synprobe.probe.features import Pooling, measure
from synprobe.probe.logistic import fit_heads, predict
from synprobe.probe.tasks import LabellingTask
from synprobe.specs import LINEAR_RECIPES, Convergence
from synprobe.store.cache import Cache
from synprobe.study.plan import plan_runs
from synprobe.study.session import Session
from synprobe.syntax.encodings import get_encoding


def matrix_of(source):
    matrix = torch.empty(len(source.alignment.words), source.width)
    for sentences, rows in source.blocks():
        matrix[source.alignment.words_of(sentences)] = rows.cpu()
    return matrix.numpy()


def main():
    given = arguments(__doc__, cache=None, layer="8", encoding="relative", strength=3e-3)
    spec = ProbeSpec(layers=given.layer, setups=["frz"], device=given.device)
    session = Session(Cache(given.cache), spec, workspace=None)
    describe(session.hardware)
    run = plan_runs(spec, session.cache.manifest)[0]
    sources = session.features(run, Pooling(pool=run.settings["pool"], skip_space_marker=True))
    task = LabellingTask(get_encoding(given.encoding), session.splits, LINEAR_RECIPES["standard"])
    heads = list(task.heads.values())
    train, test = matrix_of(sources["train"]), matrix_of(sources["test"])

    def ours():
        moments, correlation = measure(sources["train"], correlation=True)
        for source in sources.values():
            source.standardise(moments, session.hardware.dtype)
        settings = Convergence(strengths=(given.strength,))
        return fit_heads(heads, sources["train"], sources["dev"], correlation, settings)

    def scikit_learn():
        scaler = StandardScaler()
        rows = scaler.fit_transform(train)
        options = {"C": 1 / (given.strength * len(rows)), "max_iter": 10_000}
        return scaler, [LogisticRegression(**options).fit(rows, head.train) for head in heads]

    our_seconds, fits = timed(ours)
    their_seconds, (scaler, models) = timed(scikit_learn)
    for name, seconds, steps, classes in (
        (
            "scikit-learn",
            their_seconds,
            [int(np.max(model.n_iter_)) for model in models],
            [model.predict(scaler.transform(test)) for model in models],
        ),
        (
            "synprobe",
            our_seconds,
            [fit.diagnostics["steps"] for fit in fits],
            predict([fit.weights for fit in fits], sources["test"]),
        ),
    ):
        score = session.score(task.kind, session.splits["test"], task.decode("test", classes).trees)
        print(f"{name:13}{seconds:6.2f} s  steps {steps}  test score {score:.2f}")
    print(f"ratio {their_seconds / our_seconds:.1f}")


if __name__ == "__main__":
    main()
