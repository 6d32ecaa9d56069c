"""The models and treebanks: real ones, or stand-ins of their size that need no network."""

import random
from dataclasses import dataclass
from pathlib import Path

import transformers

from synprobe import ExtractSpec, TreebankSpec, extract_features
from synprobe.hardware import Hardware
from synprobe.probe.features.splits import Splits
from synprobe.probe.training.resources import Resources
from synprobe.study.plan import plan_tasks
from synprobe.syntax.published import published_folder
from synprobe.syntax.sample import sample_treebank
from synprobe.syntax.tree_files import SUFFIXES, format_trees
from synprobe.syntax.trees import Bracket, ConstituentTree, DependencyTree, Sentence
from tests import tiny_models

_SMOL = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
# Its name on the Hub; and its stand-in's tokenizer, type and settings
MODELS = {
    "mBERT": ("bert-base-multilingual-cased", tiny_models.word_piece, "bert", {}),
    "GPT-2": ("gpt2", tiny_models.byte_level, "gpt2", {}),
    "SmolLM2": ("HuggingFaceTB/SmolLM2-135M", tiny_models.byte_level, "llama", _SMOL),
    "CANINE": ("google/canine-c", transformers.CanineTokenizer, "canine", {}),
}
_QUICK_SIZE = {"hidden_size": 48, "intermediate_size": 48, "num_attention_heads": 3}
# Its published name; and its stand-in's kind and number of sentences
TREEBANKS = {
    "Welsh": ("UD_Welsh-CCG@2.9", "dependencies", 2100),
    "Turkish": ("UD_Turkish-BOUN@2.9", "dependencies", 2000),
    "EWT": ("UD_English-EWT@2.16", "dependencies", 10_000),
    "GUM": ("gum", "constituents", 7800),
    "Keyaki": ("keyaki", "constituents", 6000),
}


@dataclass(frozen=True, kw_only=True)
class Inputs:
    folder: Path
    device: str
    offline: bool
    quick: bool

    @property
    def hardware(self):
        return Hardware.choose(self.device)

    @property
    def workspace(self):
        return self.folder / "workspace"

    def scaled(self, count):
        return max(count // 25, 1) if self.quick else count

    def model(self, name):
        published, make_tokenizer, model_type, settings = MODELS[name]
        folder = self.folder / "models" / name
        if self.offline and not folder.exists():
            tokenizer = make_tokenizer()
            settings = settings | (_QUICK_SIZE if self.quick else {})
            config = transformers.AutoConfig.for_model(
                model_type, vocab_size=len(tokenizer), **settings
            )
            transformers.AutoModel.from_config(config).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        return str(folder) if self.offline else published

    def treebank(self, name):
        published, kind, count = TREEBANKS[name]
        if self.offline:
            return self.synthetic(name, kind, self.scaled(count), clauses=(1, 3))
        return published_folder(published)

    def synthetic(self, name, kind, count, *, clauses):
        """Sentences that each join some of the bundled sample's."""
        generator, pool = random.Random(0), sample_treebank().splits["train"]
        sentences = [
            _joined(generator.choices(pool, k=generator.randint(*clauses))) for _ in range(count)
        ]
        path = self.folder / f"{name}{SUFFIXES[kind][0]}"
        path.write_text(format_trees(sentences, (sentence.tree(kind) for sentence in sentences)))
        return path

    def cache(self, model, treebank, layers):
        """Of frozen vectors. It is extracted once, untimed."""
        extract = ExtractSpec(
            model=self.model(model),
            treebank=TreebankSpec(path=self.treebank(treebank)),
            layers=layers,
            setups=["frz"],
            device=self.device,
        )
        return extract_features(extract, workspace=self.workspace)

    def opened(self, cache, spec):
        """The first task of `spec`, and what its family would receive."""
        hardware = self.hardware
        task = plan_tasks(spec, cache.manifest)[0].on(cache.manifest, hardware.precision)
        splits = Splits(cache, cache, hardware, memory=None, live=None)
        resources = Resources(hardware=hardware, memory=splits.batch_memory)
        return task, splits.open(task.features), resources


def score_of(probe, task, test):
    """Its headline score on the test split."""
    trees = probe.predict(test.vectors, test.text.without_gold).trees
    return task.measure.evaluate(test.text.sentences, trees).headline.f1


def _joined(clauses):
    words, tags, heads, relations, brackets = [], [], [], [], []
    root = clauses[0].dependencies.heads.index(0) + 1
    for clause in clauses:
        start = len(words)
        for head, relation in zip(
            clause.dependencies.heads, clause.dependencies.relations, strict=True
        ):
            heads.append(head + start if head else root * bool(start))
            relations.append("conj" if start and not head else relation)
        brackets += [Bracket(x, a + start, b + start) for x, a, b in clause.constituents.brackets]
        words += clause.words
        tags += clause.constituents.tags
    top = Bracket("S", 0, len(words))
    return Sentence(
        words=tuple(words),
        dependencies=DependencyTree(tuple(heads), tuple(relations)),
        constituents=ConstituentTree(tuple(words), tuple(tags), (top, *brackets)),
    )
