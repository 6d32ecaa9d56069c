"""Scoring BLiMP with GPT-2, against minicons' batched scoring.

Both sides load the model, tokenize and score the first pairs of each paradigm. minicons is no
dependency: `pip install minicons` first.
"""

import json
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from transformers import AutoModelForCausalLM

from benchmarks.common import print_ratio, timed
from synprobe import PairSpec, score_pairs
from synprobe.behaviour.pair_files import read_pairs
from synprobe.grouping import grouped
from synprobe.syntax.sample import sample_treebank


def some_pairs(inputs):
    if inputs.offline:
        every = [s.words for s in sample_treebank().splits["train"][: inputs.scaled(500)]]
        return [(" ".join(words), " ".join([*words[:-3], *words[:-4:-1]])) for words in every]
    items = read_pairs("blimp", charset="utf-8").items
    most = 20 if inputs.hardware.is_cpu else None
    few = (item for paradigm in grouped(items, lambda i: i.group) for item in paradigm[:most])
    return [tuple(regions[1] for regions in item.sentences.values()) for item in few]


def with_minicons(model, pairs, device):
    from minicons.scorer import IncrementalLMScorer

    scorer, sentences = IncrementalLMScorer(model, str(device)), np.ravel(pairs).tolist()
    size, scores = 32 if device.type == "cpu" else 256, []
    for start in range(0, len(sentences), size):
        batch = sentences[start : start + size]
        scores += scorer.sequence_score(batch, lambda x: x.sum(0).item(), bos_token=True)
    return np.greater(scores[::2], scores[1::2])


def main(inputs):
    if not find_spec("minicons"):
        print("| Minimal pairs | needs `pip install minicons` | | | | | |")
        return
    import minicons.scorer  # noqa: F401  (so that neither side pays for a download or an import)

    model, pairs = inputs.model("GPT-2"), some_pairs(inputs)
    AutoModelForCausalLM.from_pretrained(model)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.json")
        path.write_text(json.dumps([{"sentence_good": g, "sentence_bad": b} for g, b in pairs]))
        spec = PairSpec(model=model, pairs=path, device=inputs.device)
        ours = timed(lambda: score_pairs(spec, workspace=folder))
    theirs = timed(lambda: with_minicons(model, pairs, inputs.hardware.device))
    same = np.mean([pair["right"] for pair in ours.outcome.each_pair()] == theirs.outcome)
    check = f"{same:.2%} of {len(pairs):,} decisions the same"
    print_ratio("Minimal pairs", ours, "minicons, in batches", theirs, check)
