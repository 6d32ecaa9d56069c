"""Fine-tuning steps, against a stock transformers Trainer on the same sentences and labels.

Both take the paper's batch of 128 sentences; the Trainer as 4 accumulated batches of 32, as the
paper did. Each side's first step is left out, since it allocates the optimiser's state.
"""

import tempfile
import time

import numpy as np
import transformers

from benchmarks.common import arguments, describe, timed
from synprobe import ProbeSpec
from synprobe.probe.features import Pooling
from synprobe.probe.finetune import FineTuner
from synprobe.probe.tasks import LabellingTask
from synprobe.specs import LINEAR_RECIPES
from synprobe.store.cache import Cache
from synprobe.study.live_features import live_features
from synprobe.study.session import Session
from synprobe.syntax.encodings import get_encoding


class Clock(transformers.TrainerCallback):
    def __init__(self):
        self.ends = []

    def on_step_end(self, *_, **__):
        timed(lambda: None)  # waits for the device
        self.ends.append(time.perf_counter())


def trainer_seconds(session, head, batches, settings):
    info, alignment = session.cache.manifest.model, session.alignments["train"]
    ids = np.split(session.cache.token_ids("train"), alignment.first_tokens[1:])
    examples = []
    for number in np.concatenate(batches):
        framed = [*info.prefix_ids, *ids[number].tolist(), *info.suffix_ids]
        labels, words = np.full(len(framed), -100), alignment.words_of([number])
        labels[len(info.prefix_ids) + alignment.words[words, 0]] = head.train[words]
        examples.append({"input_ids": framed, "labels": labels.tolist()})
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        info.name, num_labels=head.classes
    )
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=settings.batch_sentences // 4,
            gradient_accumulation_steps=4,
            learning_rate=settings.rate,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            bf16=session.hardware.precision == "bfloat16",
            use_cpu=session.hardware.is_cpu,
            save_strategy="no",
            disable_tqdm=True,
        )
        collator = transformers.DataCollatorForTokenClassification(
            transformers.AutoTokenizer.from_pretrained(info.name)
        )
        transformers.Trainer(model, options, collator, examples, callbacks=[clock]).train()
    return np.diff(clock.ends).mean()


def main():
    given = arguments(__doc__, cache=None, steps=2)
    spec = ProbeSpec(recipe="paper", device=given.device)
    session = Session(Cache(given.cache), spec, workspace=None)
    describe(session.hardware)
    settings = spec.linear_fit("ftd")
    task = LabellingTask(get_encoding("2-planar"), session.splits, LINEAR_RECIPES["paper"])
    (head,) = task.heads.values()
    generator = np.random.default_rng(0)
    order = generator.permutation(len(session.splits["train"]))
    batches = np.resize(order, (given.steps + 1, settings.batch_sentences))

    layer = len(session.cache.manifest.model.layers) - 1
    train = live_features(session, None, layer, Pooling(pool="first", skip_space_marker=False))[
        "train"
    ]
    tuner = FineTuner([head], train, settings, session.hardware, seed=0)
    ours = np.mean([timed(lambda b=b: tuner.step(b, generator, 0))[0] for b in batches][1:])
    theirs = trainer_seconds(session, head, batches, settings)
    print(
        f"Trainer  {theirs:6.1f} s a step\nsynprobe {ours:6.1f} s a step\nratio {theirs / ours:.2f}"
    )


if __name__ == "__main__":
    main()
