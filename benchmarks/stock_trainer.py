"""The first paper's training: a stock transformers Trainer, with 4 accumulated batches of 32."""

import tempfile
import time

import numpy as np
import torch
import transformers
from synprobe.probe.tasks import LabellingTask

from synprobe.specs.probing import LINEAR_RECIPES
from synprobe.syntax.encodings import get_encoding

_ACCUMULATED = 4


class _Clock(transformers.TrainerCallback):
    def __init__(self):
        self.times = []

    def on_step_end(self, *_, **__):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())

    on_train_begin = on_step_end


def paper_head(session):
    task = LabellingTask(get_encoding("2-planar"), session.splits, LINEAR_RECIPES["paper"])
    (head,) = task.heads.values()
    return head


def step_seconds(name, session, sentences, *, frozen, bfloat16):
    """Of each step over these training sentences, in this order."""
    info, alignment = session.cache.manifest.model, session.alignments["train"]
    head, settings = paper_head(session), LINEAR_RECIPES["paper"].finetune
    ids = np.split(session.cache.token_ids("train"), alignment.first_tokens[1:])
    examples = []
    for number in sentences:
        framed = [*info.prefix_ids, *ids[number].tolist(), *info.suffix_ids]
        labels, words = np.full(len(framed), -100), alignment.words_of([number])
        labels[len(info.prefix_ids) + alignment.words[words, 0]] = head.train[words]
        examples.append({"input_ids": framed, "labels": labels.tolist()})
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        name, num_labels=head.classes
    )
    model.base_model.requires_grad_(not frozen)
    clock = _Clock()
    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=settings.batch_sentences // _ACCUMULATED,
            gradient_accumulation_steps=_ACCUMULATED,
            learning_rate=settings.rate,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            bf16=bfloat16,
            use_cpu=session.hardware.is_cpu,
            save_strategy="no",
            disable_tqdm=True,
        )
        collator = transformers.DataCollatorForTokenClassification(
            transformers.AutoTokenizer.from_pretrained(name)
        )
        trainer = transformers.Trainer(model, options, collator, examples, callbacks=[clock])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return np.diff(clock.times)
