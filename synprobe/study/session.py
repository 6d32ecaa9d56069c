"""What the runs of one `probe` call share: a cache, a device, and a way to store results."""

from collections.abc import Sequence
from typing import Any

import torch

from synprobe.hardware import Hardware
from synprobe.probe.features import CachedFeatures, Pooling
from synprobe.specs.probing import ProbeSpec
from synprobe.specs.values import CPU_MEMORY, parse_size
from synprobe.store.cache import Cache
from synprobe.store.files import digest, versions, write_whole
from synprobe.store.manifest import feature_array
from synprobe.store.results import Result, ResultStore, Run
from synprobe.store.workspace import Workspace
from synprobe.syntax.analyses import analyse
from synprobe.syntax.metrics import Evaluation, evaluate
from synprobe.syntax.tree_files import SUFFIXES, format_trees
from synprobe.syntax.trees import Sentence, TreeKind

# Of the memory budget, once the libraries and the treebank have had theirs. The rest is left
# for buffers; test vectors are read once and not kept.
_MEMORY_SHARES = {"train": 0.75, "dev": 0.1, "test": 0.0}
_LIBRARY_BYTES = 400_000_000
_BYTES_A_WORD = 400


class Session:
    def __init__(
        self, cache: Cache, spec: ProbeSpec, workspace: Workspace, test_cache: Cache | None = None
    ) -> None:
        self.cache = cache
        self.caches = {"train": cache, "dev": cache, "test": test_cache or cache}
        self.spec = spec
        self.workspace = workspace
        self.store = ResultStore(workspace.results_folder)
        self.hardware = Hardware.choose(spec.device, spec.precision)
        self.splits = {split: of.sentences(split) for split, of in self.caches.items()}
        self.alignments = {split: of.alignment(split) for split, of in self.caches.items()}
        self._gold_files: dict[tuple[TreeKind, bool], tuple[str, str]] = {}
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
                self.caches[split],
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
        evaluation: Evaluation | None = None,
        **evidence: Any,
    ) -> Result:
        """Store the predicted test trees with their result. Given an `evaluation`, their labels
        are taken to mean nothing, and are not analysed."""
        manifest, tested = self.cache.manifest, self.caches["test"].manifest
        test, convention = tested.treebank.splits["test"], self.spec.convention
        gold = [sentence.tree(kind) for sentence in sentences]
        analyses = {} if evaluation else analyse(kind, gold, trees, convention)
        evaluation = evaluation or evaluate(kind, gold, trees, convention)
        predictions = run.name + SUFFIXES[kind][0]
        gold_file, gold_digest = self._gold_file(kind, run.probe == "nap", sentences)
        result = Result(
            run=run,
            model=manifest.model.name,
            revision=manifest.model.revision,
            treebank=manifest.treebank.name,
            test_treebank=tested.treebank.name if "test_cache" in run.settings else None,
            # NAP's gold trees depend on the tokenizer and the recipe.
            test_digest=gold_digest if run.probe == "nap" else test.digest,
            incremental=manifest.model.causal if run.probe == "nap" else None,
            gold=gold_file,
            synthetic=manifest.treebank.synthetic and tested.treebank.synthetic,
            dev=dev,
            test=evaluation.headline.f1,
            ci=evaluation.headline.interval(),
            scores=evaluation.scores,
            diagnostics={
                **diagnostics,
                "unknown_token_rate": 100 * test.unknown_words / test.words,
                "training_sentences": len(self.splits["train"]),
                "device": self.hardware.device.type,
                "precision": self.hardware.precision,
            },
            analyses=analyses,
            counts=[tuple(row) for row in evaluation.headline.rows.tolist()],
            predictions=predictions,
            versions=self._versions,
            seconds=round(seconds, 3),
            **evidence,
        )
        self.store.save(result, {predictions: format_trees(sentences, trees)})
        return result

    def _gold_file(
        self, kind: TreeKind, over_tokens: bool, sentences: Sequence[Sentence]
    ) -> tuple[str, str]:
        """Its name and digest. Stored with the results, which may outlive their cache."""
        if (kind, over_tokens) not in self._gold_files:
            text = format_trees(sentences, (s.tree(kind) for s in sentences)).encode()
            name = f"gold-{digest(text)[:16]}{SUFFIXES[kind][0]}"
            write_whole(self.store.folder / name, text)
            self._gold_files[kind, over_tokens] = name, digest(text)
        return self._gold_files[kind, over_tokens]


def pooling_of(run: Run) -> Pooling:
    return Pooling(pool=run.settings["pool"], skip_space_marker=run.settings["skip_space_marker"])
