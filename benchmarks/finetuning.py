"""A fine-tuning step, against a stock Trainer's on the same 128 sentences and labels.

Each side's first step is left out, since it allocates the optimiser's state.
"""

import numpy as np
from synprobe.probe.finetune import FineTuner
from synprobe.study.live_features import live_features

from benchmarks.common import Timing, print_ratio, timed
from benchmarks.stock_trainer import paper_head, step_seconds
from synprobe import ProbeSpec
from synprobe.probe.features import Pooling


def main(inputs):
    model = inputs.model("mBERT")
    session = inputs.session("mBERT", "Welsh", ProbeSpec(layers=8, recipe="paper"))
    settings, hardware = session.spec.linear_fit("ftd"), session.hardware
    generator = np.random.default_rng(0)
    order = generator.permutation(len(session.splits["train"]))
    batches = np.resize(order, (2 if hardware.is_cpu else 10, settings.batch_sentences))

    layer = len(session.cache.manifest.model.layers) - 1
    train = live_features(session, model, layer, Pooling(pool="first", skip_space_marker=False))
    tuner = FineTuner([paper_head(session)], train["train"], settings, hardware, seed=0)
    tuner.step(batches[0], generator, 0)
    ours = timed(lambda: [tuner.step(batch, generator, 0) for batch in batches[1:]])
    reduced = hardware.precision == "bfloat16"
    steps = step_seconds(model, session, batches.flatten(), frozen=False, bfloat16=reduced)
    print_ratio(
        "A fine-tuning step",
        ours.per(len(batches) - 1),
        "A stock transformers Trainer",
        Timing(steps[1:].mean(), 0),
    )
