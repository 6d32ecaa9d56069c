"""A fine-tuning step, against a stock Trainer's on the same sentences and labels.

Each side's first step is left out, since it allocates the optimiser's state.
"""

import numpy as np

from benchmarks.common import Timing, print_ratio, timed
from benchmarks.stock_trainer import paper_head, step_seconds
from synprobe import ProbeSpec
from synprobe.extract.loading import LoadedModel
from synprobe.probe.features.splits import text_of
from synprobe.probe.linear.finetune import FineTuner
from synprobe.study.live import live_features
from synprobe.study.plan import plan_tasks


def main(inputs):
    model, cache = inputs.model("mBERT"), inputs.cache("mBERT", "Welsh", 8)
    info, hardware, text = cache.manifest.model, inputs.hardware, text_of(cache, "train")
    (task,) = plan_tasks(ProbeSpec(layers="last", setups=["ftd"], recipe="paper"), cache.manifest)
    settings, generator = task.settings.finetune, np.random.default_rng(0)
    order = generator.permutation(len(text.sentences))
    batches = np.resize(order, (3 if hardware.is_cpu else 10, settings.batch_sentences))

    loaded = LoadedModel.recorded(info, model, trust_remote_code=False)
    vectors = live_features(loaded, info, hardware, task.features, {"train": text})["train"]
    tuner = FineTuner([paper_head(cache)], vectors, settings, hardware, seed=0)

    def step(batch):
        tuner.gather_gradient(batch, generator)
        tuner.optimiser.step()
        tuner.optimiser.zero_grad(set_to_none=False)

    step(batches[0])
    ours = timed(lambda: [step(batch) for batch in batches[1:]])
    reduced = hardware.precision == "bfloat16"
    steps = step_seconds(model, cache, hardware, batches.flatten(), frozen=False, bfloat16=reduced)
    print_ratio(
        "A fine-tuning step",
        ours.per(len(batches) - 1),
        "A stock transformers Trainer",
        Timing(steps[1:].mean(), 0),
    )
