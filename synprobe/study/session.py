"""What the runs of one `probe` call share: a cache, a device, and a way to store results."""

from collections.abc import Sequence
from typing import Any

import torch

from synprobe.hardware import Hardware
from synprobe.probe.features import CachedFeatures, Pooling
from synprobe.specs import CPU_MEMORY, SPLITS, ProbeSpec, parse_size
from synprobe.store.cache import Cache
from synprobe.store.files import digest, versions
from synprobe.store.manifest import feature_array
from synprobe.store.results import Result, ResultStore, Run
from synprobe.store.workspace import Workspace
from synprobe.syntax.analyses import analyse
from synprobe.syntax.metrics import evaluate
from synprobe.syntax.tree_files import SUFFIXES, format_trees
from synprobe.syntax.trees import Sentence, TreeKind

# Of the memory budget, once the libraries and the treebank have had theirs. The rest is left
# for buffers; test vectors are read once and not kept.
_MEMORY_SHARES = {"train": 0.75, "dev": 0.1, "test": 0.0}
_LIBRARY_BYTES = 400_000_000
_BYTES_A_WORD = 400


class Session:
    def __init__(self, cache: Cache, spec: ProbeSpec, workspace: Workspace) -> None:
        self.cache = cache
        self.spec = spec
        self.workspace = workspace
        self.hardware = Hardware.choose(spec.device, spec.precision)
        self.splits = {split: cache.sentences(split) for split in SPLITS}
        self.alignments = {split: cache.alignment(split) for split in SPLITS}
        self._versions = versions("torch", "numpy")
        if spec.memory is None and self.hardware.device.type == "cuda":
            self._memory = torch.cuda.mem_get_info(self.hardware.device)[0]
        else:
            words = sum(len(alignment.words) for alignment in self.alignments.values())
            taken = _LIBRARY_BYTES + _BYTES_A_WORD * words
            self._memory = max(parse_size(spec.memory or CPU_MEMORY) - taken, 0)

    def features(self, run: Run, pooling: Pooling | None) -> dict[str, CachedFeatures]:
        assert run.feature_set is not None and run.layer is not None
        return {
            split: CachedFeatures(
                self.cache,
                feature_array(run.feature_set, split, run.layer),
                self.alignments[split],
                pooling=pooling,
                hardware=self.hardware,
                memory=int(self._memory * share),
            )
            for split, share in _MEMORY_SHARES.items()
        }

    def score(self, kind: TreeKind, sentences: Sequence[Sentence], trees: Sequence[Any]) -> float:
        gold = [sentence.tree(kind) for sentence in sentences]
        return evaluate(kind, gold, trees, self.spec.convention).headline.f1

    def save(
        self,
        run: Run,
        kind: TreeKind,
        sentences: Sequence[Sentence],
        trees: Sequence[Any],
        *,
        dev: float | None,
        diagnostics: dict[str, Any],
        seconds: float,
    ) -> Result:
        """Score the predicted test trees, and store them with the result."""
        manifest = self.cache.manifest
        test = manifest.treebank.splits["test"]
        gold = [sentence.tree(kind) for sentence in sentences]
        evaluation = evaluate(kind, gold, trees, self.spec.convention)
        predictions = run.name + SUFFIXES[kind][0]
        files = {predictions: format_trees(sentences, trees)}
        test_digest, gold_file = test.digest, None
        if run.probe == "nap":  # its gold trees depend on the tokenizer and the recipe
            text = format_trees(sentences, gold)
            test_digest = digest(text.encode())
            gold_file = f"gold-{test_digest[:16]}{SUFFIXES[kind][0]}"
            files[gold_file] = text
        result = Result(
            run=run,
            model=manifest.model.name,
            revision=manifest.model.revision,
            treebank=manifest.treebank.name,
            test_digest=test_digest,
            incremental=manifest.model.causal if run.probe == "nap" else None,
            gold=gold_file,
            synthetic=manifest.treebank.synthetic,
            dev=dev,
            test=evaluation.headline.f1,
            ci=evaluation.headline.interval(),
            scores=evaluation.scores,
            diagnostics={
                **diagnostics,
                "unknown_token_rate": 100 * test.unknown_words / test.words,
                "device": self.hardware.device.type,
                "precision": self.hardware.precision,
            },
            analyses=analyse(kind, gold, trees, self.spec.convention),
            counts=[tuple(row) for row in evaluation.headline.rows.tolist()],
            predictions=predictions,
            versions=self._versions,
            seconds=round(seconds, 3),
        )
        ResultStore(self.workspace.results_folder).save(result, files)
        return result
