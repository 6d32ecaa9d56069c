"""Which of the known models and treebanks a user means. A path means its content."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from synprobe.errors import ModelError
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.files import digest
from synprobe.store.given_names import GivenName
from synprobe.store.model_folders import folder_digest
from synprobe.syntax.trees import TREE_KINDS, Sentence, TreeKind

# The Hub's oldest models had no owner. They moved to these, and answer to both names.
_HEIRS = frozenset(
    {"albert", "almanach", "distilbert", "facebookai", "google-bert", "google-t5"}
    | {"openai-community", "salesforce", "transfo-xl", "xlnet"}
)
_COMMIT_DIGITS = 40
_DIGEST_START = re.compile(r"[0-9a-f]{6,}")


class KnownModel(NamedTuple):
    name: str
    revision: str
    checkpoint: str | None

    @property
    def is_on_hub(self) -> bool:
        return len(self.revision) == _COMMIT_DIGITS

    @property
    def full_name(self) -> str:
        """A folder's name says which checkpoint it is. A name on the Hub does not."""
        return f"{self.name}@{self.checkpoint}" if self.is_on_hub and self.checkpoint else self.name


def matching_revisions(
    given: str | Path, known: Collection[KnownModel], entries: Sequence[GivenName]
) -> set[str]:
    """`given` is a folder, a Hub name or a listed name; or a name, `@` and a checkpoint or the
    start of a revision."""
    if Path(given).is_dir():
        try:
            return {folder_digest(Path(given))} & {model.revision for model in known}
        except ModelError:
            if Path(given).name != str(given):  # a bare name may also be a folder of anything
                raise
    if found := _named_models(str(given), known, entries):
        return found
    name, at, version = str(given).rpartition("@")
    named = _named_models(name, known, entries) if name else set()
    return {
        model.revision
        for model in known
        if (model.revision in named and version == model.checkpoint)
        or (at and _starts(model.revision, version))
    }


def _named_models(
    name: str, known: Collection[KnownModel], entries: Sequence[GivenName]
) -> set[str]:
    revisions = {model.revision for model in known}
    on_hub = [(model.name, model.revision) for model in known if model.is_on_hub]
    on_hub += [(e.given, e.content) for e in entries if not Path(e.given).is_absolute()]
    return (
        {revision for other, revision in on_hub if _is_one_hub_model(name, other)} & revisions
        or {model.revision for model in known if model.name == name}
        or _once_at(name, entries) & revisions
    )


def _is_one_hub_model(first: str, second: str) -> bool:
    short, long = sorted((first.lower(), second.lower()), key=len)
    owner, _, name = long.partition("/")
    return short == long or (owner in _HEIRS and short == name)


def _once_at(given: str, entries: Iterable[GivenName]) -> set[str]:
    """What was extracted from a path that is gone, or that a label gives the end of."""
    whole, ending = os.path.abspath(given), f"/{given.rstrip('/')}"  # noqa: PTH100
    paths = (entry for entry in entries if Path(entry.given).is_absolute())
    return {e.content for e in paths if e.given == whole or e.given.endswith(ending)}


def _starts(content: str, start: str) -> bool:
    return bool(_DIGEST_START.fullmatch(start)) and content.startswith(start)


@dataclass(frozen=True, kw_only=True)
class KnownTreebank:
    """The treebank of one cache. Format 1 recorded no `source`, so the last three stand in."""

    cache: str  # its identity
    name: str
    source: str | None
    digests: Collection[str] = ()  # of its splits
    is_part: bool = False  # whether `sentences` may be only some of the treebank's
    sentences: Callable[[], Sequence[Sentence]] = field(default=lambda: ())


def matching_treebanks(
    given: TreebankSpec, known: Collection[KnownTreebank], entries: Sequence[GivenName]
) -> set[str]:
    """The identities of the caches that hold this treebank."""
    if given.named_splits or Path(given.path or "").exists():
        return _with_content(given, known, entries)
    name = str(given.path)
    once = _once_at(name, entries)
    label, at, start = name.rpartition("@")
    return (
        {t.cache for t in known if name in (t.name, t.name.partition("@")[0])}
        or {t.cache for t in known if t.source in once}
        or {t.cache for t in known if at and label and _starts(t.source or t.cache, start)}
    )


def _with_content(
    given: TreebankSpec, known: Collection[KnownTreebank], entries: Sequence[GivenName]
) -> set[str]:
    from synprobe.syntax.loading import load_treebank, source_digest
    from synprobe.syntax.treebank import serialise_sentences

    source = source_digest(given)
    sources = {source, *(entry.content for entry in entries if entry.part == source)}
    found = {treebank.cache for treebank in known if treebank.source in sources}
    if unsourced := [treebank for treebank in known if treebank.source is None]:
        splits = load_treebank(given).splits.values()
        digests = {digest(serialise_sentences(split)) for split in splits}
        whole = _trees(sentence for split in splits for sentence in split)
        found |= {t.cache for t in unsourced if _is_from(t, digests, whole)}
    return found


def _is_from(treebank: KnownTreebank, digests: set[str], whole: set[object]) -> bool:
    if treebank.digests and digests >= {*treebank.digests}:
        return True
    held = _trees(treebank.sentences())
    return bool(held) and (held <= whole if treebank.is_part else held == whole)


def _trees(sentences: Iterable[Sentence]) -> set[object]:
    def shape(sentence: Sentence, kind: TreeKind) -> object:
        tree = sentence.tree(kind)
        return tree.brackets if kind == "constituents" else tree

    return {(s.words, shape(s, kind)) for s in sentences for kind in TREE_KINDS if s.tree(kind)}
