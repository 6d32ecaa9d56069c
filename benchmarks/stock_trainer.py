"""The first paper's training: a stock transformers Trainer, with accumulated batches of 32."""

import tempfile
import time

import numpy as np
import torch
import transformers

from synprobe.probe.features.splits import text_of
from synprobe.probe.linear.classes import Classes
from synprobe.probe.linear.encoded import EncodingSettings
from synprobe.probe.linear.settings import FINETUNING

_BATCH_SENTENCES = 32


class _Clock(transformers.TrainerCallback):
    def __init__(self):
        self.times = []

    def on_step_end(self, *_, **__):
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())

    on_train_begin = on_step_end


def paper_head(cache):
    texts = {split: text_of(cache, split) for split in ("train", "dev")}
    settings = EncodingSettings(encoding="2-planar", factored=False, label_splits=(*texts,))
    (head,) = Classes.learnt(settings, texts).heads(*texts.values())
    return head


def step_seconds(name, cache, hardware, sentences, *, frozen, bfloat16):
    """Of each step over these training sentences, in this order."""
    info, alignment = cache.manifest.model, cache.alignment("train")
    head, settings = paper_head(cache), FINETUNING["paper"]
    ids = np.split(cache.token_ids("train"), alignment.first_tokens[1:])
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
            per_device_train_batch_size=_BATCH_SENTENCES,
            gradient_accumulation_steps=settings.batch_sentences // _BATCH_SENTENCES,
            learning_rate=settings.rate,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            bf16=bfloat16,
            use_cpu=hardware.is_cpu,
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
