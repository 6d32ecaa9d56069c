"""Which treebank to read, and how."""

from dataclasses import dataclass
from pathlib import Path

from synprobe.specs.values import require_positive

SPLITS = ("train", "dev", "test")
MAX_SENTENCE_WORDS = 5_000
MAX_SENTENCE_CHARACTERS = 100_000
MAX_TREE_DEPTH = 400


@dataclass(frozen=True, kw_only=True)
class TreebankSpec:
    """A folder, one file, or files named outright. With none of them, the bundled sample."""

    path: str | Path | None = None
    train: str | Path | None = None
    dev: str | Path | None = None
    test: str | Path | None = None
    dialect: str | None = None
    charset: str = "utf-8-sig"
    split_seed: int = 0
    max_sentences: int | None = None
    skip_faulty: bool = False  # leave out, and count, sentences that would stop the run

    def __post_init__(self) -> None:
        require_positive("max-sentences", self.max_sentences)

    @property
    def named_splits(self) -> dict[str, str | Path]:
        """The files or folders that are named outright, by split."""
        return {split: path for split in SPLITS if (path := getattr(self, split)) is not None}

    @property
    def is_sample(self) -> bool:
        """Whether it names no files, and so means the bundled sample."""
        return not self.path and not self.named_splits


def as_treebank_spec(given: TreebankSpec | str | Path | None) -> TreebankSpec:
    return given if isinstance(given, TreebankSpec) else TreebankSpec(path=given)
