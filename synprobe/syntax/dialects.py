"""What each family of bracketed treebanks holds besides words and phrases."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from synprobe.errors import require_choice

_WHOLE_CATEGORIES = ("multi-sentence",)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    name: str
    evidence: str | None = None  # a pattern that only this dialect's files match
    label_cuts: str = "-=|"
    dropped_nodes: tuple[str, ...] = ()
    is_empty_leaf: Callable[[str], object] = lambda leaf: False

    def category(self, label: str) -> str:
        return _cut(label, self.label_cuts)


@cache
def _cut(label: str, cuts: str) -> str:
    for whole in _WHOLE_CATEGORIES:
        if label.startswith(whole):
            return whole
    # A label that opens with a cut, such as -LRB-, is a name and not a function tag.
    return re.split(f"[{re.escape(cuts)}]", label)[0] or label


# In the order in which their evidence is tried. The last needs none, and drops no leaf.
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect(
            name="keyaki",
            evidence=r"\(ID\s",
            label_cuts="-;={",
            dropped_nodes=("ID",),
            is_empty_leaf=lambda leaf: leaf.startswith("*"),
        ),
        Dialect(name="ptb", evidence=r"\(-NONE-\s", dropped_nodes=("-NONE-",)),
        Dialect(name="gum"),
    )
}


def choose_dialect(name: str | None, texts: Iterable[str]) -> Dialect:
    """One dialect for all of a treebank's files: a short file may hold no evidence of its own."""
    if name is not None:
        require_choice("dialect", name, DIALECTS)
        return DIALECTS[name]
    texts = list(texts)
    return next(
        dialect
        for dialect in DIALECTS.values()
        if dialect.evidence is None or any(re.search(dialect.evidence, text) for text in texts)
    )
