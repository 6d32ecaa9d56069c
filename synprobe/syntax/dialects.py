"""What each family of bracketed treebanks holds besides words and phrases."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from synprobe.errors import require_choice

_WHOLE_CATEGORIES = ("multi-sentence",)
_MORPHOLOGY = re.compile(r"##.*##")
SGML_LINE = re.compile(r"(?m)^[ \t\ufeff]*<.*$")
SPLIT_MARKS = "$@"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    name: str
    label_cuts: str = "-=|"
    dropped_nodes: tuple[str, ...] = ()
    is_empty_leaf: Callable[[str], object] = lambda leaf: False
    has_sgml: bool = False
    has_morphology: bool = False  # ##...## after a label
    has_lemmas: bool = False  # leaves are form-lemma
    is_historical: bool = False  # a split word has a mark on each side of the split

    def bare_label(self, label: str) -> str:
        return _MORPHOLOGY.sub("", label) if self.has_morphology else label

    def category(self, label: str) -> str:
        return _cut(label, self.label_cuts)

    def form(self, leaf: str) -> str:
        if self.has_lemmas:
            # A hyphenated form has a hyphenated lemma, so the middle hyphen parts them.
            hyphens = [index for index in range(1, len(leaf) - 1) if leaf[index] == "-"]
            return leaf[: hyphens[len(hyphens) // 2]] if hyphens else leaf
        return leaf


@cache
def _cut(label: str, cuts: str) -> str:
    for whole in _WHOLE_CATEGORIES:
        if label.startswith(whole):
            return whole
    # A label that opens with a cut, such as -LRB-, is a name and not a function tag.
    return re.split(f"[{re.escape(cuts)}]", label)[0] or label


_KEYAKI = Dialect(
    name="keyaki",
    label_cuts="-;={",
    dropped_nodes=("ID",),
    is_empty_leaf=lambda leaf: leaf.startswith("*"),
)
_HISTORICAL = replace(
    _KEYAKI,
    name="penn-historical",
    dropped_nodes=("ID", "CODE", "METADATA", "VERSION"),
    is_empty_leaf=lambda leaf: leaf.startswith("*") or leaf == "0",
    is_historical=True,
)
_PTB = Dialect(name="ptb", dropped_nodes=("-NONE-",))

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        replace(_HISTORICAL, name="icepahc", has_lemmas=True),
        _HISTORICAL,
        _KEYAKI,
        replace(_PTB, name="ctb", has_sgml=True),
        replace(_PTB, name="spmrl", has_morphology=True),
        replace(_PTB, name="switchboard", dropped_nodes=("-NONE-", "-DFL-", "CODE")),
        _PTB,
        Dialect(name="gum"),
    )
}
_OTHER_NAMES = {"kainoki": "keyaki"}


def named_dialect(name: str) -> Dialect:
    """The dialect that `--dialect` names."""
    require_choice("dialect", name, [*DIALECTS, *_OTHER_NAMES])
    return DIALECTS[_OTHER_NAMES.get(name, name)]
